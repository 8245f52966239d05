"""Training targets for progress and success, derived from an episode's labels."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from densejudge.data_prep.episodes.episode import Episode, FloatArray
from densejudge.errors import UserError

DONE = 0.99  # a progress label from here up means that the task is done
CLEARLY_UNFINISHED = 0.75  # a success cut at or below this progress is a failure


def assume_demonstrations(episodes: Sequence[Episode]) -> list[Episode]:
    """Mark as successes the episodes of each dataset that has no outcomes and no rollouts."""
    labelled = {e.origin for e in episodes if e.labels.success is not None or e.labels.hops}
    return [
        e if e.origin in labelled or e.origin.holds_rollouts else _as_demonstration(e)
        for e in episodes
    ]


def _as_demonstration(episode: Episode) -> Episode:
    progress = episode.labels.progress
    if progress is not None and progress[-1] < DONE:
        return episode  # its own progress says otherwise
    return replace(episode, labels=replace(episode.labels, success=True, success_assumed=True))


def without_assumptions(episode: Episode) -> Episode:
    if not episode.labels.success_assumed:
        return episode
    return replace(episode, labels=replace(episode.labels, success=None, success_assumed=False))


def is_supervised(episode: Episode) -> bool:
    labels = episode.labels
    return any(label is not None for label in (labels.success, labels.progress, labels.hops))


def is_graded(episode: Episode) -> bool:
    labels = episode.labels
    verdict = (labels.score, labels.success, labels.source)
    return labels.hops is None and any(label is not None for label in verdict)


def require_outcomes(
    episodes: Sequence[Episode], is_labelled: Callable[[Episode], bool] = is_supervised
) -> None:
    """Refuse a dataset of rollouts in which nothing tells the successes from the failures."""
    supervised = {e.origin for e in episodes if is_labelled(e)}
    for episode in episodes:
        if episode.origin not in supervised and episode.labels.hops:
            raise UserError(
                f"{episode.origin.path}: pair records hold no whole episode to grade, and train "
                "only the PRM. Leave them out of --data, or use `densejudge train prm`."
            )
        if episode.origin not in supervised:
            why = f" ({episode.origin.doubt})" if episode.origin.doubt else ""
            raise UserError(
                f"{episode.origin.path}: these look like policy rollouts, which may have failed, "
                f"and none has an outcome{why}. Give labels.csv (or --labels) the columns "
                "episode,success. If they all succeeded, give --outcomes success. To label "
                "only a few dozen, start with `densejudge eval audit`."
            )


def require_progress(episodes: Sequence[Episode]) -> None:
    """Refuse data that holds only failures, in which no frame has a progress label."""
    if episodes and all(progress_targets(episode) is None for episode in episodes):
        raise UserError(
            f"{episodes[0].origin.path}: no episode is a success, so none shows what progress is. "
            "Add successes to --data. If these are demonstrations, give --outcomes success."
        )


def moving_span(joints: FloatArray) -> tuple[int, int]:
    """The last frame before the robot moves, and the first after it has stopped."""
    whole = (0, len(joints) - 1)
    if len(joints) < 3 or not np.isfinite(joints).all():
        return whole
    # Each joint is compared with its own range and noise, so units and idle joints do not matter.
    noise = np.median(np.abs(np.diff(joints, n=2, axis=0)), axis=0)
    threshold = 0.02 * np.ptp(joints, axis=0) + 4 * noise
    left_start = np.flatnonzero((np.abs(joints - joints[0]) > threshold).any(axis=1))
    not_at_end = np.flatnonzero((np.abs(joints - joints[-1]) > threshold).any(axis=1))
    if not len(left_start) or not len(not_at_end) or left_start[0] > not_at_end[-1] + 1:
        return whole
    return int(left_start[0]) - 1, int(not_at_end[-1]) + 1


def progress_targets(episode: Episode, progress_end: float = 1.0) -> FloatArray | None:
    """Each frame's labelled progress, or else, for a success only, a linear ramp from 0 to 1.

    The ramp runs from the first movement to `done_frame`. Without one it ends `progress_end` of
    the way to the last movement, since arms often travel home after finishing.

    NaN is unknown: a failure's frames before its `final_progress`, and the states of pair records.
    """
    labels = episode.labels
    if labels.progress is not None:
        return labels.progress
    if labels.hops is not None:
        return np.array([0.0, *[np.nan] * (len(episode) - 2), 1.0])
    if not labels.success or len(episode) < 2:
        if labels.final_progress is None:
            return None
        return np.append(np.full(len(episode) - 1, np.nan), labels.final_progress)
    start, stop = (0, len(episode) - 1) if episode.joints is None else moving_span(episode.joints)
    end = start + progress_end * (stop - start) if labels.done_frame is None else labels.done_frame
    if end <= start:
        start, end = 0, max(end, 1)
    return np.interp(np.arange(len(episode)), [start, end], [0.0, 1.0])


def success_targets(episode: Episode, progress: FloatArray | None) -> FloatArray:
    """Whether the episode would be a success if it were cut at each frame; NaN where unsure."""
    targets = np.full(len(episode), np.nan)
    if episode.labels.success is False:
        targets[:] = 0.0
    if progress is not None:
        targets[progress <= CLEARLY_UNFINISHED] = 0.0
        targets[progress >= DONE] = np.nan if episode.labels.success is False else 1.0
    if episode.labels.success is not None:
        targets[-1] = episode.labels.success
    return targets
