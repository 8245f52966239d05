"""A judge gives a verdict only where it has earned one."""

import json
import pickle
import shutil

import numpy as np
import pytest

from densejudge import Episode, Grade, Judge, ProgressReward, UserError, load_judge, read_episodes
from densejudge.eval.fitting.patience import longest_pause
from densejudge.models.grounds import lacking_grounds
from densejudge.models.notes import Note, NoteKind
from densejudge.models.track_record import TrackRecord, fails_own_successes
from densejudge.models.verdict import Withheld, decide
from tests.support.scenes import LOST_VIEWS, changed_from, sliding, still

NEW_SCENE, NEW_TASK = Note(NoteKind.UNFAMILIAR_SCENE, "far"), Note(NoteKind.UNFAMILIAR_TASK, "new")
GOOD, GOOD_ELSEWHERE = TrackRecord(is_good=True), TrackRecord(is_good=True, unfamiliar_share=0.9)


@pytest.mark.parametrize(
    ("notes", "record", "has_own_scenes", "reason"),
    [
        ((), TrackRecord(), True, None),
        ((), TrackRecord(), False, "unfamiliar_scene"),
        ((), GOOD, False, None),
        ((NEW_SCENE,), GOOD, True, "unfamiliar_scene"),
        ((NEW_SCENE,), GOOD_ELSEWHERE, True, None),
        ((NEW_SCENE,), TrackRecord(False, True, 0.9, is_simulated=True), True, "unfamiliar_scene"),
        ((), TrackRecord(fails_own_successes=True), True, "fails_own_successes"),
        ((NEW_TASK,), GOOD, True, "unknown_instruction"),
    ],
)
def test_each_lack_of_grounds_has_its_reason_and_next_step(notes, record, has_own_scenes, reason):
    grade = Grade(p_success=0.9, success_threshold=0.5, notes=notes)
    grade = decide(grade, lacking_grounds(grade, record, has_own_scenes))
    assert (grade.withheld, grade.success) == (reason, None if reason else True)
    assert (grade.p_success, grade.reaches_threshold) == (0.9, True)
    assert grade.has_note(NoteKind.NO_VERDICT) == bool(reason)
    assert [grade.at_threshold(t).success for t in (0.8, 0.95)] == [True, False]
    assert not grade.at_threshold(0.8).has_note(NoteKind.NO_VERDICT)


def test_a_chance_that_is_no_number_is_no_failure():
    grade = decide(Grade(p_success=float("nan"), success_threshold=0.5), None)
    assert (grade.success, grade.error) == (None, "its chance of success is NaN")


def test_a_judge_fails_its_own_successes_only_when_the_interval_says_so():
    cases = [(1, 8), (6, 8), (9, 12), (62, 158), (0, 1)]
    found = [fails_own_successes(passed / count, count) for passed, count in cases]
    assert found == [True, False, False, True, False]


def test_a_grade_keeps_its_reason_and_kinds_through_json_and_pickle():
    grade = Grade(p_success=0.9, success_threshold=0.5, notes=(NEW_SCENE, "mine: a remark"))
    grade = decide(grade, Withheld.UNFAMILIAR_SCENE)
    as_text = json.dumps(grade.as_json())
    for copy in (Grade.from_json(json.loads(as_text)), pickle.loads(pickle.dumps(grade))):
        assert copy == grade
        assert copy.withheld is Withheld.UNFAMILIAR_SCENE
        assert [note.kind for note in copy.notes] == ["no verdict", "unfamiliar scene", "note"]


def test_a_pause_runs_until_the_curve_gains_and_idling_when_done_is_none():
    curve = np.array([0, 0.01, 0.02, 0.3, 0.6, 0.5, 0.52, 0.51, 0.53, 1, 1, 1, 1, 1, 1, 1])
    assert longest_pause(np.arange(len(curve)) / 2, curve) == 2.5


class RednessJudge(Judge):
    """Progress is where the red block is. It takes a picture without one for a finished task."""

    def progress(self, episode, frames=None, instruction=None):
        rows = episode.frames(frames)[:, 55].astype(int)
        lefts = [np.flatnonzero((row == (250, 10, 10)).all(axis=1)) for row in rows]
        return np.array([(left[0] - 4) / 90 if len(left) else 1.0 for left in lefts])

    def grade(self, episode, instruction=None):
        return Grade(success=bool(self.progress(episode, [-1])[0] > 0.9))


