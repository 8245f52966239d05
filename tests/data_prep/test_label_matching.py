"""Which episode a row labels, after ids have changed or recordings have been replaced."""

import pytest

from densejudge import UserError
from densejudge.data_prep.tables.labels import read_label_table
from densejudge.data_prep.tables.matching import Candidate, fingerprint_cell

A, B, C = (letter * 20 for letter in "abc")


def filmed(id, fingerprint):
    return Candidate(id, (), lambda: fingerprint)


@pytest.fixture
def read(tmp_path):
    def read_text(text, episodes):
        cells = {name: fingerprint_cell(value) for name, value in (("A", A), ("B", B))}
        (tmp_path / "labels.csv").write_text(text.format(**cells))
        return read_label_table(tmp_path / "labels.csv", episodes, {})

    return read_text


@pytest.mark.parametrize(
    ("typed", "ids"),
    [
        ("2", ["002", "2"]),
        ("ep2", ["act/ep2", "pi/ep2"]),
        ("act/ep2", ["ep2", "ep3"]),
        ("1.00E+05", ["1e5", "other"]),
        ("1", ["0", "1"]),
    ],
    ids=["zeros lost", "a second path", "a path fewer", "made a number", "renumbered"],
)
def test_a_label_follows_its_recording_whatever_became_of_the_id(read, typed, ids):
    episodes = [filmed(ids[0], A), filmed(ids[1], B)]
    table = read(f"episode,success,fingerprint\n{typed},yes,{{A}}", episodes)
    assert table.values == {ids[0]: {"success": True}}


def test_a_row_whose_id_and_fingerprint_disagree_is_named(read):
    table = read("episode,success,fingerprint\n1,yes,{A}", [filmed("0", A), filmed("1", B)])
    assert "the row of 1 labels 0" in table.notes[0]


def test_a_replaced_recording_keeps_its_setup_and_loses_what_was_seen_in_it(read):
    text = "episode,success,score,policy,fingerprint\n0,yes,9,act,{A}\n1,no,2,pi,{B}"
    table = read(text, [filmed("0", C), filmed("1", B)])
    assert table.values == {
        "0": {"policy": "act"},
        "1": {"success": False, "score": 2, "policy": "pi"},
    }
    assert "1 row(s) of labels.csv, such as that of 0," in table.notes[0]
    with pytest.raises(UserError, match="labels other recordings than these"):
        read(text, [filmed("0", C), filmed("1", "d" * 20)])


def test_the_row_of_a_deleted_episode_does_not_go_to_the_one_that_took_its_number(read):
    table = read("episode,success,fingerprint\n0,no,{A}\n1,yes,{B}", [filmed("0", B)])
    assert table.values == {"0": {"success": True}}
    assert "replaced or removed" in table.notes[0]


def test_copies_of_one_recording_keep_their_own_rows(read):
    text = "episode,success,fingerprint\nopen,yes,{A}\nclose,no,{A}"
    table = read(text, [filmed("close", A), filmed("open", A)])
    assert table.values == {"open": {"success": True}, "close": {"success": False}}


def test_without_a_fingerprint_an_id_may_lack_its_folder_only_if_one_episode_fits(read):
    text = "episode,success,fingerprint\n7,yes,the lab's own"
    assert read(text, ["act/007", "pi/008"]).values == {"act/007": {"success": True}}
    with pytest.raises(UserError, match="could be act/007 or pi/007"):
        read(text, ["act/007", "pi/007"])


def test_rows_for_each_camera_label_one_episode(read):
    episodes = [Candidate(id, [f"{id}_front", f"{id}_wrist"]) for id in ("lift_0", "lift_1")]
    rows = ["lift_0_wrist,yes,test,7", "lift_0_front,yes,train,"]
    rows += ["lift_1_front,no,test,", "lift_1_wrist,yes,test,"]
    table = read("\n".join(["episode,success,split,score", *rows]), episodes)
    assert table.values == {
        "lift_0": {"success": True, "split": "train", "score": 7},
        "lift_1": {"split": "test"},
    }
    assert "those of 2 episode(s)" in table.notes[0]


@pytest.mark.parametrize("typed", ["20000", "020000", '"20,000"', "20.000", "20k", "2e4", "0.02M"])
def test_a_training_step_is_read_as_people_type_it(read, typed):
    table = read(f"episode,step,steps,assisted\n7,{typed},55,yes", ["7"])
    assert table.values == {"7": {"step": 20_000, "steps": 55, "assisted": True}}


def test_a_table_that_uses_step_or_assisted_for_something_else_still_opens(read):
    table = read("episode,success,Step,Assisted,Lab Notes\n7,yes,grasp,by Ann,dim", ["7"])
    assert table.values == {"7": {"success": True}}
    kept = {"other_step": "grasp", "other_assisted": "by Ann", "Lab Notes": "dim"}
    assert table.other_columns == {"7": kept}
    assert len(table.notes) == 2
    with pytest.raises(UserError, match="row 3: assisted"):
        read("episode,assisted\n7,yes\n8,yse", ["7", "8"])
