"""The differences between two judges on the same episodes, with paired intervals."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from densejudge.data_prep.episodes.episode import Episode, FloatArray
from densejudge.data_prep.episodes.splits import group_numbers
from densejudge.data_prep.episodes.targets import progress_targets
from densejudge.data_prep.tables.wordings import Wordings, own_wordings
from densejudge.eval.figures import metrics
from densejudge.eval.figures.bootstrap import (
    Items,
    Statistic,
    Undefined,
    paired_difference,
    pooled_mean,
)
from densejudge.eval.scorecard.eval_actions import most_wrong
from densejudge.eval.scorecard.paraphrase import paired_paraphrase_figures
from densejudge.eval.scorecard.progress import scored_frames
from densejudge.eval.scorecard.reasoning import mean_reward
from densejudge.eval.scorecard.section import Section, completed_section, judge_in_batches, not_run
from densejudge.eval.scorecard.withheld import by_threshold_alone
from densejudge.models.judge import Judge
from densejudge.models.verdict import Grade


@dataclass(frozen=True)
class _Judged:
    """One episode, by one judge. The arrays are over its scored frames."""

    episode: Episode
    frames: NDArray[np.intp]
    labels: FloatArray
    progress: FloatArray
    grade: Grade


def paired_section(
    judge: Judge,
    other: Judge,
    episodes: Sequence[Episode],
    *,
    name: str,
    frames_per_episode: int,
    wordings: Wordings | None = None,
    with_wordings: bool = True,
) -> Section:
    """Each figure is `judge` less `other`, with both of their own values as its baselines."""
    # A grader takes a whole grade for each frame, so between two graders progress is left out.
    count = frames_per_episode if "progress" in (judge.native, other.native) else 0
    end = judge.card.training.progress_end

    def both(batch: list[Episode]) -> list[tuple[_Judged, _Judged]]:
        return list(zip(*(_judge(j, batch, count, end) for j in (judge, other)), strict=True))

    videos = [episode for episode in episodes if episode.labels.hops is None]
    results, dropped = judge_in_batches(videos, both, "Comparing")
    if not results:
        return not_run(next(iter(dropped.values()), "no episode is new to both. Give --data."))
    groups = group_numbers([episode for episode, _ in results])
    ours, theirs = (_statistics([pair[side] for _, pair in results]) for side in (0, 1))
    figures = {key: paired_difference(ours[key], theirs[key], groups) for key in ours}
    notes = ["A difference is real if its interval leaves out 0. Lower MAE and SCR are better."]
    if with_wordings and judge.sees_frames and other.sees_frames:
        scored = [episode for episode, _ in results]
        known = wordings or Wordings(own_wordings(scored))
        reworded, failed = paired_paraphrase_figures((judge, other), scored, known)
        figures |= reworded
        if failed:
            cause = next(iter(failed.values()))
            notes.append(f"SCR and sensitivity leave out {len(failed)} more episode(s): {cause}")
    return completed_section(
        f"this judge less {name}",
        len(results),
        dropped,
        notes,
        **{key: figure for key, figure in figures.items() if figure["value"] is not None},
    )


def _judge(judge: Judge, episodes: Sequence[Episode], count: int, end: float) -> list[_Judged]:
    frames, labels = [], []
    for episode in episodes:
        targets = progress_targets(episode, end)
        frames.append(np.empty(0, int) if targets is None else scored_frames(targets, count))
        labels.append(np.empty(0) if targets is None else targets[frames[-1]])
    asked = [numbers.tolist() for numbers in frames]
    curves = judge.progress_many(episodes, asked) if any(asked) else [np.empty(0)] * len(asked)
    grades = by_threshold_alone(judge.grade_many(episodes))
    return list(map(_Judged, episodes, frames, labels, curves, grades))


def _statistics(judged: Sequence[_Judged]) -> dict[str, Statistic]:
    """As on the scorecard, an answer that cannot be read is as wrong as can be."""
    pairs = [
        metrics.ordered_pairs(j.labels[j.frames > 0], j.progress[j.frames > 0]) for j in judged
    ]
    errors = [
        np.where(np.isnan(j.progress), np.maximum(j.labels, 1 - j.labels), j.progress - j.labels)
        for j in judged
    ]

    def of_grades(metric: Callable[..., float], label: str, field: str) -> Statistic:
        def as_number(value: object) -> object:
            return value == "teleop" if isinstance(value, str) else value

        truth = np.array([as_number(getattr(j.episode.labels, label)) for j in judged], float)
        given = np.array([as_number(getattr(j.grade, field)) for j in judged], float)
        broken = [j.grade.error is not None for j in judged]
        given = np.where(broken, most_wrong(label, truth), given)

        def statistic(items: Items) -> float:
            items = items[np.isfinite(truth[items])]
            if np.isnan(given[items]).any():
                raise Undefined(f"a judge gives no {field}")
            return metric(truth[items].astype(float if label == "score" else bool), given[items])

        return statistic

    return {
        **{
            f"{gap}_pairs": pooled_mean([p[gap][0] for p in pairs], [p[gap][1] for p in pairs], "")
            for gap in metrics.GAPS
        },
        "mae": pooled_mean([np.abs(e).sum() for e in errors], list(map(len, errors)), ""),
        "success_accuracy": of_grades(metrics.accuracy, "success", "success"),
        "success_auc": of_grades(metrics.auc, "success", "p_success"),
        "srcc": of_grades(metrics.srcc, "score", "score"),
        "source_accuracy": of_grades(metrics.accuracy, "source", "source"),
        "reward": mean_reward([j.episode for j in judged], [j.grade for j in judged]),
    }
