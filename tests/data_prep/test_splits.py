from collections import Counter
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from densejudge import UserError
from densejudge.data_prep.episodes.splits import split_episodes
from tests.support.episodes import make_episode


def parts_of(episodes, seed=0, test_share=0.2, **options):
    split = split_episodes(
        episodes, validation_share=0.2, test_share=test_share, seed=seed, **options
    )
    return {id: part for part, ids in split.record().items() for id in ids}


@given(st.integers(3, 20), st.integers(1, 3), st.integers(0, 100))
def test_episodes_of_one_task_and_seed_stay_together_and_no_part_is_empty(groups, size, seed):
    episodes = [make_episode(n, length=2, seed=str(n % groups)) for n in range(groups * size)]
    parts = parts_of(episodes, seed)
    assert len(parts) == len(episodes)
    assert set(parts.values()) == {"train", "validation", "test"}
    assert all(part == parts[str(int(id) % groups)] for id, part in parts.items())


def test_each_task_is_in_each_part_in_proportion_whatever_the_order():
    episodes = [make_episode(n, task="ab"[n % 2]) for n in range(40)]
    parts = parts_of(episodes)
    assert Counter(parts[e.id] for e in episodes if e.task == "a") == {
        "train": 12,
        "validation": 4,
        "test": 4,
    }
    assert parts == parts_of(episodes[::-1]) != parts_of(episodes, seed=1)


def test_a_copy_under_another_name_stays_with_its_original():
    originals = [make_episode(n) for n in range(10)]
    parts = parts_of(originals + [replace(e, id=f"copy/{e.id}") for e in originals])
    assert all(parts[e.id] == parts[f"copy/{e.id}"] for e in originals)


def test_held_out_episodes_make_the_whole_test_split():
    parts = parts_of([make_episode(n, seed=str(n % 5)) for n in range(10)], held_out={"3", "4"})
    assert {id for id, part in parts.items() if part == "test"} == {"3", "4"}


def test_a_copy_of_a_held_out_episode_is_not_trained_on():
    episodes = [make_episode(n) for n in range(10)]
    assert "copy" not in parts_of([*episodes, replace(episodes[3], id="copy")], held_out={"3"})


def test_a_table_with_train_and_test_gives_validation_from_its_train():
    parts = parts_of([make_episode(n, split="test" if n < 2 else "train") for n in range(12)])
    assert [parts["0"], parts["1"]] == ["test", "test"]
    assert Counter(parts.values()) == {"train": 8, "validation": 2, "test": 2}


def test_what_a_parent_checkpoint_saw_is_never_tested_on():
    episodes = [make_episode(n) for n in range(20)]
    parts = parts_of(episodes, seen={episode.fingerprint: "train" for episode in episodes[:14]})
    assert {parts[episode.id] for episode in episodes[:14]} == {"train"}
    assert parts_of(episodes) != parts


def test_a_table_that_parts_one_seed_is_refused():
    episodes = [make_episode(0, seed="5", split="train"), make_episode(1, seed="5", split="test")]
    with pytest.raises(UserError, match="0 is in train and 1 is in test"):
        parts_of(episodes)


@pytest.mark.parametrize("count", [1, 2])
def test_too_few_episodes_are_refused(count):
    with pytest.raises(UserError, match="lab: too few episodes to split"):
        parts_of([make_episode(n) for n in range(count)])
