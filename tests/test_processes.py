"""What one process makes of the others' results. tests/train has the real launches."""

import pytest

from densejudge import UserError, processes


@pytest.fixture
def other(monkeypatch):
    """This is the first of two processes. The function sets what the second sends."""
    for name, value in {"WORLD_SIZE": "2", "RANK": "0", "LOCAL_RANK": "0"}.items():
        monkeypatch.setenv(name, value)
    return lambda reply: monkeypatch.setattr(
        processes, "all_gather", lambda sent: [sent, reply(sent)]
    )


def test_shares_of_unequal_size_come_back_in_order(other):
    other(lambda part: (part[0], ["B"], None))
    assert processes.share_out("abc", lambda part: list(part.upper())) == ["A", "B", "C"]


def test_a_failure_elsewhere_is_raised_here_too(other):
    other(lambda part: (part[0], [], MemoryError()))
    with pytest.raises(MemoryError) as raised:
        processes.share_out("abc", list)
    assert processes.is_raised_everywhere(raised.value)
    assert not processes.is_raised_everywhere(MemoryError())


def test_processes_that_read_different_data_stop(other):
    other(lambda _: b"another digest")
    with pytest.raises(UserError, match="disagree on the episodes"):
        processes.require_agreement(["0", "1"], "the episodes")


def test_results_for_other_items_are_refused_with_a_single_exchange(other):
    sent = []

    def repeat_the_first(part):
        sent.append(part)
        return sent[0]

    other(repeat_the_first)
    processes.share_out("ab", list, ids=["0", "1"])
    with pytest.raises(UserError, match="disagree on which items"):
        processes.share_out("ab", list, ids=["0", "2"])
    assert len(sent) == 2
