from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from densejudge import UserError
from densejudge.data_prep.episodes.episode import Origin, Wording
from densejudge.data_prep.episodes.splits import PARTS, split_episodes
from densejudge.data_prep.tables.wordings import OtherTasks, Wordings
from tests.support.episodes import make_episode


def by_task(episodes, wordings=(), seed=0, **options):
    shares = {"validation_share": 0.2, "test_share": 0.2}
    return split_episodes(episodes, seed=seed, by_task=Wordings(wordings), **shares, **options)


def tasks(split):
    return [{episode.task for episode in getattr(split, part)} for part in PARTS]


@given(st.integers(0, 100))
def test_each_source_gives_whole_tasks_to_each_part_whatever_the_order(seed):
    large = [make_episode(n, task=f"large {n % 20}", length=2) for n in range(40)]
    small = [make_episode(n, task=f"small {n % 3}", length=2) for n in range(40, 46)]
    episodes = large + [replace(episode, origin=Origin("small")) for episode in small]
    parts = tasks(by_task(episodes, seed=seed))
    assert [len(part) for part in parts] == [13, 5, 5]
    assert [sum("small" in task for task in part) for part in parts] == [1, 1, 1]
    assert parts == tasks(by_task(episodes[::-1], seed=seed))


@given(st.integers(0, 100))
def test_wordings_of_a_task_are_one_task(seed):
    texts = ["stack", "Stack.", "pile up", "pour", "wipe"]
    episodes = [make_episode(n, task=text, length=2) for n, text in enumerate(texts)]
    assert set(texts[:3]) in tasks(by_task(episodes, [Wording("stack", "pile up")], seed))


def test_marked_splits_stand_but_a_trained_task_is_not_held_out():
    marks = [("a", "train"), ("b", "validation"), ("a", "validation"), ("c", "test"), ("c", None)]
    split = by_task([make_episode(n, task=t, split=part) for n, (t, part) in enumerate(marks)])
    assert (tasks(split), len(split.test)) == ([{"a"}, {"b"}, {"c"}], 2)
    assert split.left_out == {"2": "it is marked validation, but its task is in train too"}


def test_named_tasks_are_the_test_and_take_their_trajectories_out_of_training():
    episodes = [make_episode(n, task=str(n), trajectory=str(n % 5)) for n in range(6)]
    split = by_task(episodes, held_out={"0"})
    assert ([len(part) for part in tasks(split)], list(split.left_out)) == ([3, 1, 1], ["5"])


def test_too_few_tasks_are_refused():
    with pytest.raises(UserError, match="too few separate tasks"):
        by_task([make_episode(n, task="ab"[n % 2]) for n in range(10)])


@given(st.lists(st.integers(0, 3), min_size=1, max_size=8))
def test_other_tasks_are_in_order_and_share_no_trajectory(trajectories):
    episodes = [
        make_episode(n, task=f"task {n}", length=2, trajectory=str(trajectory))
        for n, trajectory in enumerate(trajectories)
    ]
    others = OtherTasks(episodes, Wordings())
    for episode in episodes:
        apart = [e.task for e in episodes if e.labels.trajectory != episode.labels.trajectory]
        assert list(others.of(episode.instruction)) == apart
