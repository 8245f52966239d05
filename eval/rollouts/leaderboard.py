"""Rank the policies, over all tasks and on each, and test which differences are real."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from math import inf
from typing import get_args

from densejudge.errors import UserError
from densejudge.eval.rollouts.correction import MIN_RANDOM_LABELS, Outcome
from densejudge.eval.rollouts.means import Difference, Mean, with_doubt_of_many
from densejudge.eval.rollouts.policy_figures import PolicyFigures
from densejudge.eval.rollouts.rollout import Rollout
from densejudge.eval.rollouts.rollout_metrics import RolloutMetrics
from densejudge.eval.rollouts.settings import AuditSettings, RankingFigure
from densejudge.eval.rollouts.success_rates import Basis, checked_outcomes
from densejudge.eval.rollouts.task_mix import task_mix_notes, unlike_pairs
from densejudge.eval.rollouts.verdicts import VerdictSource

_RANKED_BY = get_args(RankingFigure)
_COMPARED = (*_RANKED_BY, "CRA", "STR", "seconds_to_success")

Pair = tuple[str, str]


@dataclass(frozen=True)
class PolicyRow:
    policy: str  # with its step, if the policy has several
    policy_without_step: str
    step: int | None
    rank: int | None  # None if the policy has no value for the ranking figure
    is_tied: bool
    episodes: int
    left_out: int
    not_judged: int  # of its episodes, those with neither a verdict nor a label
    assisted: int
    means: dict[str, Mean]
    success_from: Basis | None
    random_labels: int  # that its success rate is corrected by


@dataclass(frozen=True)
class Ranking:
    task: str | None  # None: all tasks
    rows: list[PolicyRow]  # the best first
    differences: dict[str, dict[Pair, Difference]]  # by figure; the better ranked first

    def within_noise_of(self, policy: str, figure: str | None) -> list[str]:
        gaps = self.differences.get(figure, {}) if figure else {}
        close = [pair for pair, gap in gaps.items() if gap.within_noise]
        return [other for pair in close if policy in pair for other in pair if other != policy]

    def by_step(self) -> dict[str, list[PolicyRow]]:
        """The rows of each policy that has several training steps, in the order of those."""
        by_policy = defaultdict(list)
        for row in sorted(self.rows, key=lambda row: (row.policy_without_step, row.step or 0)):
            if row.step is not None:
                by_policy[row.policy_without_step].append(row)
        return {policy: rows for policy, rows in by_policy.items() if len(rows) > 1}


@dataclass(frozen=True)
class Leaderboard:
    ranked_by: str | None  # None: too few episodes have an outcome, and nobody is ranked
    rankings: list[Ranking]  # over all tasks, then for each
    notes: list[str]


def leaderboard(
    episodes: Sequence[RolloutMetrics],
    left_out: Sequence[Rollout],
    settings: AuditSettings,
    verdicts: VerdictSource | None,
    checked: Collection[str],
) -> Leaderboard:
    """`checked` has the figures on which the judge is known to be good."""
    rollouts = [episode.rollout for episode in episodes]
    outcomes, could_be_random = checked_outcomes(rollouts, verdicts)
    by_task = defaultdict(list)
    for episode in episodes:
        by_task[episode.rollout.task].append(episode)
    overall = _by_policy(episodes, left_out, outcomes, settings)
    ranked_by = _ranking_figure(episodes, list(overall.values()), settings)

    rankings = [_ranking(None, overall, left_out, ranked_by, checked)]
    for task in sorted(by_task):
        left_out_of_task = [rollout for rollout in left_out if rollout.task == task]
        policies = _by_policy(by_task[task], left_out_of_task, outcomes, settings)
        rankings.append(_ranking(task, policies, left_out_of_task, ranked_by, checked))
    notes = [
        *_correction_notes(list(outcomes.values()), rankings[0], could_be_random),
        *task_mix_notes(rollouts, [row.policy for row in rankings[0].rows]),
    ]
    return Leaderboard(ranked_by, rankings, notes)


def _by_policy(
    episodes: Sequence[RolloutMetrics],
    left_out: Sequence[Rollout],
    outcomes: Mapping[Rollout, Outcome],
    settings: AuditSettings,
) -> dict[str, PolicyFigures]:
    """A policy whose episodes are all left out is here too, with no figures."""
    grouped: dict[str, list[RolloutMetrics]] = {rollout.policy: [] for rollout in left_out}
    for episode in episodes:
        grouped.setdefault(episode.rollout.policy, []).append(episode)
    return {
        policy: PolicyFigures.of(policy_episodes, outcomes, settings)
        for policy, policy_episodes in grouped.items()
    }


def _ranking_figure(
    episodes: Sequence[RolloutMetrics], policies: Sequence[PolicyFigures], settings: AuditSettings
) -> str | None:
    known = [name for name in _RANKED_BY if any(name in policy.means for policy in policies)]
    has_outcomes = any({"success", "p_success"} & episode.figures.keys() for episode in episodes)
    if not known and not has_outcomes and not any(episode.not_judged for episode in episodes):
        raise UserError(
            f"{episodes[0].rollout.dataset}: there is no curve, verdict or success label to rank "
            "by. Give --judge CHECKPOINT."
        )
    if settings.rank_by in known:
        return settings.rank_by
    was_judged = any(episode.rollout.verdict for episode in episodes)
    if settings.rank_by == "judged_success" and has_outcomes and was_judged:
        return None
    if settings.rank_by in (None, "success") and has_outcomes:
        # A judge with no grounds for its verdicts has none for a ranking by its curves or scores.
        return "success" if "success" in known else None
    if settings.rank_by is not None and known:
        raise UserError(
            f"--rank_by is {settings.rank_by}, which no episode has. Choose {' or '.join(known)}."
        )
    return known[0] if known else None


def _ranking(
    task: str | None,
    policies: Mapping[str, PolicyFigures],
    left_out: Sequence[Rollout],
    ranked_by: str | None,
    checked: Collection[str],
) -> Ranking:
    rollouts = [episode.rollout for figures in policies.values() for episode in figures.episodes]
    examples = {rollout.policy: rollout for rollout in (*left_out, *rollouts)}
    left_out_counts = Counter(rollout.policy for rollout in left_out)

    def sort_key(policy: str, figure: str | None) -> float:
        mean = policies[policy].means.get(figure) if figure else None
        return inf if mean is None else -round(mean.value, 9)

    order = sorted(
        policies, key=lambda p: (examples[p].policy_without_step, examples[p].labels.step or 0)
    )
    if ranked_by:  # Policies that tie share a rank. MP only decides which of them is listed first.
        order.sort(key=lambda policy: (sort_key(policy, ranked_by), sort_key(policy, "MP")))
    keys = [sort_key(policy, ranked_by) for policy in order]
    rows = []
    for policy, key in zip(order, keys, strict=True):
        episodes, success = policies[policy].episodes, policies[policy].rates.get("success")
        rows.append(
            PolicyRow(
                policy,
                examples[policy].policy_without_step,
                examples[policy].labels.step,
                rank=None if key == inf else 1 + keys.index(key),
                is_tied=key != inf and keys.count(key) > 1,
                episodes=len(episodes),
                left_out=left_out_counts[policy],
                not_judged=sum("success" not in episode.figures for episode in episodes),
                assisted=sum(bool(episode.rollout.labels.assisted) for episode in episodes),
                means=policies[policy].means,
                success_from=success.basis if success else None,
                random_labels=success.random_labels if success else 0,
            )
        )
    if ranked_by is None:
        return Ranking(task, rows, {})
    in_order = {policy: policies[policy] for policy in order}
    return Ranking(task, rows, _differences(in_order, set(unlike_pairs(rollouts, order)), checked))


def _differences(
    policies: Mapping[str, PolicyFigures], unlike: Collection[Pair], checked: Collection[str]
) -> dict[str, dict[Pair, Difference]]:
    """`unlike` has the pairs that tried different tasks."""
    differences: dict[str, dict[Pair, Difference]] = defaultdict(dict)
    for figure in _COMPARED:
        having = [policy for policy in policies if figure in policies[policy].means]
        for pair in combinations(having, 2):
            one, other = policies[pair[0]], policies[pair[1]]
            gap = one.minus(other, figure)
            if not (one.is_earned(figure, checked) and other.is_earned(figure, checked)):
                gap = gap._replace(doubt="unchecked judge")
            elif pair in unlike and not gap.pairs:
                gap = gap._replace(doubt="different tasks")
            differences[figure][pair] = gap
    return {
        figure: dict(zip(gaps, with_doubt_of_many(list(gaps.values())), strict=True))
        for figure, gaps in differences.items()
    }


def _correction_notes(
    outcomes: Sequence[Outcome], overall: Ranking, could_be_random: bool
) -> list[str]:
    if all(outcome.label is None or outcome.verdict is None for outcome in outcomes):
        return []
    if not could_be_random:
        return [
            "Success rates are not corrected for the judge's errors: it passes so different a "
            "share of the labelled episodes that those cannot be a random sample."
        ]
    notes = []
    if labels := sum(row.random_labels for row in overall.rows):
        notes.append(
            f"Success rates are corrected for the judge's errors by {labels} labels, which are "
            "taken to be a random sample. Their intervals allow for those errors."
        )
    if uncorrected := [row.policy for row in overall.rows if row.success_from == "judge"]:
        notes.append(
            f"The success rate of {', '.join(uncorrected)} is not corrected for the judge's "
            f"errors. That takes {MIN_RANDOM_LABELS} random labels for each policy."
        )
    return notes
