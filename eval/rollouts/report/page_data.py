"""An audit's results as the JSON that the page's scripts draw."""

from collections import Counter
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from densejudge.data_prep.episodes.episode import FloatArray
from densejudge.eval.rollouts.comparisons import DOUBTS
from densejudge.eval.rollouts.leaderboard import PolicyRow, Ranking
from densejudge.eval.rollouts.means import Difference
from densejudge.eval.rollouts.report.table_to_save import table_to_save
from densejudge.eval.rollouts.results import AuditResults
from densejudge.eval.rollouts.rollout import Rollout
from densejudge.eval.rollouts.rollout_metrics import RolloutMetrics
from densejudge.eval.rollouts.to_label import labelling_orders
from densejudge.models.explanation import CAPTION
from densejudge.models.notes import NoteKind

Json = dict[str, Any]


def page_data(results: AuditResults, labels: str | None, to_label: Collection[str]) -> Json:
    places = {episode.rollout: place for place, episode in enumerate(results.episodes)}
    orders = labelling_orders(results.episodes)
    return {
        "name": results.data,
        "hasJudge": bool(results.judges),
        "goodEndCaption": CAPTION,
        "rankedBy": results.leaderboard.ranked_by,
        "boards": [_ranking(ranking) for ranking in results.leaderboard.rankings],
        "failures": [
            {
                "policy": policy,
                "failures": summary.failures,
                "causes": _commonest_first(summary.causes),
                "stages": _commonest_first(summary.stages),
            }
            for policy, summary in results.failures.items()
        ],
        "episodes": [
            _episode(episode, place) | {"toLabel": episode.rollout.id in to_label}
            for place, episode in enumerate(results.episodes)
        ],
        "queues": {
            order: [places[rollout] for rollout in rollouts] for order, rollouts in orders.items()
        },
        "table": table_to_save(results.everything_read, labels),
    }


def _commonest_first(counts: Mapping[str, int]) -> list[tuple[str, int]]:
    return Counter(counts).most_common()


def _ranking(ranking: Ranking) -> Json:
    return {
        "task": ranking.task,
        "standings": [_standing(row) for row in ranking.rows],
        "series": [
            {"name": name, "policies": [row.policy for row in rows]}
            for name, rows in ranking.by_step().items()
        ],
        "differences": {
            figure: [_difference(pair, gap) for pair, gap in gaps.items()]
            for figure, gaps in ranking.differences.items()
        },
    }


def _standing(row: PolicyRow) -> Json:
    return {
        "policy": row.policy,
        "family": row.policy_without_step,
        "step": row.step,
        "rank": row.rank,
        "tied": row.is_tied,
        "episodes": row.episodes,
        "leftOut": row.left_out,
        "notJudged": row.not_judged,
        "assisted": row.assisted,
        "corrected": row.random_labels,
        "means": {name: mean._asdict() for name, mean in row.means.items()},
    }


def _difference(pair: tuple[str, str], gap: Difference) -> Json:
    return {
        "between": pair,
        "value": round(gap.value, 6),
        "p": round(gap.p, 6),
        "pairs": gap.pairs,
        "verdict": _verdict(gap),
        "doubt": gap.doubt and DOUBTS[gap.doubt],
        "moreRollouts": gap.more_rollouts,
        "moreLabels": gap.more_labels,
    }


def _verdict(gap: Difference) -> str:
    if gap.is_tie:
        return "tie"
    if gap.within_noise:
        return "within noise"
    return "real" if gap.is_real else "in doubt"


def _episode(episode: RolloutMetrics, place: int) -> Json:
    rollout, grade = episode.rollout, episode.rollout.grade
    return {
        "id": rollout.id,
        "policy": rollout.policy,
        "task": rollout.task,
        "instruction": rollout.instruction,
        "seed": rollout.labels.seed,
        "language": rollout.labels.language,
        "seen": rollout.seen_in,
        "assisted": rollout.labels.assisted,
        "figures": {name: round(value, 4) for name, value in episode.figures.items()},
        "notJudged": episode.not_judged,
        "cause": episode.why_failed,
        "lostIn": episode.lost_in,
        "unfamiliar": rollout.unfamiliar or (),
        "events": [event._asdict() for event in episode.events],
        "curve": _curve(episode),
        "film": _film(rollout, place),
        "goodEnd": rollout.good_end,
        "caveats": _caveats(rollout),
        "grade": grade
        and {name: getattr(grade, name) for name in ("source", "reasoning", "error")},
    }


def _caveats(rollout: Rollout) -> list[str]:
    """The judges' notes, but for those that the page shows as warnings."""
    grades = [grade for grade in (rollout.curve_grade, rollout.grade) if grade]
    notes = dict.fromkeys(note for grade in grades for note in grade.notes)
    warnings = rollout.unfamiliar or ()
    return [note for note in notes if note not in warnings and note.kind is not NoteKind.NO_VERDICT]


def _curve(episode: RolloutMetrics) -> Json | None:
    if (curve := episode.rollout.curve) is None:
        return None
    return {
        "seconds": _rounded_list(episode.rollout.seconds),
        "path": _rounded_list(episode.smoothed),
        "raw": _rounded_list(np.append(0, curve.progress)),
        "spread": None if curve.spread is None else _rounded_list(np.append(0, curve.spread)),
        "end": episode.end,
        "spans": [span._asdict() for span in episode.spans],
    }


def _film(rollout: Rollout, place: int) -> Json | None:
    if (film := rollout.filmstrip) is None or rollout.episode is None:
        return None
    return {
        "source": f"film-{place}",
        "frames": film.frames,
        "seconds": _rounded_list(rollout.episode.seconds(film.frames)),
        "aspect": film.aspect,
        "columns": film.columns,
    }


def _rounded_list(values: FloatArray | None) -> list[float] | None:
    return None if values is None else values.round(3).tolist()
