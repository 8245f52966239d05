"""The `progress` section's figures on pair records: does Φ imply the hop that a record gives?"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from densejudge.data_prep.episodes.episode import Episode, FloatArray, Hops
from densejudge.errors import UserError
from densejudge.eval.figures import metrics
from densejudge.eval.figures.bootstrap import estimate, statistic_of
from densejudge.models.judge import Judge


class JudgedHops(NamedTuple):
    labels: FloatArray
    implied: FloatArray


def implied_hop(before: FloatArray, after: FloatArray) -> FloatArray:
    """Forward, the share of the way that was left. Back, minus the share of the way come."""
    room = np.where(after > before, 1 - before, before)
    return (after - before) / np.where(room > 0, room, 1)


def judge_hops(judge: Judge, episodes: Sequence[Episode], most_frames: int) -> list[JudgedHops]:
    """On evenly spaced records, with as many states as an episode has scored frames."""
    if not episodes:
        return []
    if judge.native != "progress":
        raise UserError(
            f"{episodes[0].origin.path}: a grader needs whole episodes, and pair records are "
            "single states. Give it other data, or give the records as --robopulse."
        )
    records = [_evenly(hops, most_frames // 2) for e in episodes if (hops := e.labels.hops)]
    curves = judge.progress_many(episodes, [hops.frames.ravel().tolist() for hops in records])
    return [
        JudgedHops(hops.values, implied_hop(*curve.reshape(-1, 2).T))
        for hops, curve in zip(records, curves, strict=True)
    ]


def _evenly(hops: Hops, count: int) -> Hops:
    kept = np.unique(np.linspace(0, len(hops.values) - 1, count).round().astype(int))
    return Hops(hops.frames[kept], hops.values[kept])


def hop_figures(judged: Sequence[JudgedHops | None], groups: Sequence[int]) -> dict[str, Any]:
    """Nothing if no episode is of pair records."""
    known = [(j, group) for j, group in zip(judged, groups, strict=True) if j is not None]
    if not known:
        return {}
    labels = np.concatenate([j.labels for j, _ in known])
    implied = np.concatenate([j.implied for j, _ in known])
    group = np.concatenate([np.full(len(j.labels), group) for j, group in known])
    moved = labels != 0
    forward = labels[moved] > 0
    right = np.sign(implied[moved]) == np.sign(labels[moved])  # so a tie is wrong
    return {
        "hops": {
            "direction": estimate(
                statistic_of(metrics.accuracy, forward, forward == right),
                group[moved].tolist(),
                {"majority": statistic_of(metrics.majority_accuracy, forward)},
            ),
            "mae": estimate(
                statistic_of(np.mean, np.abs(implied - labels)),
                group.tolist(),
                {"no_change": statistic_of(np.mean, np.abs(labels))},
            ),
        },
        "srcc": estimate(statistic_of(metrics.srcc, labels, implied), group.tolist()),
    }
