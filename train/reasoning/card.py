"""What a new reasoner records before it is trained, beyond what any grader does."""

import logging
from pathlib import Path

from densejudge.data_prep.episodes.causes import count_causes, describe_causes
from densejudge.errors import UserError
from densejudge.models.checkpoint import JudgeCard, read_card
from densejudge.models.reasoner.judge import Reasoner
from densejudge.models.reasoner.settings import ReasonerSettings
from densejudge.train.grading.card import grader_card
from densejudge.train.reasoning.recipe import ReasonerRecipe
from densejudge.train.runs.data import RunData

log = logging.getLogger(__name__)

_MAX_CAUSES = 40


def reasoner_card(settings: ReasonerRecipe, data: RunData, resume_from: Path | None) -> JudgeCard:
    if resume_from is not None:
        _require_trainable(read_card(resume_from), resume_from)
    if data.parent is not None:
        _require_trainable(data.parent, str(settings.init_from))
    card = grader_card(Reasoner, settings, data, resume_from)
    card.settings["motion_token"] = False  # a run that is older than this key was checked above
    training = card.training
    if settings.use_causes and "success" in training.taught:
        training.causes = _causes_to_teach(data)
    if data.parent is not None:
        parent = data.parent.training
        training.reasoning_written = parent.reasoning_written
        training.reasoning_generated = parent.reasoning_generated
        training.negatives_generated = parent.negatives_generated
        if settings.stages == "grpo":  # only a warm-up can teach a new field
            training.taught, training.causes = parent.taught, parent.causes
    if settings.stages != "grpo":
        training.negatives_generated |= settings.cut_rate + settings.wrong_task_rate > 0
    return card


def _require_trainable(stored: JudgeCard, folder: str | Path) -> None:
    settings = ReasonerSettings.checked(stored.settings)
    if settings.has_retired_parts:
        raise UserError(
            f"{folder}: this judge has {'a glance' if settings.glance else 'a motion token'}, "
            "which can be used and no longer trained. Train a new one, with neither --init_from "
            "nor --resume_from_checkpoint."
        )


def _causes_to_teach(data: RunData) -> list[str]:
    before = data.parent.training.causes if data.parent else []
    if described := describe_causes(data.split.train):
        log.info(described)
    causes = sorted({*before, *count_causes(data.split.train)})
    if len(causes) > _MAX_CAUSES:
        log.warning(
            f"The causes are not taught, since there are over {_MAX_CAUSES} classes. Give each "
            "kind of failure one name, and put the details in the reasoning column."
        )
        return before
    return causes
