"""No episode gets another's frames. Frame f of episode e shows the number 32 e + f."""

import json
import shutil
from fractions import Fraction

import av
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from densejudge import UserError, read_episodes
from tests.support.datasets import (
    change_info,
    numbered_frames,
    numbers_on,
    write_lerobot,
    write_packed_lerobot,
    write_video,
)

LISTING = "meta/episodes/chunk-000/file-000.parquet"
DATA = "data/chunk-000/file-000.parquet"
FROM, TO, FILE = (f"videos/top/{key}" for key in ("from_timestamp", "to_timestamp", "file_index"))


def film(root, counts, file=0, *, joined=False, dropped=None):
    """Write a video of `counts`, by episode. If `joined`, each starts with a key frame."""
    path = root / f"videos/top/file-{file:03d}.mp4"
    options = {"x264-params": "asm=0:keyint=4:scenecut=0:bframes=0", "forced-idr": "1"}
    shown = [(e, frame) for e, count in counts.items() for frame in range(count)]
    with av.open(path, "w", options={"movflags": "faststart"}) as container:
        stream = container.add_stream("libx264", rate=10, options=options, width=64, height=32)
        for at, (episode, number) in enumerate(shown):
            frame = av.VideoFrame.from_ndarray(numbered_frames(1, 32 * episode + number)[0])
            frame.pts, frame.time_base = at, Fraction(1, 10)
            if joined and not number:
                frame.pict_type = av.video.frame.PictureType.I
            if at != dropped:
                container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def dataset(root, lengths, per_file=8):
    write_packed_lerobot(root, lengths, per_file)
    for file, first in enumerate(range(0, len(lengths), per_file)):
        film(root, dict(enumerate(lengths[first : first + per_file], first)), file)
    return root


def rows_of(path):
    return pq.read_table(path).to_pylist()


def write_rows(path, rows):
    pq.write_table(pa.Table.from_pylist(rows), path)


def relist(root, changes):
    rows = rows_of(root / LISTING)
    write_rows(root / LISTING, [row | changes.get(row["episode_index"], {}) for row in rows])


def whole(root):
    """The episodes that are read, each checked frame by frame, and all that the user is told."""
    try:
        read = read_episodes(root)
    except UserError as error:
        return [], str(error)
    for episode in read:
        stamps = [32 * int(episode.id) + frame for frame in range(len(episode))]
        assert numbers_on(episode.frames(range(len(episode)))) == stamps
    return [int(e.id) for e in read], " ".join([*read.notes, *read.skipped.values()])


@pytest.mark.parametrize("lengths", [[5, 6, 9, 7], [6, 6, 6, 6]])
@pytest.mark.parametrize("stale", [0, 1, 7])
def test_episodes_that_all_claim_one_file_are_found_in_their_own(tmp_path, lengths, stale):
    relist(dataset(tmp_path, lengths, 2), {e: {FILE: stale} for e in range(4)})
    read, told = whole(tmp_path)
    assert read == [0, 1, 2, 3]
    assert "in another video" in told


@pytest.mark.parametrize(("lengths", "read"), [([5, 6, 9, 7], [2, 3]), ([6, 6, 6, 6], [])])
def test_a_stale_index_whose_true_file_is_gone_borrows_no_frames(tmp_path, lengths, read):
    relist(dataset(tmp_path, lengths, 2), {e: {FILE: 1} for e in range(4)})
    (tmp_path / "videos/top/file-000.mp4").unlink()
    assert whole(tmp_path)[0] == read


