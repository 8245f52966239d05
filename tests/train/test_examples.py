from dataclasses import replace

import numpy as np
import pytest

from densejudge.data_prep.episodes.episode import Episode, Labels, Wording
from densejudge.data_prep.tables.wordings import Wordings
from densejudge.train.progress.examples import PrmExamples
from densejudge.train.progress.recipe import ExampleSettings
from tests.support.episodes import make_episode


def examples_of(episodes, wordings=(), seed=0, **settings):
    return PrmExamples(
        episodes,
        Wordings(wordings),
        ExampleSettings(**{"frames_per_example": 6, **settings}),
        image_size=16,
        max_cameras=3,
        use_goal=True,
        seed=seed,
    )


def over_epochs(examples, index=0, epochs=30):
    for epoch in range(epochs):
        examples.set_epoch(epoch)
        yield examples[index]


def images(pieces):
    return [piece for piece in pieces if not isinstance(piece, str)]


def successes(count=4, **options):
    return [make_episode(number, length=40, success=True, **options) for number in range(count)]


def test_an_example_depends_only_on_seed_epoch_and_index():
    one, other = examples_of(successes()), examples_of(successes())
    drawn = [example.progress for example in over_epochs(one, 2, 3)]
    other.set_epoch(2)
    assert [other[index] for index in (3, 0, 2)][-1].progress == drawn[2] != drawn[1]
    assert examples_of(successes(), seed=1)[2].progress != drawn[0]


def test_a_goal_is_another_successes_end_and_goals_and_wrists_are_sometimes_dropped():
    episodes = [*successes(2, cameras=("top", "wrist")), make_episode(2, success=False)]
    prompts = [example.prompts[0] for example in over_epochs(examples_of(episodes))]
    goals = [goal for prompt in prompts for goal in images(prompt.context)[1:]]
    assert 0 < len(goals) < len(prompts)
    assert {goal[0, 0, 2] for goal in goals} == {1}
    assert {len(images(prompt.branches[0])) for prompt in prompts} == {1, 2}


def test_a_failure_has_no_progress_labels_and_ends_below_a_success():
    example = examples_of([make_episode(9, success=False), *successes()])[0]
    [(ahead, behind)] = example.ranked_pairs
    assert np.isnan(example.progress[:6]).all()
    assert (example.success, ahead, behind) == ([0] * 6 + [1], 6, 5)


@pytest.mark.parametrize(("done_frame", "nearly_done"), [(None, np.nan), (4, 0)])
def test_nearly_done_is_not_done_where_the_finish_is_labelled(done_frame, nearly_done):
    progress = [0, 0.3, 0.6, 0.9, 1, 1]
    episode = make_episode(length=6, success=True, progress=progress, done_frame=done_frame)
    np.testing.assert_equal(examples_of([episode])[0].success, [0, 0, 0, nearly_done, 1, 1])


def test_ranked_pairs_are_near_and_in_the_order_of_their_labels():
    progress = [0, 0.1, 0.2, 0.6, 0.5, 1]
    example = examples_of([make_episode(length=6, progress=progress)])[0]
    assert sorted(example.ranked_pairs) == [(1, 0), (2, 0), (2, 1), (3, 4)]


def test_another_task_is_a_negative_but_another_wording_is_not():
    tasks = ["stack", "Stack.", "pile up", "pour"]
    episodes = [make_episode(n, task=task, success=True) for n, task in enumerate(tasks)]
    wordings = [Wording("stack", "pile up"), Wording("stack", "heap", use="test")]
    examples = examples_of(episodes, wordings, wrong_task_rate=1, rewording_rate=1)
    for example in over_epochs(examples):
        first, second, wrong = (prompt.instruction for prompt in example.prompts)
        assert ({first, second}, wrong) == ({"stack", "pile up"}, "pour")
        assert (example.progress[-1], example.success[-1]) == (0, 0)
        states = [images(state)[0] for prompt in example.prompts for state in prompt.branches]
        assert [np.array_equal(states[a], states[b]) for a, b in example.reworded_pairs] == [
            True
        ] * 2


