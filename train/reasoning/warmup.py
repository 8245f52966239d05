"""The supervised warm-up. An untuned model seldom keeps to the format, so all its rewards tie."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import torch
from torch import Tensor, nn

from densejudge.data_prep.episodes.causes import NO_CAUSE
from densejudge.data_prep.episodes.episode import Episode
from densejudge.errors import UserError
from densejudge.models.checkpoint import JudgeCard
from densejudge.models.grader.verdict import FIELDS, UNLABELLED, field_value
from densejudge.models.reasoner.judge import Reasoner
from densejudge.models.reasoner.model import ReasonerModel
from densejudge.train.grading.examples import GraderExample, GraderExamples, Targets
from densejudge.train.grading.losses import written
from densejudge.train.reasoning.templates import ReasoningTemplates, every_sentence
from densejudge.train.runs.data import stable_subset

log = logging.getLogger(__name__)

_CHECKED_EXAMPLES = 8


def warmup_episodes(episodes: Sequence[Episode], count: int | None) -> list[Episode]:
    """All that have written reasoning, and others up to `count`. With no count, every episode."""
    if count is None:
        return list(episodes)
    others = [episode for episode in episodes if not episode.labels.reasoning]
    added = set(stable_subset(others, max(0, count - len(episodes) + len(others))))
    return [episode for episode in episodes if episode.labels.reasoning or episode in added]


class WarmupObjective:
    """The cross-entropy of the whole answer, but for the placeholder of an absent label."""

    weights = {"answer": 1.0}

    def __init__(self, judge: Reasoner, episodes: Sequence[Episode]) -> None:
        self.model, self.episodes = judge.model, {episode.id: episode for episode in episodes}
        self.templates = ReasoningTemplates(
            [a for e in episodes if (a := judge.summariser.angles(e)) is not None]
        )
        given = sum(bool(episode.labels.reasoning) for episode in episodes)
        training = judge.card.training
        training.reasoning_written += given
        training.reasoning_generated += len(episodes) - given
        log.info(
            f"Warm-up reasoning: {given} episodes have it in the label table. For "
            f"{len(episodes) - given} more, and for negatives, it is generated from labels and "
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
        (summary, _, targets), format = example.cases[case], self.model.format
        observed = example.observations[case]
        if observed.cause not in format.cause_choices:
            observed = replace(observed, cause=None)
        labels = self.episodes[example.episode].labels
        given = labels.reasoning if example.is_as_labelled(case) else None
        reasoning = given or self.templates.compose(observed, summary.angles)
        parts = _parts(self.model, reasoning, targets, observed.cause)
        taught = [part != field_value(UNLABELLED) for part in parts]
        if not given and format.causes and observed.cause is None:
            taught[0] = False  # or the judge would learn to leave out the fault at random
        return parts, taught


def require_short_answers(model: ReasonerModel, episodes: Sequence[Episode]) -> None:
    """An answer that is too long would teach the judge to write broken ones."""
    cause = max(model.format.cause_choices, key=len, default=None)

    def length(reasoning: str) -> int:
        return sum(
            map(len, model.tokenize_answer(_parts(model, reasoning, Targets(1, 10, 1), cause)))
        )

    limit = model.max_new_tokens
    lengths = {e: length(e.labels.reasoning) for e in episodes if e.labels.reasoning}
    if too_long := [episode for episode, tokens in lengths.items() if tokens > limit]:
        longest = max(too_long, key=lengths.__getitem__)
        raise UserError(
            f"{longest.origin.path}: the reasoning of episode {longest.id} makes an answer of "
            f"{lengths[longest]} tokens, and max_completion_length is {limit}. {len(too_long)} "
            f"episode(s) are over it. Shorten them, or give --max_completion_length "
            f"{lengths[longest]}."
        )


def warn_of_long_compositions(objective: WarmupObjective, examples: GraderExamples) -> None:
    drawn = map(examples.without_tiles(frames=False).shuffled_example, range(_CHECKED_EXAMPLES))
    model = objective.model
    longest = max(sum(map(len, model.tokenize_answer(objective.answer(e, 0)[0]))) for e in drawn)
    if longest > model.max_new_tokens:
        log.warning(
            f"Some generated answers have {longest} tokens, and max_completion_length is "
            f"{model.max_new_tokens}, so the judge's answers will be cut off. Raise it."
        )


def cut_vocabulary(judge: Reasoner, episodes: Sequence[Episode], parent: JudgeCard | None) -> None:
    """Cut the output layer to the parent's tokens, and those that these episodes can teach."""
    model = judge.model
    # Each sentence twice, since a word has other tokens beside a tag than after a space.
    reasonings = [f"{text} {text}" for text in every_sentence(model.format.causes)]
    reasonings += [episode.labels.reasoning for episode in episodes if episode.labels.reasoning]
    answers = [_parts(model, reasoning, Targets(), None) for reasoning in reasonings]
    for score, cause in product(range(1, 11), (*model.format.causes, NO_CAUSE)):
        answers.append(_parts(model, "", Targets(score % 2, score, score % 2), cause))
    ids = {id for parts in answers for part in model.tokenize_answer(parts) for id in part}
    judge.card.training.vocabulary = sorted(ids.union(parent.training.vocabulary if parent else ()))
    model.backbone.cut_output_layer(judge.card.training.vocabulary)


def _parts(model: ReasonerModel, reasoning: str, targets: Targets, cause: str | None) -> list[str]:
    values = dict(zip(FIELDS, written(targets), strict=True))
    return model.format.parts(reasoning, values | {"cause": cause or UNLABELLED})
