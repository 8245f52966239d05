import pytest

from densejudge import UserError, read_episodes
from densejudge.data_prep.tables.wordings import read_wordings
from tests.support.datasets import block_frames, write_lerobot


def test_a_wording_finds_its_instruction_however_the_file_and_the_text_are_spelt(tmp_path):
    write_lerobot(tmp_path, [{"frames": block_frames([0, 1]), "task": "Lift Bob's café mug"}])
    table = "instruction,wording\nlift Bob’s cafe\u0301 mug.,raise the mug\n"
    (tmp_path / "Wordings.CSV").write_text(table, encoding="utf-8")
    assert [wording.text for wording in read_episodes(tmp_path)[0].wordings] == ["raise the mug"]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("instruction,wording,spilt\nlift,raise,test", "spilt"),
        (f"instruction,wording\nlift,{'up ' * 700}", "the limit is 2,000"),
    ],
    ids=["a misspelt split", "too long"],
)
def test_a_doubtful_wording_file_is_refused(tmp_path, table, message):
    (tmp_path / "wordings.csv").write_text(table)
    with pytest.raises(UserError, match=message):
        read_wordings(tmp_path / "wordings.csv")


def test_same_task_marks_a_near_miss_and_is_yes_when_blank(tmp_path):
    table = tmp_path / "wordings.csv"
    table.write_text("instruction,wording,Same task\nopen,shut,No\nopen,pull,\nopen,tug,TRUE\n")
    assert [wording.same_task for wording in read_wordings(table)] == [False, True, True]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("open,shut,maybe", "yes or no"),
        ("open,shut,no\nopen,Shut.,yes", "both as the same task and as a near miss"),
        ("open,Open,no", "both as the same task and as a near miss"),
    ],
)
def test_an_unclear_near_miss_is_refused(tmp_path, rows, cause):
    (tmp_path / "wordings.csv").write_text(f"instruction,wording,same_task\n{rows}\n")
    with pytest.raises(UserError, match=cause):
        read_wordings(tmp_path / "wordings.csv")
