"""A judge says when an episode is unlike its training data."""

import json

import numpy as np
import pytest

from densejudge import Episode, load_judge, read_episodes
from densejudge.models.familiarity import Familiarity
from densejudge.models.notes import NoteKind
from tests.support.datasets import LEFT


@pytest.fixture(scope="module")
def run(trained_on, backbones):
    return trained_on(backbones["smolvlm"])


def test_held_out_episodes_are_familiar_and_noise_or_another_task_is_not(run, blocks):
    judge, test = load_judge(run), json.loads((run / "split.json").read_text())["test"]
    episodes = [episode for episode in read_episodes(blocks) if episode.id in test]
    assert all(grade.familiar for grade in judge.grade_many(episodes))

    noise = np.random.default_rng(0).integers(256, size=(3, 32, 32, 3), dtype=np.uint8)
    grades = [
        judge.grade(Episode.from_arrays(noise, LEFT)),
        judge.grade(episodes[0], "Bake a cake"),
    ]
    assert [(grade.familiar, grade.withheld) for grade in grades] == [
        (False, "broken_pictures"),
        (False, "unknown_instruction"),
    ]
    assert grades[0].has_note(NoteKind.UNFAMILIAR_SCENE)


@pytest.mark.parametrize(
    ("instruction", "is_familiar"),
    [
        ("Put the bananas onto a plate.", True),
        ("place the banana on the plate", True),
        ("把香蕉放好", True),
        ("put the cake in the oven", False),
        ("烤一个蛋糕", False),
    ],
)
def test_a_task_is_familiar_when_most_of_its_words_are(instruction, is_familiar):
    scenes = np.eye(96)[:2]
    texts = ["put the banana on the plate", "把香蕉放在盘子上"]
    familiarity = Familiarity.fit(scenes, [], texts)
    assert (familiarity.task_notes([instruction], ()) == []) == is_familiar
    assert "banana" not in familiarity.model_dump_json()


def test_one_training_scene_and_no_other_is_familiar_only_itself():
    scenes = np.eye(96)[:2]
    familiarity = Familiarity.fit(scenes[:1], [scenes[:0]], ["stack"])
    assert [len(familiarity.scene_notes(scene)) for scene in scenes] == [0, 1]
