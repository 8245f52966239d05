"""The `eval_actions` section: score, success and source, by that benchmark's protocol."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from densejudge.data_prep.episodes.causes import cause_of
from densejudge.data_prep.episodes.episode import Episode, FloatArray
from densejudge.data_prep.episodes.kinematics import (
    JointSettings,
    first_nan_row,
    require_finite_joints,
)
from densejudge.data_prep.episodes.splits import group_numbers
from densejudge.data_prep.episodes.targets import is_graded, without_assumptions
from densejudge.data_prep.scores.raters import leave_one_rater_out
from densejudge.data_prep.tables.scores import HIGHEST_SCORE, LOWEST_SCORE
from densejudge.eval.figures import metrics
from densejudge.eval.figures.bootstrap import (
    Figure,
    Items,
    Undefined,
    estimate,
    statistic_of,
    widened_to_wilson,
)
from densejudge.eval.scorecard.baselines import TARGETS, Baselines, fit_baselines, labels_of
from densejudge.eval.scorecard.reasoning import reasoning_figures
from densejudge.eval.scorecard.section import (
    Section,
    completed_section,
    judge_in_batches,
    not_run,
    recall_figure,
    unfamiliar_figure,
)
from densejudge.eval.scorecard.withheld import GradedEpisodes, by_threshold_alone
from densejudge.models.judge import Judge
from densejudge.models.notes import notes_by_kind
from densejudge.models.verdict import Grade

Metric = Callable[[Any, Any], float]
_MAX_BREAKDOWN_ROWS = 50  # a public set has thousands of tasks, with an episode or two each


@dataclass(frozen=True)
class _Results:
    """By target, an array over the scored episodes, with NaN where there is no value."""

    groups: Items
    labels: dict[str, FloatArray]
    values: dict[str, FloatArray]  # the score, or a probability
    verdicts: dict[str, FloatArray]
    broken: metrics.BoolArray  # there was an answer, but it could not be read
    baselines: Baselines

    def figure(self, target: str, metric: Metric, among: metrics.BoolArray) -> Figure:
        at = among & np.isfinite(self.labels[target])
        decides = metric in (metrics.accuracy, metrics.f1)
        truth = self.labels[target][at] if target == "score" else self.labels[target][at] > 0.5
        given = (self.verdicts if decides else self.values)[target][at]
        given = np.where(self.broken[at], most_wrong(target, self.labels[target][at]), given)

        def of_judge(items: Items) -> float:
            if metric is metrics.srcc and len(given) and self.broken[at].all():
                raise Undefined("no answer could be read")
            if np.isnan(given).any():
                raise Undefined(f"this judge gives no {target}")
            return metric(truth[items], given[items] > 0.5 if decides else given[items])

        def of_baseline(models: FloatArray, _: Items) -> float:
            values = []
            for guess in models[:, at]:
                with suppress(Undefined):
                    values.append(metric(truth, guess >= 0.5 if decides else guess))
            if not values:
                raise Undefined
            return min(values) if metric is metrics.relative_l2 else max(values)

        blind = {n: partial(of_baseline, m) for n, m in self.baselines.predictions[target].items()}
        figure = estimate(of_judge, self.groups[at].tolist(), blind)
        return widened_to_wilson(figure) if metric is metrics.accuracy else figure

    def recall(self) -> Figure:
        """A broken answer fails its episode. A judge that gives no success has no recall."""
        verdicts = np.where(self.broken, 0, self.verdicts["success"])
        counted = (self.labels["success"] == 1) & np.isfinite(verdicts)
        return recall_figure(counted, verdicts == 1, self.groups.tolist())

    def headlines(self, among: metrics.BoolArray) -> dict[str, Figure]:
        return {
            "srcc": self.figure("score", metrics.srcc, among),
            "success_accuracy": self.figure("success", metrics.accuracy, among),
            "source_accuracy": self.figure("source", metrics.accuracy, among),
        }


def most_wrong(target: str, labels: FloatArray) -> FloatArray:
    """What a broken answer is scored as."""
    if target != "score":
        return 1 - labels
    return np.where(labels > (LOWEST_SCORE + HIGHEST_SCORE) / 2, LOWEST_SCORE, HIGHEST_SCORE)


def eval_actions_section(
    judge: Judge,
    episodes: Sequence[Episode],
    *,
    data: str,
    trained_on: Sequence[Episode] = (),
    unread: Mapping[str, str] = {},
) -> Section:
    """`trained_on` are the judge's training episodes, on which the baselines are fitted too."""
    known = {episode: without_assumptions(episode) for episode in episodes}

    def grade(batch: list[Episode]) -> list[Grade]:
        for episode in batch:  # the kinematics baseline reads them, even if the judge does not
            require_finite_joints(episode)
        return by_threshold_alone(judge.grade_many(batch))

    unlabelled = {
        e.id: "it has no score, success or source" for e in episodes if not is_graded(known[e])
    }
    graded, dropped = judge_in_batches(
        [e for e in episodes if is_graded(known[e])], grade, "Grading episodes"
    )
    if not graded:
        return not_run(
            next(iter(dropped.values()), None)
            or "no held-out episode has a score, success or source. Give some as --eval_actions."
        )
    given, grades = [episode for episode, _ in graded], [grade for _, grade in graded]
    scored = [known[episode] for episode in given]
    usable = [e for e in trained_on if first_nan_row(e) is None]
    results = _Results(
        groups=np.array(group_numbers(scored)),
        labels={target: labels_of(scored, target) for target in TARGETS},
        values={
            "score": np.array([grade.score for grade in grades], float),
            "success": np.array([grade.p_success for grade in grades], float),
            "source": np.array([grade.p_teleop for grade in grades], float),
        },
        verdicts={
            "success": np.array([grade.success for grade in grades], float),
            "source": np.array([g.source and g.source == "teleop" for g in grades], float),
        },
        broken=np.array([grade.error is not None for grade in grades]),
        baselines=fit_baselines(given, usable, JointSettings.taken_from(judge.card.settings)),
    )

    everything = np.ones(len(scored), bool)
    binary: dict[str, Metric] = {"accuracy": metrics.accuracy, "f1": metrics.f1, "auc": metrics.auc}
    success, source = (
        {name: results.figure(target, metric, everything) for name, metric in binary.items()}
        for target in ("success", "source")
    )
    return completed_section(
        data,
        len(scored),
        {**unread, **unlabelled, **dropped},
        _notes(grades, results.baselines),
        adapted=judge.native != "grade",
        class_counts={
            target: [int((results.labels[target] == value).sum()) for value in (1, 0)]
            for target in ("success", "source")
        },
        srcc=results.figure("score", metrics.srcc, everything),
        rl2=results.figure("score", metrics.relative_l2, everything),
        success=success | {"recall": results.recall()},
        source=source,
        **reasoning_figures(judge, given, grades, results.groups.tolist()),
        **unfamiliar_figure(grades, results.groups.tolist()),
        raters={
            rater: estimate(statistic_of(metrics.srcc, scores, others), group_numbers(shared))
            for rater, (shared, scores, others) in leave_one_rater_out(scored).items()
        },
        by_task=_figures_by(results, [episode.task for episode in scored]),
        by_robot=_figures_by(results, [episode.labels.robot or "unknown" for episode in scored]),
        graded=GradedEpisodes(grades, results.groups.tolist()),
        predictions=list(map(_prediction, scored, grades)),
    )


