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
