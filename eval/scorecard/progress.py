"""The `progress` section: pairs of frames, MAE and success, on held-out episodes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from densejudge.data_prep.episodes.episode import Episode, FloatArray
from densejudge.data_prep.episodes.splits import group_numbers
from densejudge.data_prep.episodes.targets import is_supervised, progress_targets
from densejudge.eval.figures import metrics
from densejudge.eval.figures.bootstrap import (
    Figure,
    estimate,
    pooled_mean,
    statistic_of,
    widened_to_wilson,
)
from densejudge.eval.scorecard.hops import JudgedHops, hop_figures, judge_hops
from densejudge.eval.scorecard.negatives import Passes, judge_negatives, pass_figures
from densejudge.eval.scorecard.roboreward_bench import mean_over_sources
from densejudge.eval.scorecard.section import (
    Section,
    completed_section,
    judge_in_batches,
    not_run,
    recall_figure,
    unfamiliar_figure,
)
from densejudge.eval.scorecard.start_distance import start_distance
from densejudge.eval.scorecard.withheld import GradedEpisodes, by_threshold_alone
from densejudge.models.judge import Judge
from densejudge.models.verdict import Grade

_ALL = "all"
_REWARD_RANGE = 4  # RoboReward's rewards run from 1 to 5


@dataclass(frozen=True)
class _Judged:
    """One episode. The arrays are over its scored frames, or empty with no progress labels."""

    labels: FloatArray
    predicted: FloatArray
    clock: FloatArray  # t / T: a judge that sees no image
    start_distance: FloatArray
    final_start_distance: float
    grade: Grade | None
    passes: Passes
    hops: JudgedHops | None


def progress_section(
    judge: Judge,
    episodes: Sequence[Episode],
    *,
    data: str,
    frames_per_episode: int,
    unread: Mapping[str, str] = {},
) -> Section:
    """`unread` are the episodes that never reached the judge, with their causes."""
    unlabelled = {
        e.id: "it has no success or progress label" for e in episodes if not is_supervised(e)
    }
    results, dropped = judge_in_batches(
        [episode for episode in episodes if is_supervised(episode)],
        lambda batch: _judge(judge, batch, frames_per_episode),
        "Scoring episodes",
    )
    if not results:
        return not_run(
            next(iter(dropped.values()), None)
            or "no held-out episode has a label. Give episodes that the checkpoint has not seen, "
            "with a success column in labels.csv."
        )
    scored, judged = [e for e, _ in results], [j for _, j in results]
    groups = group_numbers(scored)
    pairs = _pair_figures(judged, groups)
    outcomes = [episode.labels.success for episode, j in results if j.grade]
    graded = GradedEpisodes(
        [j.grade for j in judged if j.grade],
        [group for j, group in zip(judged, groups, strict=True) if j.grade],
    )
    return completed_section(
        data,
        len(scored),
        {**unread, **unlabelled, **dropped},
        _notes(judge, scored, judged),
        adapted=judge.native != "progress",
        frames_per_episode=frames_per_episode,
        with_progress=sum(len(j.labels) > 1 for j in judged),
        labelled_by_time=_labelled_by_time(scored, judged),
        class_counts={"success": [outcomes.count(True), outcomes.count(False)]},
        pairs={gap: pairs[gap] for gap in metrics.GAPS},
        all_pairs=pairs[_ALL],
        regressions=pairs[metrics.REGRESSIONS],
        mae=_mae_figure(judged, groups),
        **_final_figures(scored, judged, groups),
        success=_success_figures(scored, judged, groups),
        **pass_figures([j.passes for j in judged], groups),
        **unfamiliar_figure([j.grade for j in judged], groups),
        **hop_figures([j.hops for j in judged], groups),
        graded=graded,
    )


def scored_frames(targets: FloatArray, count: int) -> NDArray[np.intp]:
    """Those of `count` evenly spaced frames that have a label."""
    even = np.unique(np.linspace(0, len(targets) - 1, count).round()).astype(np.intp)
    return even[np.isfinite(targets[even])]


def _judge(judge: Judge, episodes: Sequence[Episode], frames_per_episode: int) -> list[_Judged]:
    paired = [episode for episode in episodes if episode.labels.hops is not None]
    hops = dict(zip(paired, judge_hops(judge, paired, frames_per_episode), strict=True))
    videos = [episode for episode in episodes if episode not in hops]

    frames, labels = {}, {}
    for episode in videos:
        targets = progress_targets(episode, judge.card.training.progress_end)
        if targets is not None:
            frames[episode] = scored_frames(targets, frames_per_episode)
            labels[episode] = targets[frames[episode]]
    asked = [numbers.tolist() for numbers in frames.values()]
    curves = dict(zip(frames, judge.progress_many([*frames], asked) if asked else [], strict=True))

    with_outcome = [episode for episode in videos if episode.labels.success is not None]
    given = by_threshold_alone(judge.success_many(with_outcome))
    grades = {
        episode: grade
        for episode, grade in zip(with_outcome, given, strict=True)
        if grade.success is not None or grade.error
    }
    # A grader would have to summarise each made failure anew, which costs as much as an episode.
    can_probe = judge.native == "progress" and judge.sees_frames
    successes = [episode for episode in grades if episode.labels.success and can_probe]
    passes = dict(zip(successes, judge_negatives(judge, successes), strict=True))

    judged, none = [], np.empty(0)
    for episode in episodes:
        scored = frames.get(episode, none)
        *distances, final_distance = start_distance(episode, [*scored, -1])
        judged.append(
            _Judged(
                labels.get(episode, none),
                curves.get(episode, none),
                scored / max(len(episode) - 1, 1),
                np.array(distances),
                final_distance,
                grades.get(episode),
                passes.get(episode, {}),
                hops.get(episode),
            )
        )
    return judged


def _pair_figures(judged: Sequence[_Judged], groups: Sequence[int]) -> dict[str, Figure]:
    """The first frame is in no pair: it is the start image, which any judge can recognise."""

    def tally(episode: _Judged, method: str) -> dict[str, tuple[int, int]]:
        later = episode.clock > 0
        pairs = metrics.ordered_pairs(episode.labels[later], getattr(episode, method)[later])
        right, count = np.sum([pairs[gap] for gap in metrics.GAPS], axis=0).tolist()
        return pairs | {_ALL: (right, count)}

    methods = ("predicted", "clock", "start_distance")
    tallies = {method: [tally(j, method) for j in judged] for method in methods}
    figures = {}
    for kind in tallies["predicted"][0]:
        counts = [pairs[kind][1] for pairs in tallies["predicted"]]
        accuracies = {
            method: pooled_mean(
                [p[kind][0] for p in tallied], counts, "the labels have no such pairs"
            )
            for method, tallied in tallies.items()
        }
        figures[kind] = estimate(accuracies.pop("predicted"), groups, accuracies, n=sum(counts))
    return figures


def _mae_figure(judged: Sequence[_Judged], groups: Sequence[int]) -> Figure:
    counts = [len(j.labels) for j in judged]
    judge, clock = (
        pooled_mean(errors, counts, "no episode has progress labels")
        for errors in (
            [_errors(j).sum() for j in judged],
            [np.abs(j.clock - j.labels).sum() for j in judged],
        )
    )
    return estimate(judge, groups, {"clock": clock}, n=sum(counts))


def _final_figures(
    episodes: Sequence[Episode], judged: Sequence[_Judged], groups: Sequence[int]
) -> dict[str, Figure]:
    """The error at the last frame alone, where a dataset labels that with a reward."""
    rated = [at for at, e in enumerate(episodes) if e.labels.final_progress is not None]
    if not (rated := [at for at in rated if len(judged[at].labels)]):
        return {}
    labels = np.array([judged[at].labels[-1] for at in rated])
    errors = np.array([_errors(judged[at])[-1] for at in rated])
    errors_of_constant = np.abs(labels - np.median(labels))
    datasets = np.array([episodes[at].labels.dataset or "" for at in rated])
    among = [groups[at] for at in rated]
    return {
        "final_mae": estimate(
            statistic_of(np.mean, errors),
            among,
            {"constant": statistic_of(np.mean, errors_of_constant)},
        ),
        "reward_mae": estimate(
            statistic_of(mean_over_sources, _REWARD_RANGE * errors, datasets),
            among,
            {
                "constant": statistic_of(
                    mean_over_sources, _REWARD_RANGE * errors_of_constant, datasets
                )
            },
        ),
    }


def _errors(judged: _Judged) -> FloatArray:
    """A reasoner's broken answer is NaN, and is as wrong as can be."""
    worst = np.maximum(judged.labels, 1 - judged.labels)
    return np.where(np.isnan(judged.predicted), worst, np.abs(judged.predicted - judged.labels))


