"""What a new grader records about its data before it is trained."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from densejudge.data_prep.episodes.episode import Episode
from densejudge.data_prep.episodes.kinematics import require_finite_joints
from densejudge.errors import UserError
from densejudge.models.checkpoint import JudgeCard
from densejudge.models.grader.domain import Domain, measure_domain
from densejudge.models.grader.judge import WholeEpisodeJudge
from densejudge.models.grader.verdict import FIELDS
from densejudge.train.runs.card import new_card
from densejudge.train.runs.data import RunData

log = logging.getLogger(__name__)


def grader_card(
    judge_class: type[WholeEpisodeJudge[Any]],
    settings: Any,
    data: RunData,
    resume_from: Path | None,
) -> JudgeCard:
    split, parent = data.split, data.parent
    for episode in (*split.train, *split.validation, *split.test):
        require_finite_joints(episode)
    card = new_card(judge_class, settings, data, resume_from)
    known = None if parent is None else Domain.model_validate(parent.domain)
    card.domain = measure_domain(split.train, settings, known).model_dump()
    before = parent.training.taught if parent else []
    card.training.taught = taught_fields(split.train, before, cuts=settings.cut_rate > 0)
    return card


def taught_fields(episodes: Sequence[Episode], before: Sequence[str], cuts: bool) -> list[str]:
    """The parts of a verdict that these labels, or a parent checkpoint's, can teach."""
    values = {name: {getattr(e.labels, name) for e in episodes} - {None} for name in FIELDS}
    # Successes alone will do, if they are also shown cut short.
    enough = {
        name: len(seen) > 1 or (name == "success" and cuts and True in seen)
        for name, seen in values.items()
    }
    if not any(enough.values()) and not before:
        raise UserError(
            f"{episodes[0].origin.path}: the training episodes all have the same labels, so there "
            "is nothing to learn. Give labels.csv a score, success or source column that varies."
        )
    if untaught := [name for name in FIELDS if not enough[name] and name not in before]:
        log.info(f"The labels do not vary in {' or '.join(untaught)}, so the judge will give none.")
    return [name for name in FIELDS if name not in untaught]
