"""The `roboreward_bench` section: the error of the final reward, from 1 to 5."""

import re
from collections.abc import Mapping, Sequence
from itertools import combinations
from math import nan

import numpy as np
from numpy.typing import NDArray

from densejudge.data_prep.episodes.episode import Episode, FloatArray
from densejudge.data_prep.episodes.splits import group_numbers
from densejudge.data_prep.readers.benchmarks.roboreward import PUBLISHED_TEST, REWARDS
from densejudge.data_prep.tables.scores import HIGHEST_SCORE, LOWEST_SCORE
from densejudge.eval.figures import metrics
from densejudge.eval.figures.bootstrap import Figure, Undefined, estimate, statistic_of
from densejudge.eval.scorecard.section import Section, completed_section, judge_in_batches, not_run
from densejudge.eval.scorecard.start_distance import start_distance
from densejudge.models.judge import Judge
from densejudge.models.verdict import Grade

PUBLISHED = {"RoboReward-8B's MAE": 0.665}  # arXiv 2601.00675
PUBLISHED_ROWS = 2831

_LOWEST, _HIGHEST = REWARDS[0], REWARDS[-1]


def mean_over_sources(errors: FloatArray, sources: NDArray[np.str_]) -> float:
    """The benchmark's average, in which a small source dataset counts as much as a large one."""
    return float(np.mean([errors[sources == name].mean() for name in np.unique(sources)]))


def as_reward(share: FloatArray) -> FloatArray:
    return _LOWEST + (_HIGHEST - _LOWEST) * share


def roboreward_bench_section(
    judge: Judge, episodes: Sequence[Episode], *, data: str, unread: Mapping[str, str] = {}
) -> Section:
    def judge_batch(batch: list[Episode]) -> list[tuple[float, float]]:
        distances = [start_distance(episode, [-1]).item() for episode in batch]
        return list(zip(map(_share_done, judge.grade_many(batch)), distances, strict=True))

    results, dropped = judge_in_batches(episodes, judge_batch, "RoboRewardBench")
    if not results:
        return not_run(next(iter(dropped.values()), "none of its episodes is new to the judge."))
    scored = [episode for episode, _ in results]
    shares, distances = np.transpose([both for _, both in results])
    truth = as_reward(np.array([episode.labels.final_progress for episode in scored], float))
    most_wrong = np.where(truth > (_LOWEST + _HIGHEST) / 2, _LOWEST, _HIGHEST)
    unrounded = np.where(np.isnan(shares), most_wrong, as_reward(shares))
    sources = np.array([episode.labels.dataset or "unknown" for episode in scored])
    groups = np.array(group_numbers(scored))

    def error(predicted: FloatArray, among: metrics.BoolArray) -> Figure:
        errors = abs(predicted - truth)[among]
        figure = estimate(
            statistic_of(mean_over_sources, errors, sources[among]), groups[among].tolist()
        )
        constants = (mean_over_sources(abs(r - truth)[among], sources[among]) for r in REWARDS)
        return figure | {"baselines": {"best_constant": min(constants)}}

    everything, rounded = np.ones(len(scored), bool), unrounded.round()
    without_revision = re.sub("@[^/]+", "", scored[0].origin.path)
    is_published = without_revision == PUBLISHED_TEST and len(scored) == PUBLISHED_ROWS
    notes = ["The judge's score, from 1 to 10, is moved linearly to 1 to 5 and rounded."]
    if not is_published:
        notes.append(f"This is not all of {PUBLISHED_TEST}, so its figures are not shown.")
    if broken := int(np.isnan(shares).sum()):
        notes.append(f"{broken} answers could not be read, and are scored as wrong as can be.")
    return completed_section(
        PUBLISHED_TEST if is_published else data,
        len(scored),
        {**unread, **dropped},
        notes,
        mae=error(rounded, everything),
        unrounded_mae=error(unrounded, everything),
        order=estimate(
            statistic_of(_order, truth, unrounded),
            groups.tolist(),
            {"start_distance": statistic_of(_order, truth, distances)},
        ),
        mae_by_source={str(name): error(rounded, sources == name) for name in np.unique(sources)},
        **({"published": PUBLISHED} if is_published else {}),
    )


def _share_done(grade: Grade) -> float:
    """From the score, or from the chance of success if the judge gives none."""
    if grade.score is not None:
        return (grade.score - LOWEST_SCORE) / (HIGHEST_SCORE - LOWEST_SCORE)
    return nan if grade.p_success is None else grade.p_success


def _order(truth: FloatArray, predicted: FloatArray) -> float:
    """The share of pairs with different rewards that are ordered rightly. A tie is a half."""
    right = pairs = 0.0
    for lower, higher in combinations(np.unique(truth), 2):
        at = np.isin(truth, (lower, higher))
        count = (truth == lower).sum() * (truth == higher).sum()
        right += count * metrics.auc(truth[at] == higher, predicted[at])
        pairs += count
    if not pairs:
        raise Undefined("all the rewards are the same")
    return right / pairs
