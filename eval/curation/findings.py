"""What is wrong with each episode, from its curve."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import median
from typing import Literal

import numpy as np

from densejudge.data_prep.episodes.episode import Episode
from densejudge.data_prep.episodes.targets import CLEARLY_UNFINISHED, moving_span
from densejudge.data_prep.tables.wordings import OtherTasks, gather_wordings
from densejudge.eval.scoring.curves import ScoredEpisode
from densejudge.models.judge import Judge
from densejudge.models.success import done_from

Reason = Literal["", "failed", "undone", "another task", "slow", "among the worst"]

MAX_OTHER_TASKS = 20
_UNDONE_FALL = 0.25
_MIN_PEERS = 5  # fewer successes of a task do not say what its usual pace is
_STILL_PROGRESS = 0.03
_MARGIN_SECONDS = 0.5  # kept on each side of the work
_SUSTAIN = 3


@dataclass(frozen=True)
class Finding:
    scored: ScoredEpisode
    reason: Reason  # why to drop it, if at all
    first_frame: int
    last_frame: int
    slowness: float | None = None  # its working time over the median of its task's successes
    looks_like: str | None = None  # the other task that it succeeds at

    @property
    def is_unjudged(self) -> bool:
        """It has no verdict or a gap in its curve, and no label says that it failed. It is kept."""
        lacks_answer = self.scored.grade.success is None or np.isnan(self.scored.progress).any()
        return bool(lacks_answer) and self.scored.episode.labels.success is not False

    @property
    def fall(self) -> float:
        """How far below its best it ends."""
        return float(self.scored.progress.max() - self.scored.progress[-1])

    @property
    def badness(self) -> tuple[int, float]:
        """For ranking: failures, slow episodes, the rest, and last those with no verdict."""
        if self.is_unjudged:
            return -1, 0
        if self.reason == "slow":
            return 1, self.slowness or 0
        miss = float(2 - self.scored.progress[-1] - self.scored.p_success[-1]) + self.fall
        return 2 if self.reason else 0, miss + 0.1 * max((self.slowness or 1) - 1, 0)


def other_tasks_done(
    judge: Judge, scored: Sequence[ScoredEpisode], dataset: Sequence[Episode]
) -> dict[str, str]:
    """For each episode that fails its task but passes another of the dataset's: that task."""
    others, found = OtherTasks(dataset, gather_wordings(dataset, None)), {}
    for episode in (result.episode for result in scored if result.grade.success is False):
        tasks = others.of(episode.instruction)[:MAX_OTHER_TASKS]
        grades = judge.success_many([replace(episode, instruction=task) for task in tasks])
        passed = {t: g.p_success or 0 for t, g in zip(tasks, grades, strict=True) if g.success}
        if passed:
            found[episode.id] = max(passed, key=passed.__getitem__)
    return found


def find_faults(
    scored: Sequence[ScoredEpisode], looks_like: Mapping[str, str], slow_factor: float
) -> list[Finding]:
    findings = [_by_itself(result, looks_like.get(result.episode.id)) for result in scored]

    def seconds(finding: Finding) -> float:
        episode = finding.scored.episode
        first, last = episode.seconds([finding.first_frame, finding.last_frame])
        return float(last - first + 1 / episode.fps)

    successes = [finding for finding in findings if not (finding.reason or finding.is_unjudged)]
    by_task = defaultdict(list)
    for finding in successes:
        by_task[finding.scored.episode.task].append(seconds(finding))
    usual = {task: median(times) for task, times in by_task.items() if len(times) >= _MIN_PEERS}

    def with_pace(finding: Finding) -> Finding:
        pace = usual.get(finding.scored.episode.task)
        if finding.reason or finding.is_unjudged or pace is None:
            return finding
        slowness = seconds(finding) / pace
        return replace(finding, slowness=slowness, reason="slow" if slowness > slow_factor else "")

    return list(map(with_pace, findings))


def drop_worst(findings: Sequence[Finding], share: float) -> list[Finding]:
    """Drop this share of the episodes that were judged, whatever the number of faults.

    `findings` has the worst first, and those with no verdict last.
    """
    count = round(share * sum(not finding.is_unjudged for finding in findings))
    return [replace(f, reason=f.reason or "among the worst") for f in findings[:count]] + [
        replace(finding, reason="") for finding in findings[count:]
    ]


def _by_itself(scored: ScoredEpisode, looks_like: str | None) -> Finding:
    """An outcome that is labelled stands, whatever the judge says."""
    episode, progress = scored.episode, scored.progress
    succeeded = scored.grade.success if episode.labels.success is None else episode.labels.success
    whole = Finding(scored, "", 0, len(episode) - 1)
    if whole.is_unjudged:
        return whole
    if succeeded:
        return replace(whole, first_frame=_first_frame(scored), last_frame=_last_frame(scored))
    if looks_like is not None:
        return replace(whole, reason="another task", looks_like=looks_like)
    is_undone = progress.max() > CLEARLY_UNFINISHED and whole.fall >= _UNDONE_FALL
    return replace(whole, reason="undone" if is_undone else "failed")


def _first_frame(scored: ScoredEpisode) -> int:
    """Shortly before the robot moves: by its joints, or else by the curve."""
    episode = scored.episode
    if episode.joints is not None:
        start = moving_span(episode.joints)[0]
    else:
        moved = np.flatnonzero(np.abs(scored.progress - scored.progress[0]) > _STILL_PROGRESS)
        start = int(scored.frames[moved[0] - 1]) if len(moved) else 0
    return _frame_after(episode, min(start, _last_frame(scored)), -_MARGIN_SECONDS)


def _last_frame(scored: ScoredEpisode) -> int:
    """Shortly after the task is done and progress has stopped rising."""
    episode, last = scored.episode, len(scored.episode) - 1
    if (done := done_from(scored.p_success, scored.threshold, _SUSTAIN)) is None:
        return last
    after = scored.progress[done:]
    level = done + int(np.argmax(after >= after.max() - _STILL_PROGRESS))
    return _frame_after(episode, int(scored.frames[level]), _MARGIN_SECONDS)


def _frame_after(episode: Episode, frame: int, seconds: float) -> int:
    """The frame that is nearest to this many seconds later, or earlier if they are negative."""
    times = episode.seconds()
    return int(np.abs(times - (times[frame] + seconds)).argmin())