def test_a_judge_of_the_users_own_is_watched_to_its_own_verdict():
    live = RednessJudge().watch("slide", fps=10)
    assert [live.step(frame).state for frame in sliding()] == ["running"] * 27 + ["done"] * 3


@pytest.mark.parametrize("name", LOST_VIEWS)
def test_a_lost_view_is_never_done_and_earns_no_reward(name):
    gym = pytest.importorskip("gymnasium")
    frames = changed_from(sliding(), 10, LOST_VIEWS[name][0])
    live = RednessJudge().watch("slide", fps=10)
    moments = [live.step(frame) for frame in frames]
    assert {moment.progress for moment in moments[9:]} == {0.3}
    assert "done" not in {moment.state for moment in moments}

    class Replay(gym.Env):
        def reset(self, *, seed=None, options=None):
            self.frames = iter(frames)
            return next(self.frames), {}

        def step(self, action):
            return next(self.frames), 0.0, False, False, {}

    env = ProgressReward(Replay(), RednessJudge(), "slide", gamma=1, frames=lambda frame: frame)
    env.reset()
    rewards = [env.step(0)[1] for _ in frames[1:]]
    assert (sum(rewards[:9]), rewards[9:]) == (pytest.approx(0.3), [0] * 20)


@pytest.fixture(scope="module")
def run(trained_on, backbones):
    return trained_on(backbones["smolvlm"])


@pytest.fixture(scope="module")
def success(blocks, run):
    judge = load_judge(run)
    return next(episode for episode in read_episodes(blocks) if judge.grade(episode).success)


@pytest.mark.slow
def test_a_trained_judge_is_silent_on_another_scene_unless_given_a_threshold(run, success):
    elsewhere = Episode.from_arrays(sliding(), success.instruction)
    grade = load_judge(run).grade(elsewhere)
    assert (grade.success, grade.withheld) == (None, "unfamiliar_scene")
    for threshold in (0, 1):
        assert load_judge(run, success_threshold=threshold).grade(elsewhere).success != threshold
    live = load_judge(run).watch("Bake a cake", fps=10)
    assert "done" not in {live.step(frame).state for frame in success.frames(None)}
    with pytest.raises(UserError, match="success_threshold is 50"):
        load_judge(run, success_threshold=50)


@pytest.mark.slow
def test_no_threshold_passes_broken_pictures_or_a_robot_that_never_moves(run, success):
    judge = load_judge(run, success_threshold=0)
    lost = Episode.from_arrays(changed_from(sliding(), 10, np.zeros_like), success.instruction)
    assert (judge.grade(lost).success, judge.grade(lost).withheld) == (None, "broken_pictures")
    assert judge.grade(lost).at_threshold(0).success is None
    held, last = judge.progress(lost, [9, -1])
    assert held == last
    unmoved = Episode.from_arrays(still(), success.instruction)
    for grade in (judge.grade(unmoved), load_judge(run).grade(unmoved)):
        assert (grade.success, grade.withheld) == (False, None)


@pytest.mark.slow
def test_a_stray_frame_changes_no_answer_and_is_named(run, success):
    judge, frames = load_judge(run), success.frames(None)
    plain = judge.grade(success)
    for strayed in ([*frames, frames[0]], [0 * frames[0], *frames]):
        grade = judge.grade(Episode.from_arrays(strayed, success.instruction))
        assert (grade.success, grade.p_success) == (True, pytest.approx(plain.p_success, abs=1e-4))
        assert grade.has_note(NoteKind.STRAY_FRAMES)


@pytest.mark.slow
def test_a_judge_whose_test_failed_its_successes_gives_no_verdict(run, success, tmp_path):
    stored = shutil.copytree(run, tmp_path / "judge", ignore=shutil.ignore_patterns("checkpoint-*"))
    scorecard = {"progress": {"passes": {"unchanged": {"value": 1 / 8, "n": 8}}}}
    (stored / "scorecard.json").write_text(json.dumps(scorecard))
    assert load_judge(stored).grade(success).withheld == "fails_own_successes"


@pytest.mark.slow
def test_patience_comes_from_training_and_a_path_is_no_episode(run, success):
    judge = load_judge(run)
    assert success.seconds([-1])[0] / 4 < judge.patience < 2 * success.seconds([-1])[0]
    with pytest.raises(UserError, match=r"read_episodes\('x.mp4'\)"):
        judge.grade("x.mp4")
    with pytest.raises(UserError, match=r"Episode\.from_arrays"):
        judge.progress(sliding())
