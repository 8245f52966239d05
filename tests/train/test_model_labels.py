"""A model's labels teach a judge, lose to a person's, and are never counted as the truth."""

import json

import pytest

from densejudge import UserError, audit, read_episodes
from densejudge.data_prep.episodes.episode import ModelLabels
from densejudge.data_prep.episodes.targets import assume_demonstrations, is_graded
from densejudge.data_prep.tables.labels import label_row
from densejudge.data_prep.tables.rows import write_table
from densejudge.models.checkpoint import read_card
from densejudge.train import autoeval_s, prm
from densejudge.train.runs.data import prepare_data
from densejudge.train.runs.model_labels import with_model_labels
from densejudge.train.runs.settings import RunSettings
from tests.support.datasets import graded_blocks, write_lerobot
from tests.support.episodes import make_episode

FAILED = ModelLabels("teacher", False, 2.0, "dropped", "It fell.")


@pytest.fixture(scope="module")
def taught(tmp_path_factory):
    """Episodes that only a model has labelled."""
    made = list(graded_blocks(16))
    root = tmp_path_factory.mktemp("data") / "blocks"
    write_lerobot(root, [{"frames": frames, "task": task} for frames, task, _, _ in made])
    rows = [
        {"episode": at, "labelled_by_model": "teacher"}
        | {"model_success": labels["success"], "model_score": labels["score"]}
        for at, (*_, labels) in enumerate(made)
    ]
    write_table(root / "labels.csv", rows)
    return root


def test_they_are_read_apart_and_the_episodes_are_not_taken_for_demonstrations(taught, tmp_path):
    episodes = assume_demonstrations(read_episodes(taught, score_scale="0-100"))
    assert {(e.labels.success, e.labels.score) for e in episodes} == {(None, None)}
    assert episodes[2].labels.by_model == ModelLabels("teacher", False, 2.0)
    write_table(tmp_path / "again.csv", list(map(label_row, episodes)))
    again = read_episodes(taught, tmp_path / "again.csv")
    assert [e.labels.by_model for e in again] == [e.labels.by_model for e in episodes]


def test_a_users_own_column_of_that_name_is_not_read_and_a_bad_score_is_refused(taught, tmp_path):
    (table := tmp_path / "mine.csv").write_text("episode,policy,model_score\n0,act,0.3\n")
    assert read_episodes(taught, table)[0].labels.by_model is None
    table.write_text("episode,labelled_by_model,model_score\n0,teacher,0.3\n")
    with pytest.raises(UserError, match=r'row 2: model_score is "0\.3"'):
        read_episodes(taught, table)


def test_an_audit_counts_none_of_them(taught):
    with pytest.raises(UserError, match="no curve, verdict or success label"):
        audit(taught, judge="none")


@pytest.mark.parametrize(
    ("person", "learned"),
    [
        ({}, (False, 2, "dropped", "It fell.")),
        ({"success": False, "score": 4, "cause": "stalled"}, (False, 4, "stalled", "It fell.")),
        ({"success": True}, (True, None, None, None)),
        ({"done_frame": 3}, (None, None, None, None)),
        ({"progress": [0] * 10 + [1]}, (None, None, None, None)),
    ],
)
def test_a_persons_label_wins_and_a_wrong_outcome_discards_the_rest(person, learned):
    labels = with_model_labels(make_episode(by_model=FAILED, **person)).labels
    assert (labels.success, labels.score, labels.cause, labels.reasoning) == learned


def test_they_reach_only_the_training_split_of_a_trainer_that_asks(taught):
    settings = RunSettings(data=[str(taught)])
    with pytest.raises(UserError, match="only a model's word"):
        prepare_data(settings, is_graded)
    split = prepare_data(settings, is_graded, learn_from_model=True).split
    assert all(map(is_graded, split.train))
    assert (len(split.test), any(map(is_graded, split.validation + split.test))) == (2, False)


@pytest.mark.parametrize(
    ("trainer", "options"), [(autoeval_s, {"frames_per_example": None}), (prm, {})]
)
def test_a_run_is_chosen_by_them_and_no_scorecard_counts_them(
    taught, flags, tmp_path, in_a_hurry, trainer, options
):
    trainer.main(flags(tmp_path, data=taught, scored_frames=2, validation_share=0.4, **options))
    card = read_card(tmp_path)
    assert (card.training.model_labelled, card.training.validation_error < 100) == (8, True)
    assert (card.calibration.successes, card.calibration.real_failures) == (0, 0)
    for folder in (tmp_path, tmp_path / "checkpoint-2"):
        scorecard = json.loads((folder / "scorecard.json").read_text())
        assert {finding["level"] for finding in scorecard["verdict"].values()} == {"untested"}
        assert "ok" not in (scorecard["progress"]["status"], scorecard["eval_actions"]["status"])
    assert "8 of its training episodes were model-labelled" in (tmp_path / "README.md").read_text()
