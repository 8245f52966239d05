import numpy as np
import pytest

from densejudge import UserError, read_episodes
from densejudge.data_prep.episodes.causes import count_causes, describe_causes
from densejudge.data_prep.episodes.episode import Stage
from densejudge.data_prep.episodes.stage_levels import stage_at, stage_levels
from densejudge.data_prep.tables.labels import label_row
from densejudge.data_prep.tables.rows import write_table
from tests.support.datasets import write_jsonl


def labelled(blocks, folder, **columns):
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    table = write_jsonl(folder / "t.jsonl", [{"episode": n} | row for n, row in enumerate(rows)])
    return read_episodes(blocks, table)


def test_causes_are_one_class_however_they_are_typed_and_new_ones_are_counted(blocks, tmp_path):
    typed = [
        "Dropped.",
        " dropped",
        "stopped_short",
        "Stopped-Short",
        "Hit  wall",
        "N/A",
        "dropped",
    ]
    episodes = labelled(blocks, tmp_path, cause=typed, success=[False] * 6 + [True])
    assert count_causes(episodes) == {"dropped": 2, "stopped short": 2, "hit wall": 1}
    assert describe_causes(episodes) == (
        "Causes: 5 of 6 failures have one, in 3 classes. 1 of the classes are new: hit wall (1). "
        "1 more are left out, since their episodes are not labelled as failures."
    )


@pytest.mark.parametrize(
    "typed",
    [
        "reach; put down @ 4",
        "reach@0 > put  down@4",
        "reach @ 0, put down @ 4,",
        ["reach", "put down @ 4"],
    ],
)
def test_stages_with_their_first_frames_are_read_as_people_type_them(blocks, tmp_path, typed):
    episode = labelled(blocks, tmp_path, stages=[typed])[0]
    assert episode.labels.stages == (Stage("reach", 0, 4), Stage("put down", 4, 10))


@pytest.mark.parametrize("typed", ["reach; lift, gently @ 3", "reach; lift", "lift, gently;"])
def test_stages_survive_being_written_to_a_table(blocks, tmp_path, typed):
    episode = labelled(blocks, tmp_path, stages=[typed])[0]
    write_table(tmp_path / "again.csv", [label_row(episode)])
    assert read_episodes(blocks, tmp_path / "again.csv")[0].labels.stages == episode.labels.stages
    assert episode.select([0, 5]).labels.stages[0].name == episode.labels.stages[0].name


@pytest.mark.parametrize("typed", ["a @ 5; b @ 2", "a; b @ 2; c", "a; b @ 1.5s", "a; @ 3"])
def test_stages_that_are_out_of_order_or_lack_a_frame_are_refused(blocks, tmp_path, typed):
    with pytest.raises(UserError, match="each stage needs a name and a later frame"):
        labelled(blocks, tmp_path, stages=[typed])


def test_a_stage_begins_at_its_usual_progress_or_else_at_an_equal_share():
    stages = (Stage("reach", 0, 2), Stage("lift", 2, 8), Stage("reach", 8, 11))
    assert stage_levels([(stages, np.linspace(0, 1, 11))]) == {"reach": 0, "lift": 0.2}
    levels = stage_levels([(stages, None)])
    assert levels == {"reach": 0, "lift": 0.5}
    assert [stage_at(levels, p) for p in (0, 0.4, 0.48, 1)] == ["reach", "reach", "lift", "lift"]
