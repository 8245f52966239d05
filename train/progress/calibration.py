"""Choose the success threshold, and the head that gives success, on validation episodes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from densejudge.data_prep.episodes.episode import Episode
from densejudge.data_prep.episodes.negatives import still
from densejudge.data_prep.episodes.targets import CLEARLY_UNFINISHED, progress_targets
from densejudge.data_prep.tables.wordings import OtherTasks
from densejudge.eval.figures.thresholds import best_threshold
from densejudge.eval.scorecard.section import judge_in_batches
from densejudge.models.checkpoint import Calibration
from densejudge.models.judge import Judge
from densejudge.models.prm.judge import PrmJudge
from densejudge.models.progress.judge import PotentialJudge
from densejudge.models.success import MIN_EPISODES_OF_EACH_OUTCOME
from densejudge.train.progress.success_source import SUCCESS_SOURCES, Candidate, choose_source

_STILL_SHARE = 0.1  # at most this share of robots that never move may pass

Ends = Mapping[Episode, int]  # each episode, and the frame at which it is judged


@dataclass(frozen=True)
class _Cases:
    """The validation episodes by outcome, and the failures that are made from the successes."""

    successes: Ends
    real_failures: Ends
    cut_short: Ends  # empty if there are enough real failures
    still: Ends
    under_other_task: Ends


def calibrate(
    judge: PotentialJudge[Any], episodes: Sequence[Episode], other_tasks: OtherTasks
) -> None:
    """Write the judge's calibration into its card."""
    cases = _cases(episodes, judge.card.training.progress_end, other_tasks)
    # A memory was trained on the answers of one source, which it therefore keeps.
    source = judge.card.calibration.success_source
    part_thresholds = judge.card.calibration.part_thresholds
    if isinstance(judge, PrmJudge) and judge.parts() and judge.card.memory is None:
        candidates = {name: _fit(judge.with_success_from(name), cases) for name in SUCCESS_SOURCES}
        source = choose_source(candidates)
        part_thresholds = {name: candidate.threshold for name, candidate in candidates.items()}
        chosen = candidates[source]
    else:  # other tasks only help to choose a source
        chosen = _fit(judge, replace(cases, under_other_task={}))
    judge.card.calibration = Calibration(
        success_threshold=chosen.threshold,
        successes=len(chosen.successes),
        real_failures=len(chosen.failures["real"]),
        truncated_successes=len(chosen.failures["cut short"]),
        success_source=source,
        part_thresholds=part_thresholds,
    )


def _cases(episodes: Sequence[Episode], progress_end: float, other_tasks: OtherTasks) -> _Cases:
    successes = [episode for episode in episodes if episode.labels.success]
    failures = [episode for episode in episodes if episode.labels.success is False]
    cut_short, under_other_task = {}, {}
    for number, episode in enumerate(successes):
        frame = _last_unfinished_frame(episode, progress_end)
        if frame is not None and len(failures) < MIN_EPISODES_OF_EACH_OUTCOME:
            cut_short[episode] = frame
        if others := other_tasks.of(episode.instruction):
            under_other_task[replace(episode, instruction=others[number % len(others)])] = -1
    return _Cases(
        successes=dict.fromkeys(successes, -1),
        real_failures=dict.fromkeys(failures, -1),
        cut_short=cut_short,
        still=dict.fromkeys(map(still, successes), -1),
        under_other_task=under_other_task,
    )


def _fit(judge: Judge, cases: _Cases) -> Candidate:
    """The threshold separates successes from failures, and stops a robot that never moves."""
    successes = _p_success(judge, cases.successes)
    failures = {
        "real": _p_success(judge, cases.real_failures),
        "cut short": _p_success(judge, cases.cut_short),
        "still": _p_success(judge, cases.still),
        "other task": _p_success(judge, cases.under_other_task),
    }
    threshold = best_threshold(successes, failures["real"] + failures["cut short"])
    if failures["still"]:
        highest_failing = np.quantile(failures["still"], 1 - _STILL_SHARE, method="inverted_cdf")
        threshold = max(threshold, min(float(highest_failing) + 1e-3, 1.0))
    return Candidate(threshold, successes, failures)


def _p_success(judge: Judge, ends: Ends) -> list[float]:
    read, _ = judge_in_batches(
        [*ends], lambda batch: judge.read_many(batch, [[ends[e]] for e in batch]), "Calibrating"
    )
    return [readings.p_success.item() for _, readings in read]


def _last_unfinished_frame(episode: Episode, progress_end: float) -> int | None:
    """The last frame that is still well short of the end."""
    progress = progress_targets(episode, progress_end)
    if progress is None or progress.min() > CLEARLY_UNFINISHED:
        return None
    return int(np.flatnonzero(progress <= CLEARLY_UNFINISHED)[-1])