def _success_figures(
    episodes: Sequence[Episode], judged: Sequence[_Judged], groups: Sequence[int]
) -> dict[str, Figure]:
    graded = [(e, j.grade, g) for e, j, g in zip(episodes, judged, groups, strict=True) if j.grade]
    truth = np.array([episode.labels.success for episode, _, _ in graded], bool)
    length = np.array([len(episode) for episode, _, _ in graded], float)
    distance = np.array([j.final_start_distance for j in judged if j.grade])
    verdict = np.array([grade.success for _, grade, _ in graded], bool)
    p_success = np.array([grade.p_success for _, grade, _ in graded], float)
    broken = np.isnan(p_success)
    verdict[broken] = p_success[broken] = ~truth[broken]
    groups = [group for _, _, group in graded]
    accuracy = estimate(
        statistic_of(metrics.accuracy, truth, verdict),
        groups,
        {
            "length_only": statistic_of(metrics.best_threshold_accuracy, truth, length),
            "start_distance": statistic_of(metrics.best_threshold_accuracy, truth, distance),
            "majority": statistic_of(metrics.majority_accuracy, truth),
        },
    )
    return {
        "accuracy": widened_to_wilson(accuracy),
        "recall": recall_figure(truth, verdict, groups),
        "auc": estimate(
            statistic_of(metrics.auc, truth, p_success),
            groups,
            {
                "length_only": statistic_of(metrics.best_auc, truth, length),
                "start_distance": statistic_of(metrics.best_auc, truth, distance),
            },
        ),
    }


