"""`report.html`: one file that holds its data, frames, style and scripts, and fetches nothing."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from densejudge.data_prep.episodes.episode import FloatArray
from densejudge.eval.rollouts.leaderboard import Ranking
from densejudge.eval.rollouts.output import FORMAT_VERSION
from densejudge.eval.rollouts.results import AuditResults
from densejudge.eval.rollouts.rollout_metrics import RolloutMetrics


def write_report(
    results: AuditResults, judges: Sequence[str], to_label: Collection[str], path: Path
) -> None:
    templates = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    ranked_by = results.leaderboard.ranked_by
    audit = {
        "rankedBy": ranked_by,
        "boards": [_ranking(ranking, ranked_by) for ranking in results.leaderboard.rankings],
        "episodes": [_episode(e) | {"toLabel": e.rollout.id in to_label} for e in results.episodes],
    }
    templates.get_template("page.html").stream(
        results=results, judges=judges, audit=audit, format_version=FORMAT_VERSION
    ).dump(str(path), encoding="utf-8")


def _ranking(ranking: Ranking, ranked_by: str) -> dict[str, Any]:
    return {
        "task": ranking.task,
        "standings": [
            {
                "policy": row.policy,
                "rank": row.rank,
                "episodes": row.episodes,
                "leftOut": row.left_out,
                "means": {name: mean._asdict() for name, mean in row.means.items()},
                "level": ranking.within_noise_of(row.policy, ranked_by),
            }
            for row in ranking.rows
        ],
        "differences": {
            figure: [
                {"between": pair, "noise": gap.within_noise, **gap._asdict()}
                for pair, gap in gaps.items()
            ]
            for figure, gaps in ranking.differences.items()
        },
    }


def _episode(episode: RolloutMetrics) -> dict[str, Any]:
    rollout = episode.rollout
    curve, grade, film = rollout.curve, rollout.grade, rollout.filmstrip
    fps = rollout.episode.fps if rollout.episode else 1
    return {
        "id": rollout.id,
        "policy": rollout.policy,
        "task": rollout.task,
        "instruction": rollout.instruction,
        "seen": rollout.seen_in,
        "figures": {name: round(value, 4) for name, value in episode.figures.items()},
        "diagnosis": episode.diagnosis,
        "curve": curve
        and {
            "seconds": _rounded_list(rollout.seconds),
            "path": _rounded_list(episode.smoothed),
            "raw": _rounded_list(np.append(0, curve.progress)),
            "spread": None if curve.spread is None else _rounded_list(np.append(0, curve.spread)),
            "end": episode.end,
            "spans": [span._asdict() for span in episode.spans],
        },
        "film": film
        and {"seconds": _rounded_list(np.divide(film.frames, fps)), "aspect": film.aspect},
        "grade": grade
        and {k: getattr(grade, k) for k in ("source", "reasoning", "notes", "error")},
    }


def _rounded_list(values: FloatArray | None) -> list[float] | None:
    return None if values is None else values.round(3).tolist()
