"""Pictures that show nothing are found, and sound ones are left alone."""

from dataclasses import replace

import numpy as np
import pytest

from densejudge import Episode, read_episodes
from densejudge.data_prep import check
from densejudge.data_prep.episodes.episode import Labels
from densejudge.data_prep.episodes.live_pictures import LivePictures
from densejudge.data_prep.episodes.pictures import Pictures
from densejudge.data_prep.episodes.views import has_recurring_scenes, with_unusual_view
from densejudge.eval.fitting.pictures import with_sound_pictures
from tests.support.datasets import block_frames, write_video
from tests.support.scenes import LENGTH, LOST_VIEWS, changed_from, from_the_arm, sliding, still

SLIDING = sliding()
DAWN = np.minimum(np.linspace(0.03, 5.8, LENGTH), 1)[:, None, None, None]


def episode_of(frames, task="slide", id="0"):
    return Episode.from_arrays(frames, task, fps=10, id=id)


def live(frames):
    pictures = LivePictures(fps=10)
    for frame in frames:
        pictures = pictures.after({"main": frame}, "main")
    return pictures


@pytest.mark.parametrize(
    "frames",
    [
        SLIDING,
        from_the_arm(),
        np.concatenate([SLIDING, SLIDING[::-1]]),
        changed_from(SLIDING, 15, lambda frame: frame // 2),
        from_the_arm()[[0, -1]],
    ],
    ids=[
        "a fixed camera",
        "a camera on the arm",
        "it ends as it began",
        "a lamp goes off",
        "two frames",
    ],
)
def test_a_sound_recording_is_judged_whole(frames):
    episode = episode_of(frames)
    pictures = Pictures(episode)
    assert pictures.trimmed is episode
    assert pictures.shown(range(len(frames))) == list(range(len(frames)))
    assert (pictures.end_fault, pictures.is_still) == (None, False)
    assert (live(frames).fault, live(frames).start, live(frames).has_moved) == (None, 0, True)


@pytest.mark.parametrize("name", LOST_VIEWS)
def test_a_lost_view_is_named_and_its_frames_show_the_last_sound_one(name):
    change, fault = LOST_VIEWS[name]
    frames = changed_from(SLIDING, 15, change)
    pictures = Pictures(episode_of(frames))
    assert pictures.describe_end_fault() == f"the view is {fault} from frame 15 on"
    assert pictures.shown([3, 14, 15, 29]) == [3, 14, 14, 14]
    assert [live(frames[:stop]).fault for stop in (15, 16, 30)] == [None, fault, fault]


def test_one_large_object_that_moves_over_a_plain_table_is_no_displaced_view():
    frames = np.full_like(SLIDING, 128)
    frames[:15, :, :60] = frames[15:, :, 68:] = SLIDING[0, :, :60]
    assert (Pictures(episode_of(frames)).end_fault, live(frames).fault) == (None, None)


def test_a_view_that_comes_back_shows_the_outcome():
    frames = SLIDING.copy()
    frames[12:15] = 0
    pictures = Pictures(episode_of(frames))
    assert (pictures.end_fault, pictures.shown([13, 15])) == (None, [11, 15])
    assert pictures.describe_broken_frames() == "the view is blank in 3 frame(s), from 12 to 14"


@pytest.mark.parametrize(
    ("frames", "kept"),
    [
        (np.concatenate([SLIDING[-1:], SLIDING]), range(1, 31)),
        (np.concatenate([SLIDING[-2:], SLIDING]), range(2, 32)),
        (np.concatenate([SLIDING, SLIDING[:1]]), range(30)),
        (np.concatenate([SLIDING, sliding(seed=1)[:1]]), range(30)),
        (np.concatenate([0 * SLIDING[:2], SLIDING, 0 * SLIDING[:1]]), range(2, 32)),
        ((SLIDING * DAWN).astype(np.uint8), range(5, 30)),
        (np.concatenate([SLIDING[::3], SLIDING[:1]]), range(10)),
    ],
    ids=["stale", "two stale", "reset", "another scene", "black", "exposure", "few frames"],
)
def test_stray_frames_at_the_ends_are_left_out(frames, kept):
    episode = replace(episode_of(frames), labels=Labels(success=True, done_frame=9))
    pictures = Pictures(episode)
    assert (pictures.kept, pictures.end_fault) == (kept, None)
    assert pictures.shown([0, len(frames) - 1]) == [0, len(kept) - 1]
    assert live(frames).start == kept.start
    trimmed = pictures.trimmed
    assert (trimmed.labels.success, trimmed.labels.done_frame) == (True, 9 - kept.start)
    assert trimmed.fingerprint == episode.fingerprint


def test_a_robot_is_still_only_if_no_camera_sees_it_move():
    assert Pictures(episode_of(still())).is_still
    assert not live(still()).has_moved
    assert Pictures(episode_of(np.concatenate([SLIDING[-1:], still()]))).is_still
    assert not Pictures(episode_of({"top": still(), "wrist": SLIDING})).is_still
    assert not Pictures(episode_of(sliding(distance=2))).is_still


def test_a_still_robot_after_stray_frames_is_judged_as_its_start():
    assert Pictures(episode_of(np.concatenate([SLIDING[-1:], still()]))).shown([5, 20]) == [0, 0]


def covered(frames, *stretches):
    frames = frames.copy()
    for start, stop in stretches:
        frames[start:stop] = LOST_VIEWS["a hand"][0](frames[0])
    return frames


@pytest.mark.parametrize(
    "frames",
    [
        covered(sliding(length=300), (12, 300)),
        covered(SLIDING, (9, 30)),
        covered(sliding(length=90), (12, 18), (24, 30), (36, 42), (48, 54), (80, 90)),
        np.concatenate([0 * SLIDING, covered(SLIDING, (20, 30))]),
    ],
    ids=["early in a long one", "in the first second", "again and again", "after a black start"],
)
def test_a_cover_at_the_end_is_found_however_it_came(frames):
    assert Pictures(episode_of(frames)).end_fault == live(frames).fault == "covered"


@pytest.mark.parametrize("black", [0, 20])
def test_a_frame_that_shows_nothing_is_no_sign_of_movement(black):
    top, wrist = covered(still(), (12, 16)), still(seed=1)
    wrist[black] = 0
    assert Pictures(episode_of({"top": top, "wrist": wrist})).is_still
    pictures = LivePictures(fps=10)
    for frames in zip(top, wrist, strict=True):
        pictures = pictures.after(dict(zip(("top", "wrist"), frames, strict=True)), "top")
    assert not pictures.has_moved
    assert not live(np.concatenate([0 * SLIDING, still()])).has_moved


def test_a_recording_with_no_sound_frame_cannot_show_its_outcome():
    pictures = Pictures(episode_of(0 * SLIDING))
    assert pictures.describe_end_fault() == "every frame is blank"


def test_one_lab_has_scenes_of_its_own_and_a_collection_of_labs_has_none():
    one_lab = [episode_of(sliding(length=2 + n), f"wording {n}") for n in range(6)]
    many_labs = [episode_of(sliding(n, length=2), f"task {n}") for n in range(6)]
    one_task = [replace(episode, task="slide") for episode in many_labs]
    assert list(map(has_recurring_scenes, (one_lab, one_task, many_labs))) == [True, True, False]
    assert with_unusual_view(many_labs) == []


def test_a_task_with_a_scene_of_its_own_has_no_unusual_view():
    here = [episode_of(sliding(length=2 + n), "slide") for n in range(8)]
    there = [episode_of(sliding(5, length=2 + n), "pour") for n in range(3)]
    assert with_unusual_view(here + there) == []
    astray = replace(there[0], task="slide")
    assert with_unusual_view([*here, astray]) == [astray]


def test_training_trims_stray_frames_and_skips_what_shows_no_outcome():
    videos = [SLIDING, [*SLIDING, SLIDING[0]], changed_from(SLIDING, 9, np.zeros_like), still()]
    demonstration = Labels(success=True, success_assumed=True)
    episodes = [
        replace(episode_of(frames, id=str(n)), labels=demonstration)
        for n, frames in enumerate(videos)
    ]
    kept, skipped = with_sound_pictures(episodes)
    assert [(episode.id, len(episode)) for episode in kept] == [("0", 30), ("1", 30)]
    assert skipped == {
        "2": "the view is blank from frame 9 on",
        "3": "nothing moves in it, so it is no demonstration",
    }


@pytest.mark.slow
def test_check_names_each_fault_and_a_swapped_camera(tmp_path, capsys):
    videos = {f"sound_{n}": sliding(distance=80 + n) for n in range(3)} | {
        "lost": changed_from(SLIDING, 9, np.zeros_like),
        "reset": np.concatenate([SLIDING, SLIDING[:1]]),
        "swapped": from_the_arm(seed=1),
    }
    for name, frames in videos.items():
        write_video(tmp_path / f"data/{name}.mp4", frames)
    with pytest.raises(SystemExit):
        check.main([str(tmp_path / "data"), "--output_dir", str(tmp_path / "out")])
    printed = " ".join(capsys.readouterr().out.split())
    assert "Episode lost cannot show its outcome: the view is blank from frame 9 on" in printed
    assert "Episode reset: 1 frame(s) at the end left out" in printed
    assert "1 episode(s) is unlike that of the rest: swapped." in printed
    assert "1 of 6 episodes have faults" in printed


@pytest.mark.slow
@pytest.mark.parametrize("name", ["cr5-banana", "droid-sites"])
def test_real_recordings_are_sound(real_data, name):
    episodes = read_episodes(real_data / name)
    for episode in list(episodes)[:: len(episodes) // 10]:
        pictures = Pictures(episode)
        assert (pictures.trimmed, pictures.end_fault, pictures.is_still) == (episode, None, False)


def test_a_view_that_changes_smoothly_is_not_displaced_on_the_way():
    frames = block_frames(np.linspace(0.5, 1, 110), seed=99)
    assert Pictures(Episode.from_arrays(frames, "push")).shown(range(110)) == list(range(110))
