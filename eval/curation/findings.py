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
    def fall(self) -> float:
        """How far below its best it ends."""
        return float(self.scored.progress.max() - self.scored.progress[-1])

    @property
    def badness(self) -> tuple[int, float]:
        """For ranking: failures, then slow episodes, then the rest, each by how far they miss."""
        if self.reason == "slow":
            return 1, self.slowness or 0
        miss = float(2 - self.scored.progress[-1] - self.scored.p_success[-1]) + self.fall
        return 2 * bool(self.reason), miss + 0.1 * max((self.slowness or 1) - 1, 0)


def other_tasks_done(
    judge: Judge, scored: Sequence[ScoredEpisode], dataset: Sequence[Episode]
) -> dict[str, str]:
    """By id, for each episode that fails its own task: another of the dataset's that it passes."""
    others, found = OtherTasks(dataset, gather_wordings(dataset, None)), {}
    for episode in (own.episode for own in scored if own.grade.success is False):
        tasks = others.of(episode.instruction)[:MAX_OTHER_TASKS]
        grades = judge.success_many([replace(episode, instruction=task) for task in tasks])
        passed = {t: g.p_success or 0 for t, g in zip(tasks, grades, strict=True) if g.success}
        if passed:
            found[episode.id] = max(passed, key=passed.__getitem__)
    return found


def find_faults(
    scored: Sequence[ScoredEpisode], looks_like: Mapping[str, str], slow_factor: float
) -> list[Finding]:
    findings = [_by_itself(own, looks_like.get(own.episode.id)) for own in scored]

    def seconds(finding: Finding) -> float:
        return (finding.last_frame - finding.first_frame + 1) / finding.scored.episode.fps

    times = defaultdict(list)
    for finding in findings:
        if not finding.reason:
            times[finding.scored.episode.task].append(seconds(finding))
    usual = {task: median(own) for task, own in times.items() if len(own) >= _MIN_PEERS}

    def with_pace(finding: Finding) -> Finding:
        if finding.reason or (pace := usual.get(finding.scored.episode.task)) is None:
            return finding
        slowness = seconds(finding) / pace
        return replace(finding, slowness=slowness, reason="slow" if slowness > slow_factor else "")

    return list(map(with_pace, findings))


def drop_worst(findings: Sequence[Finding], share: float) -> list[Finding]:
    """Drop exactly this share, whatever the number of faults. `findings` has the worst first."""
    count = round(share * len(findings))
    return [replace(f, reason=f.reason or "among the worst") for f in findings[:count]] + [
        replace(finding, reason="") for finding in findings[count:]
    ]


def _by_itself(scored: ScoredEpisode, looks_like: str | None) -> Finding:
    """An outcome that is labelled stands, whatever the judge says."""
    episode, progress = scored.episode, scored.progress
    succeeded = scored.grade.success if episode.labels.success is None else episode.labels.success
    whole = Finding(scored, "", 0, len(episode) - 1)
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
    return max(0, min(start, _last_frame(scored)) - round(_MARGIN_SECONDS * episode.fps))


def _last_frame(scored: ScoredEpisode) -> int:
    """Shortly after the task is done and progress has stopped rising."""
    episode, last = scored.episode, len(scored.episode) - 1
    if (done := done_from(scored.p_success, scored.threshold, _SUSTAIN)) is None:
        return last
    after = scored.progress[done:]
    level = done + int(np.argmax(after >= after.max() - _STILL_PROGRESS))
    return min(last, int(scored.frames[level]) + round(_MARGIN_SECONDS * episode.fps))
