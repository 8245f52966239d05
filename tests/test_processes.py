"""What one process makes of the others' results. tests/train has the real launches."""

import pytest

from densejudge import UserError, processes


@pytest.fixture
def other(monkeypatch):
    """This is the first of two processes. The function sets what the second sends."""
    for name, value in {"WORLD_SIZE": "2", "RANK": "0", "LOCAL_RANK": "0"}.items():
        monkeypatch.setenv(name, value)
    return lambda sent: monkeypatch.setattr(processes, "from_each_process", lambda v: [v, sent])


def test_shares_of_unequal_size_come_back_in_order(other):
    other((["B"], None))
    assert processes.share_out("abc", lambda own: list(own.upper())) == ["A", "B", "C"]


def test_a_failure_elsewhere_is_raised_here_too(other):
    other(([], MemoryError()))
    with pytest.raises(MemoryError) as raised:
        processes.share_out("abc", list)
    assert processes.is_raised_everywhere(raised.value)
    assert not processes.is_raised_everywhere(MemoryError())


def test_processes_that_read_different_data_stop(other):
    other(b"another digest")
    with pytest.raises(UserError, match="disagree on the episodes"):
        processes.require_agreement(["0", "1"], "the episodes")
