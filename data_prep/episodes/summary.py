"""Describe a set of episodes in words, and warn of what looks wrong in it."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import fields
from pathlib import Path

import numpy as np
import scipy  # which loads scipy.stats, a second's work, only when it is used

from densejudge.data_prep.episodes.cameras import describe_cameras
from densejudge.data_prep.episodes.episode import Episode, Labels, Origin
from densejudge.data_prep.episodes.kinematics import first_nan_row
from densejudge.data_prep.scores.raters import leave_one_rater_out
from densejudge.errors import UserError

_MAX_LISTED = 8
_MAX_WARNINGS = 5
_LABELS_COUNTED_BY_VALUE = ("success", "source", "assisted", "policy", "robot", "split", "dataset")


def format_counts(values: Iterable[object]) -> str:
    """Each value with its count, the commonest first: `a (3), b (1)`."""
    counts = Counter(values).most_common()
    listed = [f"{value} ({count})" for value, count in counts[:_MAX_LISTED]]
    more = [f"{len(counts) - _MAX_LISTED} more"] if len(counts) > _MAX_LISTED else []
    return ", ".join(listed + more)


def describe(episodes: Sequence[Episode]) -> dict[str, str]:
    lengths = [len(episode) for episode in episodes]
    minutes = sum(len(episode) / episode.fps for episode in episodes) / 60
    labels = []
    for label in (field.name for field in fields(Labels) if field.default is None):
        known = [v for episode in episodes if (v := getattr(episode.labels, label)) is not None]
        if label == "other_columns":
            continue
        if known and label in _LABELS_COUNTED_BY_VALUE:
            labels.append(f"{label}: {format_counts(known)}")
        elif known and label == "hops":
            labels.append(f"pair records: {sum(len(hops.values) for hops in known):,}")
        elif known and label == "by_model":
            labels.append(f"model-labelled: {format_counts(by.judge for by in known)}")
        elif known and label == "trajectory":
            labels.append(f"trajectories: {len(set(known)):,}")
        elif known:
            labels.append(f"{label}: {len(known)} of {len(episodes)}")
    raters = [
        f"{rater}: SRCC {scipy.stats.spearmanr(scores, others)[0]:.2f} with the others, "
        f"on {len(scores)} episodes"
        if np.ptp(scores) and np.ptp(others)
        else f"{rater}: agreement is undefined, since the shared scores do not vary"
        for rater, (_, scores, others) in leave_one_rater_out(episodes).items()
    ]
    return {
        "Episodes": f"{len(episodes)}, with {sum(lengths):,} frames ({minutes:.1f} minutes)",
        "Length": f"{min(lengths)} to {max(lengths)} frames, median {np.median(lengths):.0f}",
        "Frames a second": format_counts(f"{episode.fps:.4g}" for episode in episodes),
        "Tasks": format_counts(episode.task or "no instruction" for episode in episodes),
        "Cameras": format_counts(describe_cameras(episode.cameras) for episode in episodes),
        "Joints": format_counts(_describe_joints(episode) for episode in episodes),
        "Labels": "\n".join(labels) or "none",
    } | ({"Raters": "\n".join(raters)} if raters else {})


def describe_outcomes(episodes: Iterable[Episode]) -> str:
    """One line: how many episodes are taken as successes, failures and unknown, and why."""
    return outcomes_line((episode.labels, episode.origin) for episode in episodes)


def outcomes_line(episodes: Iterable[tuple[Labels, Origin]]) -> str:
    reasons: dict[bool | None, Counter[str]] = {True: Counter(), False: Counter(), None: Counter()}
    for labels, origin in episodes:
        reasons[labels.success][_outcome_reason(labels, origin)] += 1
    nouns = [("success", "successes"), ("failure", "failures"), ("unknown", "unknown")]
    parts = []
    for (one, many), counts in zip(nouns, reasons.values(), strict=True):
        why = "; ".join(
            f"{count:,} {reason}" if len(counts) > 1 else reason
            for reason, count in counts.most_common(_MAX_LISTED)
        )
        total = counts.total()
        parts.append(f"{total:,} {one if total == 1 else many}" + (f" ({why})" if why else ""))
    return f"Outcomes: {', '.join(parts)}. --outcomes or a label table overrides this."


def _outcome_reason(labels: Labels, origin: Origin) -> str:
    if labels.success_assumed:
        return "assumed to be demonstrations, since nothing suggests otherwise"
    if labels.success_reason or labels.success is not None:
        return f"from {labels.success_reason or 'labels'}"
    if labels.hops is not None:
        return "pair records, which have no outcome"
    if origin.doubt:
        return f"not labelled, and {origin.doubt}"
    return "not labelled" if labels.progress is None else "labelled only with progress"


def _describe_joints(episode: Episode) -> str:
    if episode.joints is None:
        return "none"
    names = f": {' '.join(episode.joint_names)}" if episode.joint_names else ""
    return f"{episode.joints.shape[1]} channels{names}"


def dataset_names(episodes: Sequence[Episode]) -> str:
    """The datasets' names for a scorecard, without the folders they lie in on this machine."""
    simulated = {e.origin.path for e in episodes if "simulated" in (e.labels.robot or "").lower()}
    return ", ".join(
        Path(path).resolve().name + (" (simulated)" if path in simulated else "")
        for path in dict.fromkeys(episode.origin.path for episode in episodes)
    )


def require_instructions(episodes: Sequence[Episode]) -> None:
    if blank := [episode for episode in episodes if not episode.instruction]:
        raise UserError(
            f"{blank[0].origin.path}: {len(blank)} episode(s), such as {blank[0].id}, have no "
            "instruction. Give labels.csv the columns episode,instruction."
        )


def data_warnings(episodes: Sequence[Episode]) -> list[str]:
    """Warnings about duplicate episodes and NaN in joints. Neither stops training."""
    copies, gaps = [], []
    first_with: dict[str, str] = {}
    for episode in episodes:
        first = first_with.setdefault(episode.fingerprint, episode.id)
        # A collection that names its trajectories repeats them on purpose, under other tasks.
        if first != episode.id and episode.labels.trajectory is None:
            copies.append(
                f"Episode {episode.id} is a copy of {first}; a split keeps them together."
            )
        if (row := first_nan_row(episode)) is not None:
            gaps.append(
                f"Episode {episode.id} has NaN in its joints at row {row}, so they cannot show "
                "when the robot moves."
            )
    return [*_first_few(copies, "are copies"), *_first_few(gaps, "have NaN in their joints")]


def _first_few(warnings: list[str], what: str) -> list[str]:
    more = len(warnings) - _MAX_WARNINGS
    if more <= 0:
        return warnings
    return [*warnings[:_MAX_WARNINGS], f"{more:,} more episodes {what}."]
