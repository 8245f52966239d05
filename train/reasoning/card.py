"""What a new reasoner records before it is trained, beyond what any grader does."""

from pathlib import Path

from densejudge.models.checkpoint import JudgeCard
from densejudge.models.reasoner.judge import Reasoner
from densejudge.train.grading.card import grader_card
from densejudge.train.reasoning.recipe import ReasonerRecipe
from densejudge.train.runs.data import RunData


def reasoner_card(settings: ReasonerRecipe, data: RunData, resume_from: Path | None) -> JudgeCard:
    card = grader_card(Reasoner, settings, data, resume_from)
    training = card.training
    if data.parent is not None:
        parent = data.parent.training
        training.reasoning_written = parent.reasoning_written
        training.reasoning_generated = parent.reasoning_generated
        training.negatives_generated = parent.negatives_generated
        if settings.stages == "grpo":  # only a warm-up can teach a new field
            training.taught = parent.taught
    if settings.stages != "grpo":
        training.negatives_generated |= settings.cut_rate + settings.wrong_task_rate > 0
    return card