def _figures_by(results: _Results, names: Sequence[str]) -> dict[str, dict[str, Figure]]:
    commonest = dict(Counter(names).most_common(_MAX_BREAKDOWN_ROWS))
    return {name: results.headlines(np.array(names) == name) for name in sorted(commonest)}


def _prediction(episode: Episode, grade: Grade) -> dict[str, Any]:
    labels = episode.labels
    return {
        "episode": episode.id,
        "task": episode.task,
        "robot": labels.robot,
        "policy": labels.policy,
        **{f"true_{target}": getattr(labels, target) for target in TARGETS},
        "true_cause": cause_of(episode),
        **{
            key: getattr(grade, key)
            for key in (
                *TARGETS,
                "p_success",
                "p_teleop",
                "familiar",
                "cause",
                "reasoning",
                "error",
                "withheld",
            )
        },
        "notes": "; ".join(grade.notes),
    }


def _notes(grades: Sequence[Grade], baselines: Baselines) -> list[str]:
    notes = [
        "This is the Eval-Actions protocol on the data named, not that benchmark's own figure.",
        f"The baselines are {baselines.how}. For success and source, length and start distance "
        "take their best cut on the scored episodes.",
    ]
    if broken := [grade.error for grade in grades if grade.error is not None]:
        notes.append(f"{len(broken)} answers are scored as wrong as can be. First, {broken[0]}.")
    if any(grade.reasoning is not None for grade in grades):
        notes.append(
            "Contradictions are found by the consistency reward's own checker, which knows only "
            "some English phrases. GRPO with that reward is trained to please it."
        )
    for marked in notes_by_kind(grade.notes for grade in grades).values():
        notes.append(f"{len(marked)} grades are marked {marked[0]}.")
    return notes
