"""The supervised warm-up. An untuned model seldom keeps to the format, so GRPO has no foothold."""

import logging
from collections.abc import Sequence
from math import isnan

import torch
from torch import Tensor, nn

from densejudge.data_prep.episodes.episode import Episode
from densejudge.errors import UserError
from densejudge.models.grader.verdict import FIELDS, UNLABELLED, field_value
from densejudge.models.reasoner.judge import Reasoner
from densejudge.train.grading.examples import GraderExample, Targets
from densejudge.train.grading.losses import written
from densejudge.train.reasoning.templates import ReasoningTemplates

log = logging.getLogger(__name__)


class WarmupObjective:
    """The cross-entropy of the whole answer, but for the placeholder of an absent label."""

    weights = {"answer": 1.0}

    def __init__(self, judge: Reasoner, episodes: Sequence[Episode]) -> None:
        self.model, self.episodes = judge.model, {episode.id: episode for episode in episodes}
        self.templates = ReasoningTemplates(
            [a for e in episodes if (a := judge.summariser.angles(e)) is not None]
        )

        given = [episode for episode in episodes if episode.labels.reasoning]
        for episode in given:
            self._require_short_answer(episode)
        training = judge.card.training
        training.reasoning_written += len(given)
        training.reasoning_generated += len(episodes) - len(given)
        log.info(
            f"Warm-up reasoning: {len(given)} episodes have it in the label table. For the other "
            f"{len(episodes) - len(given)}, and for negatives, it is generated from labels and "
            "kinematics."
        )

    def counts(self, examples: Sequence[GraderExample]) -> dict[str, int]:
        return {"answer": sum(len(example.cases) for example in examples)}

    def sums(self, model: nn.Module, examples: Sequence[GraderExample]) -> dict[str, Tensor]:
        answered, is_target = [], []
        for example in examples:
            for at, (summary, wording, _) in enumerate(example.cases):
                parts, taught = self.answer(example, at)
                answered.append((summary, wording, parts))
                is_target.append([*taught, True])  # and the answer's end
        return {"answer": -model(answered)[torch.tensor(is_target)].sum()}

    def answer(self, example: GraderExample, case: int) -> tuple[list[str], list[bool]]:
        """The parts of a case's answer, and whether each is to be learned."""
        summary, _, targets = example.cases[case]
        labels = self.episodes[example.episode].labels
        # The table's reasoning applies only to the uncut episode under its own instruction.
        as_labelled = case == 0 or (0, case) in example.reworded_pairs
        given = labels.reasoning if as_labelled else None
        collided = as_labelled and bool(labels.collision)
        parts = self._parts(
            given or self.templates.compose(targets, summary.angles, collided), targets
        )
        taught = [part != field_value(UNLABELLED) for part in parts]
        if not given and isnan(targets.success) and "success" in self.model.format.fields:
            taught[0] = False  # or the judge would learn to leave out the outcome at random
        return parts, taught

    def _parts(self, reasoning: str, targets: Targets) -> list[str]:
        return self.model.format.parts(reasoning, dict(zip(FIELDS, written(targets), strict=True)))

    def _require_short_answer(self, episode: Episode) -> None:
        """An answer that is too long would teach the judge to write broken ones."""
        parts = self._parts(str(episode.labels.reasoning), Targets(1, 10, 1))
        if (length := sum(map(len, self.model.tokenize_answer(parts)))) > self.model.max_new_tokens:
            raise UserError(
                f"{episode.origin.path}: the reasoning of episode {episode.id} makes an answer of "
                f"{length} tokens, and max_completion_length is {self.model.max_new_tokens}. "
                "Shorten the one, or raise the other."
            )