@pytest.mark.parametrize(("lengths", "read"), [([5, 6, 9, 7], [0, 1, 2, 3]), ([6, 6, 6, 6], [])])
def test_swapped_file_indexes_are_repaired_or_refused(tmp_path, lengths, read):
    relist(dataset(tmp_path, lengths, 2), {e: {FILE: 1 - e // 2} for e in range(4)})
    assert whole(tmp_path)[0] == read


def test_spans_that_drift_are_replaced_by_the_episodes_lengths(tmp_path):
    relist(dataset(tmp_path, [8] * 4), {e: {FROM: 0.9 * e, TO: 0.9 * (e + 1)} for e in range(4)})
    read, told = whole(tmp_path)
    assert read == [0, 1, 2, 3]
    assert "found by their lengths" in told


def test_a_boundary_that_disagrees_with_the_lengths_skips_the_episodes_beside_it(tmp_path):
    relist(dataset(tmp_path, [8] * 4), {1: {TO: 1.4}, 2: {FROM: 1.4}})
    assert whole(tmp_path)[0] == [0, 3]


def test_overlapping_spans_are_named(tmp_path):
    film(dataset(tmp_path, [8] * 4), {0: 8, 1: 8, 2: 8, 3: 13})
    relist(tmp_path, {2: {FROM: 1.4}, 3: {TO: 3.7}})
    read, told = whole(tmp_path)
    assert read == [0, 3]
    assert "overlaps that of episode 1" in told


def test_after_an_extra_frame_at_an_unknown_place_only_the_first_episode_is_certain(tmp_path):
    film(dataset(tmp_path, [8] * 4), {0: 9, 1: 8, 2: 8, 3: 8})
    read, told = whole(tmp_path)
    assert read == [0]
    assert "1 frame(s) more" in told


@pytest.mark.parametrize(("frames", "read"), [(9, [0, 1, 2, 3, 4]), (6, [0, 1, 3, 4])])
def test_the_key_frames_of_joined_clips_tell_where_a_frame_came_or_went(tmp_path, frames, read):
    film(dataset(tmp_path, [9, 10, 7, 9, 10]), {0: 9, 1: 10, 2: frames, 3: 9, 4: 10}, joined=True)
    assert whole(tmp_path)[0] == read


def test_a_take_that_is_only_in_the_video_is_given_to_no_episode(tmp_path):
    film(dataset(tmp_path, [9, 10, 7, 9]), {0: 9, 1: 10, 7: 13, 2: 7, 3: 9}, joined=True)
    assert whole(tmp_path)[0] == [0, 1, 2, 3]


def test_a_frame_that_was_dropped_with_its_time_skips_only_its_episode(tmp_path):
    film(dataset(tmp_path, [8] * 3), {0: 8, 1: 8, 2: 8}, dropped=11)
    read, told = whole(tmp_path)
    assert read == [0, 2]
    assert "7 frames for this episode's 8 rows" in told


def test_frames_of_a_discarded_take_are_left_out(tmp_path):
    film(dataset(tmp_path, [6] * 3), {0: 6, 1: 15, 2: 6})
    relist(tmp_path, {1: {TO: 2.1}, 2: {FROM: 2.1, TO: 2.7}})
    assert whole(tmp_path)[0] == [0, 1, 2]
    assert [len(episode) for episode in read_episodes(tmp_path)] == [6, 6, 6]
    assert "left out (camera top): 1." in whole(tmp_path)[1]


def test_the_episodes_before_a_cut_are_read(tmp_path):
    path = film(dataset(tmp_path, [8] * 4), dict.fromkeys(range(4), 8))
    with av.open(path) as container:
        position = [packet.pos for packet in container.demux(video=0)][19]
    path.write_bytes(path.read_bytes()[: position + 3])
    read, told = whole(tmp_path)
    assert read == [0, 1]
    assert "cut off" in told


def test_episodes_that_were_never_added_to_the_video_are_named(tmp_path):
    film(dataset(tmp_path, [5, 6, 9]), {0: 5, 1: 6})
    assert whole(tmp_path)[0] == [0, 1]


@given(st.lists(st.integers(5, 12), min_size=2, max_size=5), st.booleans(), st.data())
@pytest.mark.slow
def test_frames_gained_or_lost_anywhere_never_reach_another_episode(
    tmp_path_factory, lengths, joined, data
):
    root, counts = dataset(tmp_path_factory.mktemp("any"), lengths), dict(enumerate(lengths))
    episode = data.draw(st.sampled_from(list(counts)))
    counts[episode] += data.draw(st.integers(-counts[episode], 9).filter(bool))
    film(root, counts, joined=joined)
    assert whole(root)[1]


def test_a_cut_file_of_the_list_loses_only_its_own_episodes(tmp_path):
    listing = dataset(tmp_path, [6] * 4) / LISTING
    listing.with_name("file-001.parquet").write_bytes(listing.read_bytes()[:200])
    assert whole(tmp_path)[0] == [0, 1, 2, 3]
    assert "file-001.parquet: the file is broken" in whole(tmp_path)[1]
    write_rows(listing, rows_of(listing)[:2])
    assert whole(tmp_path)[0] == [0, 1]
    assert list(read_episodes(tmp_path).skipped) == ["2", "3"]


def test_episodes_that_were_taken_off_the_list_are_named(tmp_path):
    listing = dataset(tmp_path, [6] * 4) / LISTING
    write_rows(listing, rows_of(listing)[::2])
    read, told = whole(tmp_path)
    assert read == [0, 2]
    assert "are not read: 1, 3." in told


def test_a_dataset_that_was_never_finalised_is_refused_by_name(tmp_path):
    shutil.rmtree(dataset(tmp_path, [3]) / "meta/episodes")
    with pytest.raises(UserError, match="meta/episodes: it is missing"):
        read_episodes(tmp_path)


@pytest.mark.parametrize("per_file", [2, 4])
def test_episodes_are_found_without_the_columns_that_say_where(tmp_path, per_file):
    listing = dataset(tmp_path, [5, 6, 9, 7], per_file) / LISTING
    write_rows(listing, [{k: v for k, v in r.items() if "/" not in k} for r in rows_of(listing)])
    assert whole(tmp_path)[0] == [0, 1, 2, 3]


def test_rows_are_found_in_spite_of_a_stale_data_index(tmp_path):
    data = dataset(tmp_path, [5, 6]) / DATA
    write_rows(data.with_name("file-001.parquet"), rows_of(data)[5:])
    write_rows(data, rows_of(data)[:5])
    assert whole(tmp_path) == ([0, 1], f"{tmp_path}: 1 episode(s) are read from another data "
        "file than meta/episodes says: 1.")  # fmt: skip


def separate(root, lengths):
    made = [{"frames": numbered_frames(n, 32 * e), "task": "pour"} for e, n in enumerate(lengths)]
    return sorted(write_lerobot(root, made).rglob("*.mp4"))


def test_a_discarded_take_in_a_file_of_its_own_is_left_out(tmp_path):
    write_video(separate(tmp_path, [5, 6])[1], numbered_frames(15, 32))
    assert whole(tmp_path)[0] == [0, 1]


def test_misnumbered_files_of_single_episodes_are_skipped(tmp_path):
    first, second, _ = separate(tmp_path, [5, 7, 6])
    contents = first.read_bytes()
    second.replace(first)
    second.write_bytes(contents)
    assert whole(tmp_path)[0] == [2]


def test_a_list_whose_last_line_is_cut_gives_the_episodes_before_it(tmp_path):
    separate(tmp_path, [5, 7, 6])
    listing = tmp_path / "meta/episodes.jsonl"
    listing.write_text(listing.read_text()[:-12])
    assert whole(tmp_path)[0] == [0, 1]
    assert "last line is cut off" in read_episodes(tmp_path).skipped["2"]


def with_columns(root, tasks=("pour",), **columns):
    dataset(root, [6])
    write_rows(
        root / "meta/tasks.parquet", [{"task_index": i, "task": t} for i, t in enumerate(tasks)]
    )
    pq.write_table(
        pa.table({"episode_index": [0] * 6, "task_index": [0] * 6} | columns), root / DATA
    )
    features = json.loads((root / "meta/info.json").read_text())["features"]
    return change_info(root, features=features | {name: {"dtype": "other"} for name in columns})


def test_the_task_is_that_of_task_index_not_the_listed_one(tmp_path):
    read = read_episodes(with_columns(tmp_path, ["stir", "shut"], task_index=[1] * 6))
    assert (read[0].instruction, read[0].labels.stages) == ("shut", None)
    assert "list another task" in read.notes[0]


def test_several_tasks_are_stages_in_the_order_of_the_frames(tmp_path):
    [episode] = read_episodes(
        with_columns(tmp_path, ["Shut.", "Open."], task_index=[1, 1, 0, 0, 0, 0])
    )
    assert episode.instruction == "Open; Shut."
    assert episode.labels.stages == (("Open.", 0, 2), ("Shut.", 2, 6))
    assert episode.select([1, 3, 5, 0]).labels.stages == (
        ("Open.", 0, 1),
        ("Shut.", 1, 3),
        ("Open.", 3, 4),
    )


def test_subtasks_of_a_language_column_start_at_their_times(tmp_path):
    said = [("lift", "subtask", 0.3), ("think", "plan", 0.0), ("reach", "subtask", 0.1)]
    cell = [{"content": c, "style": s, "timestamp": float(np.float32(t))} for c, s, t in said]
    [episode] = read_episodes(with_columns(tmp_path, language_persistent=[cell] * 6))
    assert (episode.instruction, episode.labels.stages) == (
        "pour",
        (("reach", 1, 3), ("lift", 3, 6)),
    )
    assert episode.select([0]).labels.stages is None


def test_subtasks_may_be_given_by_index(tmp_path):
    with_columns(tmp_path, subtask_index=[1, 1, -1, 0, 0, 0])
    names = [{"subtask_index": i, "__index_level_0__": n} for i, n in enumerate(["lift", "reach"])]
    write_rows(tmp_path / "meta/subtasks.parquet", names)
    assert read_episodes(tmp_path)[0].labels.stages == (("reach", 0, 2), ("lift", 3, 6))


@pytest.mark.parametrize(
    "flag", [{"info": {"is_depth_map": True}}, {"video_info": {"video.is_depth_map": True}}]
)
def test_a_depth_map_is_never_the_main_view(tmp_path, flag):
    write_lerobot(tmp_path, [{"frames": numbered_frames(2), "task": "a"}], cameras=["zed", "wrist"])
    change_info(tmp_path, features={"zed": {"dtype": "video"} | flag, "wrist": {"dtype": "video"}})
    assert read_episodes(tmp_path)[0].cameras == ("wrist",)


def test_rephrasings_in_a_language_column_are_wordings(tmp_path):
    said = [("pour", "task_aug"), ("tip it out", "task_aug"), ("think", "plan")]
    cell = [{"content": content, "style": style, "timestamp": 0.0} for content, style in said]
    [episode] = read_episodes(with_columns(tmp_path, language_persistent=[cell] * 6))
    assert [(w.instruction, w.text) for w in episode.wordings] == [("pour", "tip it out")]
