"""`report.html`: one file that holds its data, frames, style and scripts, and fetches nothing."""

from base64 import b64encode
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from densejudge.data_prep.episodes.episode import FloatArray
from densejudge.data_prep.episodes.streams import digest
from densejudge.data_prep.tables.labels import row_of
from densejudge.eval.rollouts.comparisons import comparison_sentences
from densejudge.eval.rollouts.leaderboard import Ranking
from densejudge.eval.rollouts.output import FORMAT_VERSION
from densejudge.eval.rollouts.results import AuditResults
from densejudge.eval.rollouts.rollout import UNNAMED_TASK, Rollout
from densejudge.eval.rollouts.rollout_metrics import RolloutMetrics
from densejudge.eval.rollouts.to_label import labelling_orders

_FOLDER = Path(__file__).parent


def write_report(
    results: AuditResults, data: Sequence[str], to_label: Collection[str], path: Path
) -> None:
    """The browser keeps a user's labels for the paths in `data`, from one audit to the next."""
    templates = Environment(
        loader=FileSystemLoader(_FOLDER),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    ranked_by = results.leaderboard.ranked_by
    places = {episode.rollout: place for place, episode in enumerate(results.episodes)}
    orders = labelling_orders(results.episodes)
    audit = {
        "rankedBy": ranked_by,
        "boards": [_ranking(ranking, ranked_by) for ranking in results.leaderboard.rankings],
        "episodes": [
            _episode(episode, place) | {"toLabel": episode.rollout.id in to_label}
            for place, episode in enumerate(results.episodes)
        ],
        "queues": {name: [places[rollout] for rollout in own] for name, own in orders.items()},
        "labels": [_label_row(rollout) for rollout in results.everything_read],
        "key": digest(*map(str.encode, data)),
    }
    templates.get_template("page.html").stream(
        results=results, audit=audit, modules=_modules(), format_version=FORMAT_VERSION
    ).dump(str(path), encoding="utf-8")


def _modules() -> dict[str, str]:
    """An import map that holds each script, since a page opened from disk can fetch no module."""
    files = sorted((_FOLDER / "scripts").glob("*.js"))
    encoded = {file.name: b64encode(file.read_bytes()).decode() for file in files}
    return {f"report/{name}": f"data:text/javascript;base64,{js}" for name, js in encoded.items()}


def _label_row(rollout: Rollout) -> dict[str, Any]:
    task = rollout.task if rollout.task not in (rollout.instruction, UNNAMED_TASK) else None
    row = row_of(rollout.id, task, rollout.instruction, rollout.labels)
    return {name: value for name, value in row.items() if value not in (None, "")}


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
                "tied": row.is_tied,
                "corrected": row.random_labels,
            }
            for row in ranking.rows
        ],
        "comparisons": comparison_sentences(ranking, ranked_by),
        "differences": {
            figure: [
                {"between": pair, "noise": gap.within_noise, "tie": gap.is_tie, **gap._asdict()}
                for pair, gap in gaps.items()
            ]
            for figure, gaps in ranking.differences.items()
        },
    }


def _episode(episode: RolloutMetrics, place: int) -> dict[str, Any]:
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
        "seed": rollout.labels.seed,
        "language": rollout.labels.language,
        "fps": fps,
        "lostIn": episode.lost_in,
        "unfamiliar": rollout.unfamiliar or (),
        "events": [event._asdict() for event in episode.events],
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
        and {
            "source": f"film-{place}",
            "frames": film.frames,
            "seconds": _rounded_list(np.divide(film.frames, fps)),
            "aspect": film.aspect,
            "columns": film.columns,
        },
        "grade": grade
        and {k: getattr(grade, k) for k in ("source", "cause", "reasoning", "notes", "error")},
    }


def _rounded_list(values: FloatArray | None) -> list[float] | None:
    return None if values is None else values.round(3).tolist()
