"""`report.html`: one file that holds its data, frames, style and scripts, and fetches nothing."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from densejudge.data_prep.episodes.episode import FloatArray
from densejudge.eval.rollouts.findings import Findings
from densejudge.eval.rollouts.leaderboard import Board
from densejudge.eval.rollouts.measuring import Measured
from densejudge.eval.rollouts.output import FORMAT_VERSION


def write_report(
    findings: Findings, judges: Sequence[str], to_label: Collection[str], path: Path
) -> None:
    templates = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    ranked_by = findings.leaderboard.ranked_by
    audit = {
        "rankedBy": ranked_by,
        "boards": [_board(board, ranked_by) for board in findings.leaderboard.boards],
        "episodes": [
            _episode(e) | {"toLabel": e.rollout.id in to_label} for e in findings.episodes
        ],
    }
    templates.get_template("page.html").stream(
        findings=findings, judges=judges, audit=audit, format_version=FORMAT_VERSION
    ).dump(str(path), encoding="utf-8")


def _board(board: Board, ranked_by: str) -> dict[str, Any]:
    return {
        "task": board.task,
        "standings": [
            {
                "policy": standing.policy,
                "rank": standing.rank,
                "episodes": standing.episodes,
                "leftOut": standing.left_out,
                "means": {name: mean._asdict() for name, mean in standing.means.items()},
                "level": board.within_noise_of(standing.policy, ranked_by),
            }
            for standing in board.standings
        ],
        "differences": {
            figure: [
                {"between": pair, "noise": gap.within_noise, **gap._asdict()}
                for pair, gap in gaps.items()
            ]
            for figure, gaps in board.differences.items()
        },
    }


def _episode(episode: Measured) -> dict[str, Any]:
    rollout = episode.rollout
    curve, grade, film = rollout.curve, rollout.grade, rollout.filmstrip
    fps = rollout.episode.fps if rollout.episode else 1
    return {
        "id": rollout.id,
        "policy": rollout.policy,
        "task": rollout.task,
        "instruction": rollout.instruction,
        "seen": rollout.seen,
        "figures": {name: round(value, 4) for name, value in episode.figures.items()},
        "diagnosis": episode.diagnosis,
        "curve": curve
        and {
            "seconds": _short(rollout.seconds),
            "path": _short(episode.path),
            "raw": _short(np.append(0, curve.progress)),
            "spread": None if curve.spread is None else _short(np.append(0, curve.spread)),
            "end": episode.end,
            "spans": [span._asdict() for span in episode.spans],
        },
        "film": film and {"seconds": _short(np.divide(film.frames, fps)), "aspect": film.aspect},
        "grade": grade
        and {k: getattr(grade, k) for k in ("source", "reasoning", "notes", "error")},
    }


def _short(values: FloatArray | None) -> list[float] | None:
    return None if values is None else values.round(3).tolist()
