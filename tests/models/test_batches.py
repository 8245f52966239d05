"""`progress_many` and `grade_many`, on a stored judge of each kind."""

from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest

from densejudge import Episode, UserError, load_judge
from densejudge.models.batched import in_batches
from tests.support.datasets import LEFT, RIGHT, graded_blocks
from tests.support.judges import ScriptedJudge

pytestmark = pytest.mark.cpu
EPISODES = [
    Episode.from_arrays(frames[: 12 - n], f"{task}{' now' * n}", joints=joints[: 12 - n], fps=10)
    for n, (frames, task, joints, _) in enumerate(graded_blocks(5, seed=7))
]


@pytest.fixture(scope="module", params=["prm", "autoeval_s", "autoeval_p"])
def judge(request):
    with pytest.MonkeyPatch.context() as patch:
        # The folder that holds the checkpoint's tiny backbone.
        tiny = "format_2" if "format_3" in request.param else "format_1"
        patch.chdir(Path(__file__).parents[1] / tiny)
        return load_judge(request.param)


@pytest.fixture
def passes(judge):
    """How many tokens the language model is given in each pass over prompts."""
    tokens = []

    def count(_, __, output):
        if output.last_hidden_state.shape[1] > 1:
            tokens.append(output.last_hidden_state.shape[:2].numel())

    with judge.model.backbone.language.register_forward_hook(count):
        yield tokens


@pytest.mark.parametrize("instruction", [None, [LEFT, RIGHT]])
@pytest.mark.slow
def test_a_batch_equals_single_calls(judge, instruction):
    episodes, frames = [*EPISODES, EPISODES[0]], [[0, -1], None, [], [4, 4, 2], [3], [1]]
    together = judge.progress_many(episodes, frames, instruction)
    assert np.nanstd(np.concatenate(together)) > 0.01
    for episode, asked, curve in zip(episodes, frames, together, strict=True):
        alone = judge.progress(episode, asked, instruction)
        assert curve == pytest.approx(alone, abs=1e-4, nan_ok=True)
    for episode, grade in zip(episodes, judge.grade_many(episodes, instruction), strict=True):
        alone = asdict(judge.grade(episode, instruction))
        assert grade.notes == alone.pop("notes")
        assert {key: getattr(grade, key) for key in alone} == pytest.approx(alone, abs=1e-4)
    assert judge.progress_many([]) == judge.grade_many([]) == []


# Format 1's reasoner has a glance, and so writes one answer at a time.
@pytest.mark.parametrize("judge", ["prm", "autoeval_s", "../format_3/autoeval_p"], indirect=True)
@pytest.mark.slow
def test_many_episodes_take_no_more_passes_than_one(judge, passes):
    judge.grade(EPISODES[0])
    for_one = len(passes)
    judge.grade_many(EPISODES)
    assert len(passes) == 2 * for_one
    assert sum(passes[for_one:]) > 3 * sum(passes[:for_one])


@pytest.mark.slow
def test_answers_are_reused_only_inside_the_block(judge, passes):
    with judge.reusing_answers():
        grades = judge.grade_many(EPISODES)
        first = len(passes)
        assert judge.grade(EPISODES[2]) == grades[2]
        judge.progress_many(EPISODES, [[-1]] * len(EPISODES))
        assert len(passes) == first
    judge.grade(EPISODES[2])
    assert len(passes) > first


@pytest.mark.parametrize(
    ("episodes", "frames", "message"),
    [
        (EPISODES[:2], [0, 5], "a list of frame numbers for each of the 2 episodes"),
        (EPISODES[:2], [[0]], "a list of frame numbers for each of the 2 episodes"),
        (EPISODES[0], None, "a single episode"),
    ],
)
def test_frames_that_do_not_match_the_episodes_are_refused(judge, episodes, frames, message):
    with pytest.raises(UserError, match=message):
        judge.progress_many(episodes, frames)


def test_a_judge_that_defines_only_single_calls_answers_batches():
    judge = ScriptedJudge(lambda episode: np.linspace(0, len(episode) / 12, len(episode)))
    curves = judge.progress_many(EPISODES[:2], [[0, -1], [-1]])
    assert [curve.tolist() for curve in curves] == [[0, 1], [pytest.approx(11 / 12)]]
    assert [grade.success for grade in judge.grade_many(EPISODES[::4])] == [True, False]


def test_batches_keep_their_order_and_their_budget():
    costs = zip("abcde", [2, 3, 9, 1, 4], strict=True)
    assert list(in_batches(costs, 5)) == [["a", "b"], ["c"], ["d", "e"]]
