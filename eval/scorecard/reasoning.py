"""The figures of a judge that reasons: its answers' form, its causes, and its reasoning's use."""

from collections.abc import Sequence
from math import exp

import numpy as np

from densejudge.data_prep.episodes.causes import cause_of, count_causes
from densejudge.data_prep.episodes.episode import Episode
from densejudge.eval.figures.bootstrap import Figure, Statistic, estimate, pooled_mean, share
from densejudge.eval.scorecard.section import Section, judge_in_batches
from densejudge.models.judge import Judge
from densejudge.models.reasoner.answer import Answer
from densejudge.models.reasoner.consistency import agreement
from densejudge.models.reasoner.judge import Reasoner
from densejudge.models.verdict import Grade

_SCORE_SIGMA = 1.5
_OTHER_SCORE = 2  # points


def reasoning_figures(
    judge: Judge, episodes: Sequence[Episode], grades: Sequence[Grade], groups: Sequence[int]
) -> Section:
    if all(grade.reasoning is None for grade in grades):
        return {}
    read = [int(grade.error is None and grade.reasoning is not None) for grade in grades]
    answers = [Answer(str(g.reasoning), g.success, g.score, g.source, g.cause) for g in grades]
    contradicts = [agreement(answer) is False for answer in answers]
    figures: Section = {
        "parsed": estimate(pooled_mean(read, [1] * len(read), "nothing was graded"), groups),
        "contradictions": estimate(
            pooled_mean(contradicts, read, "no answer could be read"), groups, n=sum(read)
        ),
        "reward": estimate(mean_reward(episodes, grades), groups),
    }
    if judge.card.training.causes:
        figures["cause"] = _cause_accuracy(episodes, grades, groups)
    if isinstance(judge, Reasoner):
        figures["swapped_reasoning"] = _changes_when_swapped(judge, episodes, grades, groups)
    return figures


def mean_reward(episodes: Sequence[Episode], grades: Sequence[Grade]) -> Statistic:
    """The Eval-Actions paper's reward, over the episodes that have all three of its labels."""
    rewards, counted = np.zeros(len(episodes)), np.zeros(len(episodes), int)
    for at, (episode, grade) in enumerate(zip(episodes, grades, strict=True)):
        labels = episode.labels
        if labels.score is None or labels.success is None or labels.source is None:
            continue
        counted[at] = grade.error is not None or None not in (grade.score, grade.source)
        if grade.score is not None and counted[at]:
            near = exp(-((grade.score - labels.score) ** 2) / (2 * _SCORE_SIGMA**2))
            right = (grade.success == labels.success) + (grade.source == labels.source)
            rewards[at] = 0.8 * (0.4 * near + 0.3 * right) + 0.2
    return pooled_mean(rewards.tolist(), counted.tolist(), "it needs score, success and source")


def _cause_accuracy(
    episodes: Sequence[Episode], grades: Sequence[Grade], groups: Sequence[int]
) -> Figure:
    """Over the true failures. One that is graded as a success has the wrong cause."""
    truth = list(map(cause_of, episodes))
    counted = [int(cause is not None) for cause in truth]

    def accuracy(given: Sequence[str | None]) -> Statistic:
        right = [
            cause is not None and cause == named for cause, named in zip(truth, given, strict=True)
        ]
        return pooled_mean(right, counted, "no failure has a cause")

    commonest = next((cause for cause, _ in count_causes(episodes).most_common(1)), None)
    baselines = {"commonest": accuracy([commonest] * len(truth))}
    return estimate(accuracy([g.cause for g in grades]), groups, baselines, n=sum(counted))


def _changes_when_swapped(
    judge: Reasoner, episodes: Sequence[Episode], grades: Sequence[Grade], groups: Sequence[int]
) -> dict[str, Figure]:
    """Each episode is given the reasoning of another, drawn at random.

    A verdict that follows the reasoning changes as often as the two episodes' own verdicts differ.
    That is the baseline `follows_it`. One that ignores the reasoning never changes.
    """
    whole = {e: grade for e, grade in zip(episodes, grades, strict=True) if grade.error is None}
    order = sorted(whole, key=lambda episode: episode.fingerprint)  # hashes, so in a random order
    donors = {e: whole[other] for e, other in zip(order, order[1:] + order[:1], strict=True)}
    results, _ = judge_in_batches(
        [*whole] if len(whole) > 1 else [],
        lambda batch: judge.answers_after(batch, [str(donors[e].reasoning) for e in batch]),
        "Swapping reasoning",
    )
    swapped = {episode: answer for episode, answer in results if isinstance(answer, Answer)}

    def figure(field: str, least: float) -> Figure:
        def differs(one: object, other: object) -> float:
            a, b = getattr(one, field), getattr(other, field)
            return np.nan if a is None else float(abs(a - b) >= least)

        changed, followed = (
            np.array([differs(whole[e], others[e]) if e in swapped else np.nan for e in episodes])
            for others in (swapped, donors)
        )
        result = share(changed, groups)
        return result | {"baselines": {"follows_it": share(followed, groups)["value"]}}

    return {"success": figure("success", 1), "score": figure("score", _OTHER_SCORE)}