@pytest.mark.parametrize("rates", [{}, {"augmentation_rate": 1, "still_rate": 1}])
@pytest.mark.parametrize("count", [3, 30])
@pytest.mark.slow
def test_the_image_budget_holds_for_few_episodes_and_for_many(count, rates):
    examples = examples_of(successes(count), max_train_images=48, **rates)
    seen = {
        image.tobytes()
        for index in range(len(examples))
        for example in over_epochs(examples, index)
        for prompt in example.prompts
        for pieces in (prompt.context, *prompt.branches)
        for image in images(pieces)
    }
    assert 40 <= len(seen) <= 48


def test_an_augmentation_is_the_same_for_all_of_an_examples_frames():
    frame = np.random.default_rng(0).integers(256, size=(16, 16, 3), dtype=np.uint8)
    still = Episode.from_arrays([frame] * 12, "stack")
    examples = examples_of([replace(still, labels=Labels(success=True))], augmentation_rate=1)
    shown = [
        {image.tobytes() for part in (prompt.context, *prompt.branches) for image in images(part)}
        for prompt in (example.prompts[0] for example in over_epochs(examples, epochs=5))
    ]
    assert [len(distinct) for distinct in shown] == [1] * 5
    assert len(set.union(*shown) - {frame.tobytes()}) == 5


def test_demonstrations_of_one_task_get_still_and_made_up_failures():
    examples = examples_of(
        successes(task="Open the jar."), still_rate=1, made_up_task_rate=1, goal_dropout=1
    )
    instructions = set()
    for example in over_epochs(examples):
        real, made_up = example.prompts
        [start], [still] = images(real.context), images(real.branches[-1])
        assert 0 < np.abs(start.astype(int) - still).mean() < 20
        assert (example.progress[5:], example.success[5:]) == ([1, 0, 0], [1, 0, 0])
        assert example.misinstructed == [7]
        assert "jar" in real.instruction.lower()
        assert "jar" not in made_up.instruction.lower()
        instructions.add(real.instruction)
    assert len(instructions) > 4


def test_frames_of_another_success_teach_success_alone_and_are_a_fixed_few():
    episodes = successes()
    plain = examples_of(episodes, max_train_images=48)[0]
    examples = examples_of(episodes, other_episode_rate=1, max_train_images=48)
    seen = set()
    for example in over_epochs(examples):
        assert example.success[len(plain.success) :] == [0, 1]
        assert np.isnan(example.progress[-2:]).all()
        [unfinished], [end] = example.prompts[0].branches[-2:]
        assert unfinished[0, 0, 2] == end[0, 0, 2]  # the tint of one episode
        assert not np.array_equal(unfinished, end)
        seen.add((unfinished.tobytes(), end.tobytes()))
    assert 1 < len(seen) <= 48 // 12


def test_a_broken_picture_is_a_failure_with_no_progress():
    example = examples_of(successes(), broken_picture_rate=1)[0]
    assert (len(example.success), example.success[-1], example.progress[-1]) == (7, 0, 0)


def test_a_success_fails_under_a_near_miss_that_is_not_kept_for_testing():
    wordings = [
        Wording("stack", "unstack", same_task=False),
        Wording("stack", "topple", use="test", same_task=False),
    ]
    examples = examples_of(
        [*successes(), make_episode(9, success=False)], wordings, near_miss_rate=1
    )
    for example in over_epochs(examples, epochs=5):
        assert [prompt.instruction for prompt in example.prompts] == ["stack", "unstack"]
        assert (example.progress[5:], example.success[5:]) == ([1, 0], [1, 0])
    assert {p.instruction for e in over_epochs(examples, 4, 5) for p in e.prompts} == {"stack"}
