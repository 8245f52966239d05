"""The rows of an audit's three tables, for its CSV files and its DataFrames."""

from collections.abc import Iterable, Iterator
from typing import Any

from densejudge.eval.rollouts.leaderboard import Ranking
from densejudge.eval.rollouts.notes import NOT_OF_THE_EPISODE
from densejudge.eval.rollouts.policy_figures import FIGURES, VERDICTS
from densejudge.eval.rollouts.results import AuditResults
from densejudge.eval.rollouts.rollout import Rollout

Row = dict[str, Any]

DIFFERENCE_COLUMNS = (
    *("scope", "task", "figure", "policy", "step", "other", "other_step", "difference", "p"),
    *("paired_scenes", "within_noise", "is_real", "doubt", "more_rollouts", "more_labels"),
)


def audit_tables(results: AuditResults) -> dict[str, list[Row]]:
    """Each table by name. Its rows have the same columns, which end with the audit's method."""
    tables = {
        "episodes": _episodes(results),
        "leaderboard": _leaderboard(results),
        "differences": _differences(results),
    }
    method = results.metric_settings.columns()
    return {name: _with_same_columns(rows, method) for name, rows in tables.items()}


def _with_same_columns(rows: Iterable[Row], method: Row) -> list[Row]:
    rows = list(rows)
    blank = {name: None for row in rows for name in row if name not in method}
    return [blank | method | row for row in rows]


def _episodes(results: AuditResults) -> Iterator[Row]:
    for episode in results.episodes:
        rollout = episode.rollout
        grade, verdict, unfamiliar = rollout.grade, rollout.verdict, rollout.unfamiliar
        curve_notes = rollout.curve_grade.notes if rollout.curve_grade else ()
        row = {
            **_id_columns(rollout),
            **{name: episode.figures.get(name) for name in FIGURES},
            **{name: episode.verdict(name) for name in VERDICTS},
            "withheld": verdict.withheld.value if verdict and verdict.withheld else None,
            "not_judged": episode.not_judged,
            "assisted": rollout.labels.assisted,
            "diagnosis": episode.diagnosis,
            "why_failed": episode.why_failed,
            "lost_in": episode.lost_in,
            "cause": grade and grade.cause,
            "source": grade and grade.source,
            "reasoning": grade and grade.reasoning,
            "curve_notes": "; ".join(
                note for note in curve_notes if note.kind not in NOT_OF_THE_EPISODE
            ),
            "grade_notes": grade and "; ".join(grade.notes),
            "grade_error": grade and grade.error,
            "familiar": None if unfamiliar is None else not unfamiliar,
            "seen_in": rollout.seen_in,
            "left_out": None,
        }
        if episode.threshold is not None:  # a fitted one differs for the labelled episodes
            row["success_threshold"] = episode.threshold
        yield row
    for rollout, cause in results.left_out.items():
        yield _id_columns(rollout) | {"left_out": cause}


def _id_columns(rollout: Rollout) -> Row:
    return {
        "episode": rollout.id,
        "policy": rollout.policy_without_step,
        "step": rollout.labels.step,
        "task": rollout.task,
        "instruction": rollout.instruction,
        "seed": rollout.labels.seed,
        "language": rollout.labels.language,
    }


def _leaderboard(results: AuditResults) -> Iterator[Row]:
    ranked_by = results.leaderboard.ranked_by
    for ranking in results.leaderboard.rankings:
        for row in ranking.rows:
            yield {
                **_scope_columns(ranking),
                "rank": row.rank,
                "policy": row.policy_without_step,
                "step": row.step,
                "episodes": row.episodes,
                "left_out": row.left_out,
                "not_judged": row.not_judged,
                "assisted": row.assisted,
                "ranked_by": ranked_by,
                "success_from": row.success_from,
                "random_labels": row.random_labels or None,
                "within_noise_of": ", ".join(ranking.within_noise_of(row.policy, ranked_by)),
                "success": None,
                **{
                    name + suffix: part
                    for name, mean in row.means.items()
                    for suffix, part in zip(("", "_low", "_high", "_n"), mean, strict=True)
                },
            }


def _differences(results: AuditResults) -> Iterator[Row]:
    for ranking in results.leaderboard.rankings:
        rows = {row.policy: row for row in ranking.rows}
        for figure, gaps in ranking.differences.items():
            for (policy, other), gap in gaps.items():
                yield {
                    **_scope_columns(ranking),
                    "figure": figure,
                    "policy": rows[policy].policy_without_step,
                    "step": rows[policy].step,
                    "other": rows[other].policy_without_step,
                    "other_step": rows[other].step,
                    "difference": gap.value,
                    "p": gap.p,
                    "paired_scenes": gap.pairs,
                    "within_noise": gap.within_noise,
                    "is_real": gap.is_real,
                    "doubt": gap.doubt,
                    "more_rollouts": gap.more_rollouts,
                    "more_labels": gap.more_labels,
                }


def _scope_columns(ranking: Ranking) -> Row:
    return {"scope": "overall" if ranking.task is None else "task", "task": ranking.task}
