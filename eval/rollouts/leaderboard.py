"""Rank the policies, over all tasks and on each, and test which differences are significant."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from math import inf
from typing import get_args

from densejudge.errors import UserError
from densejudge.eval.figures.opd import MILESTONES
from densejudge.eval.rollouts.correction import (
    MIN_RANDOM_LABELS,
    CorrectedRate,
    Outcome,
    corrected_difference,
    looks_random,
)
from densejudge.eval.rollouts.embodied_clue import adaptation
from densejudge.eval.rollouts.means import Difference, Mean, Sample, mean, proportion
from densejudge.eval.rollouts.rollout import Rollout
from densejudge.eval.rollouts.rollout_metrics import RolloutMetrics
from densejudge.eval.rollouts.settings import AuditSettings, RankingFigure

VERDICTS = ("success", "judged_success", "labelled_success", "grader_success")
# Every figure, in the order of the tables' columns, with its range.
FIGURES = {
    **dict.fromkeys([*VERDICTS, "MP", *MILESTONES, "PPL", "CRA", "STR"], (0, 1)),
    **dict.fromkeys(["DRR", "FNS", "SQS"], (0, 1)),
    "seconds_to_success": (0, inf),
    "points_to_success": (1, inf),
    **dict.fromkeys(["score", "labelled_score"], (1, 10)),
    "p_teleop": (0, 1),
    **dict.fromkeys(["steps", "seconds"], (0, inf)),
    "reward": (-inf, inf),
    "capability": (0, 100),
}
_RANKED_BY = get_args(RankingFigure)
_COMPARED = (*_RANKED_BY, "CRA", "STR", "seconds_to_success")
_SIMILAR_MIX = 0.1  # the largest share of episodes by which two policies' tasks may differ


@dataclass(frozen=True)
class PolicyRow:
    policy: str
    rank: int | None  # None if the policy has no value for the ranking figure
    is_tied: bool
    episodes: int
    left_out: int
    means: dict[str, Mean]
    random_labels: int  # that its success rate is corrected by


@dataclass(frozen=True)
class Ranking:
    task: str | None  # None: all tasks
    rows: list[PolicyRow]  # the best first
    differences: dict[str, dict[tuple[str, str], Difference]]  # by figure; the better ranked first

    def within_noise_of(self, policy: str, figure: str) -> list[str]:
        close = [pair for pair, gap in self.differences.get(figure, {}).items() if gap.within_noise]
        return [other for pair in close if policy in pair for other in pair if other != policy]


@dataclass(frozen=True)
class Leaderboard:
    ranked_by: str
    rankings: list[Ranking]  # over all tasks, then for each
    notes: list[str]


def leaderboard(
    episodes: Sequence[RolloutMetrics], left_out: Sequence[Rollout], settings: AuditSettings
) -> Leaderboard:
    known = [name for name in _RANKED_BY if any(name in episode.figures for episode in episodes)]
    if not known:
        raise UserError(
            f"{episodes[0].rollout.dataset}: there is no curve, verdict or success label to rank "
            "by. Give --judge CHECKPOINT."
        )
    if settings.rank_by not in (None, *known):
        raise UserError(
            f"--rank_by is {settings.rank_by}, which no episode has. Choose {' or '.join(known)}."
        )
    ranked_by = settings.rank_by or known[0]
    tasks = sorted({episode.rollout.task for episode in episodes})
    correct = looks_random(_outcomes(episodes))
    rankings = [
        _ranking(
            task,
            [episode for episode in episodes if task in (None, episode.rollout.task)],
            Counter(rollout.policy for rollout in left_out if task in (None, rollout.task)),
            ranked_by,
            settings.native_weight,
            correct,
        )
        for task in (None, *tasks)
    ]
    return Leaderboard(ranked_by, rankings, _correction_notes(episodes, rankings[0], correct))


def task_mix_notes(episodes: Sequence[RolloutMetrics]) -> list[str]:
    """Warnings if the means pool several languages, or two policies ran different task mixes."""
    languages = sorted({e.rollout.labels.language for e in episodes if e.rollout.labels.language})
    notes = [f"The leaderboard pools the runs in {', '.join(languages)}."] if languages[1:] else []
    mixes = {
        policy: Counter((e.rollout.task, e.rollout.labels.language) for e in own)
        for policy, own in _by_policy(episodes).items()
    }
    for (one, ours), (other, theirs) in combinations(mixes.items(), 2):
        common = sum(min(ours[key] / ours.total(), theirs[key] / theirs.total()) for key in ours)
        if common < 1 - _SIMILAR_MIX:
            return [
                *notes,
                f"{one} and {other} did not try the same mix of tasks and languages, so their "
                "overall means are not like for like. Compare them by task.",
            ]
    return notes


def _ranking(
    task: str | None,
    episodes: Sequence[RolloutMetrics],
    left_out: Counter[str],
    ranked_by: str,
    native_weight: float,
    correct: bool,
) -> Ranking:
    by_policy = _by_policy(episodes)
    means = {
        policy: _means(by_policy.get(policy, []), native_weight)
        for policy in {*by_policy, *left_out}
    }
    corrected = {
        policy: rate
        for policy, own in by_policy.items()
        if correct and (rate := CorrectedRate.of(_outcomes(own)))
    }
    for policy, rate in corrected.items():
        means[policy]["success"] = rate.mean()

    def sort_key(policy: str, name: str) -> float:
        return -round(means[policy][name].value, 9) if name in means[policy] else inf

    # Policies that tie share a rank. MP only decides which of them is listed first.
    order = sorted(means, key=lambda p: (sort_key(p, ranked_by), sort_key(p, "MP"), p))
    keys = [sort_key(policy, ranked_by) for policy in order]
    rows = [
        PolicyRow(
            policy,
            rank=None if key == inf else 1 + keys.index(key),
            is_tied=key != inf and keys.count(key) > 1,
            episodes=len(by_policy.get(policy, [])),
            left_out=left_out[policy],
            means=means[policy],
            random_labels=corrected[policy].labels if policy in corrected else 0,
        )
        for policy, key in zip(order, keys, strict=True)
    ]
    differences = {}
    for name in _COMPARED if task is None else [ranked_by]:
        samples: dict[str, CorrectedRate | Sample] = {
            p: corrected[p] if name == "success" and p in corrected else _sample(by_policy[p], name)
            for p in order
            if name in means[p]
        }
        if pairs := list(combinations(samples, 2)):
            differences[name] = {
                (a, b): corrected_difference(samples[a], samples[b]) for a, b in pairs
            }
    return Ranking(task, rows, differences)


def _means(episodes: Sequence[RolloutMetrics], native_weight: float) -> dict[str, Mean]:
    means = {
        name: proportion(sample)
        if name in (*VERDICTS, *MILESTONES)
        else mean(sample, *_range(name, sample))
        for name in FIGURES
        if (sample := _sample(episodes, name))
    }
    for language in ("en", "zh", "zh_routed"):
        if sample := _sample(
            [e for e in episodes if e.rollout.labels.language == language], "success"
        ):
            means[f"success_{language}"] = proportion(sample)
    chinese = adaptation(episodes, native_weight)
    return means | ({"adaptation": chinese} if chinese else {})


def _range(name: str, sample: Sample) -> tuple[float, float]:
    is_scaled = name == "reward" and all(0 <= value <= 1 for _, value in sample)
    return (0, 1) if is_scaled else FIGURES[name]


def _outcomes(episodes: Sequence[RolloutMetrics]) -> list[Outcome]:
    """A label is taken as a random one unless its table says otherwise."""
    return [
        Outcome(
            e.rollout.scene or e,
            e.verdict("judged_success"),
            (labels := e.rollout.labels).success,
            labels.success is not None and labels.label_order in (None, "random"),
        )
        for e in episodes
    ]


def _correction_notes(
    episodes: Sequence[RolloutMetrics], overall: Ranking, is_random: bool
) -> list[str]:
    outcomes = _outcomes(episodes)
    if all(o.label is None for o in outcomes):
        return []
    if not is_random:
        return [
            "Success rates are not corrected for the judge's errors: it passes so different a "
            "share of the labelled episodes that those cannot be a random sample."
        ]
    notes = []
    if labels := sum(row.random_labels for row in overall.rows):
        notes.append(
            f"Success rates are corrected for the judge's errors by {labels} labels, which are "
            "taken to be a random sample. Their intervals cover those errors."
        )
    in_doubt = {
        e.rollout.policy
        for e, outcome in zip(episodes, outcomes, strict=True)
        if outcome.label is None and outcome.verdict is not None
    }
    if plain := [r.policy for r in overall.rows if not r.random_labels and r.policy in in_doubt]:
        notes.append(
            f"The success rate of {', '.join(plain)} is not corrected for the judge's errors. That "
            f"takes {MIN_RANDOM_LABELS} random labels for each policy."
        )
    return notes


def _sample(episodes: Sequence[RolloutMetrics], name: str) -> Sample:
    """Each episode's scene and its value of one figure. One with no seed is a scene of its own."""
    return [(e.rollout.scene or e, e.figures[name]) for e in episodes if name in e.figures]


def _by_policy(episodes: Sequence[RolloutMetrics]) -> dict[str, list[RolloutMetrics]]:
    by_policy = defaultdict(list)
    for episode in episodes:
        by_policy[episode.rollout.policy].append(episode)
    return dict(by_policy)