def _notes(judge: Judge, episodes: Sequence[Episode], judged: Sequence[_Judged]) -> list[str]:
    notes = []
    if timed := _labelled_by_time(episodes, judged):
        notes.append(
            f"The progress labels of {timed} episodes come from time, so a clock is nearly perfect "
            "on them by construction."
        )
    if rated := sum(episode.labels.final_progress is not None for episode in episodes):
        notes.append(
            f"{rated} episodes have a reward r of 1 to 5, which densejudge takes as progress "
            "(r - 1) / 4 at the last frame. For RoboRewardBench's own figure, on whole rewards, "
            "give --sections roboreward_bench."
        )
    if paired := sum(j.hops is not None for j in judged):
        notes.append(f"{paired} episodes are pair records, and count for the hops and SRCC only.")
    if without := sum(not len(j.labels) and j.hops is None for j in judged):
        notes.append(f"{without} episodes have no progress labels, and count for success only.")
    if assumed := sum(episode.labels.success_assumed for episode in episodes):
        notes.append(f"{assumed} episodes have no outcome label, and are taken as successes.")
    if broken := sum(
        int(np.isnan(j.predicted).sum()) + bool(j.grade and j.grade.error) for j in judged
    ):
        notes.append(f"{broken} answers could not be read, and count as wrong.")
    return notes + [f"Success is {note}." for note in judge.calibration_notes()]


def _labelled_by_time(episodes: Sequence[Episode], judged: Sequence[_Judged]) -> int:
    pairs = zip(episodes, judged, strict=True)
    return sum(episode.labels.progress is None and len(j.labels) > 1 for episode, j in pairs)
