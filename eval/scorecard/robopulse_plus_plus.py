"""The `robopulse_plus_plus` section: does progress rise and fall where people say that it does?"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from densejudge.data_prep.episodes.episode import Episode, FloatArray, Segment
from densejudge.data_prep.readers.benchmarks.robopulse_plus_plus import PUBLISHED_ID
from densejudge.eval.figures import metrics
from densejudge.eval.figures.bootstrap import Figure, Undefined, estimate, statistic_of
from densejudge.eval.scorecard.section import Section, completed_section, judge_in_batches, not_run
from densejudge.eval.scorecard.start_distance import start_distance
from densejudge.models.judge import Judge

RISING, FLAT, FALLING = 1, 0, -1
PUBLISHED = {
    # PRM-as-a-Judge 1.5, arXiv 2608.14284
    "Robo-Dopamine's macro F1": 0.77,
    "Robometer's macro F1": 0.69,
    # Measured by a third party
    "Robo-Dopamine 2.0 8B's AUC": 0.717,
    "Robometer-4B's AUC": 0.630,
}
# These identify the published set, wherever it was downloaded to.
PUBLISHED_COUNTS = {"episodes": 700, "frames": 17_052, "rising": 1130, "flat": 537, "falling": 577}

_NAMES = {RISING: "rising", FLAT: "flat", FALLING: "falling"}
_AVERAGED_STEPS = 5
_EDGE_STEPS = 2  # left out at each end of an interval
_JUDGE = "judge"

Directions = NDArray[np.intp]
Metric = Callable[[Directions, FloatArray], float]  # of the true directions, and the changes
Curves = Mapping[str, FloatArray]  # the judge's and each baseline's, over all of an episode


class _Changes(NamedTuple):
    """Changes of progress: over whole intervals, or over their single steps."""

    episodes: NDArray[np.intp]
    directions: Directions
    by_method: dict[str, FloatArray]

    def figure(self, metric: Metric, *directions: int) -> Figure:
        """Among the changes that have one of these true directions."""
        at = np.isin(self.directions, directions)
        statistics = {
            method: statistic_of(metric, self.directions[at], changes[at])
            for method, changes in self.by_method.items()
        }
        return estimate(statistics.pop(_JUDGE), self.episodes[at].tolist(), statistics)


def robopulse_plus_plus_section(
    judge: Judge, episodes: Sequence[Episode], *, data: str, unread: Mapping[str, str] = {}
) -> Section:
    unlabelled = {e.id: "it has no segments" for e in episodes if not e.labels.segments}
    results, dropped = judge_in_batches(
        [_led_by_first_view(episode) for episode in episodes if episode.labels.segments],
        lambda batch: list(map(_curves, batch, judge.progress_many(batch))),
        "RoboPulse++",
    )
    if not results:
        return not_run(next(iter(dropped.values()), "no episode that is new to it has segments."))
    intervals, steps = _changes(results, _over_interval), _changes(results, _smoothed_steps)
    counts = _counts([episode for episode, _ in results])
    is_published = counts == PUBLISHED_COUNTS

    notes = [
        "The figures by step follow the paper, whose scoring code is not public. Leaving out flat "
        "intervals, and counting no change as wrong, are densejudge's choices."
    ]
    if not is_published:
        notes.append("This is not the whole published benchmark, so its figures are not shown.")
    if single := sum(counts[name] for name in _NAMES.values()) - len(intervals.directions):
        notes.append(f"{single} intervals of one frame have no change, and are left out.")
    if broken := sum(int(np.isnan(curves[_JUDGE]).sum()) for _, curves in results):
        notes.append(f"{broken} answers could not be read. Changes that need them count as wrong.")
    return completed_section(
        PUBLISHED_ID if is_published else data,
        len(results),
        {**unread, **unlabelled, **dropped},
        notes,
        adapted=judge.native != "progress",
        counts=counts,
        by_step={
            "macro_f1": steps.figure(_macro_f1, RISING, FALLING),
            "accuracy": steps.figure(_accuracy, RISING, FALLING),
        },
        by_interval={
            "auc": intervals.figure(_auc, RISING, FALLING),
            "accuracy": intervals.figure(_accuracy, RISING, FALLING),
            "rising": intervals.figure(_accuracy, RISING),
            "falling": intervals.figure(_accuracy, FALLING),
        },
        flat={
            "below_rising": intervals.figure(_auc, RISING, FLAT),
            "above_falling": intervals.figure(_auc, FLAT, FALLING),
            "drift": intervals.figure(_mean_size, FLAT),
        },
        **({"published": PUBLISHED} if is_published else {}),
    )


def _led_by_first_view(episode: Episode) -> Episode:
    """Its views are only numbered, so a trained judge could not tell which is its main camera."""
    return replace(episode, origin=replace(episode.origin, cameras_chosen=True))


def _curves(episode: Episode, progress: FloatArray) -> Curves:
    return {
        _JUDGE: np.asarray(progress, float),
        "clock": np.linspace(0, 1, len(episode)),
        "start_distance": start_distance(episode, range(len(episode))),
    }


def _counts(episodes: Sequence[Episode]) -> dict[str, int]:
    directions = Counter(s.direction for e in episodes for s in e.labels.segments or ())
    return {
        "episodes": len(episodes),
        "frames": sum(map(len, episodes)),
        **{name: directions[direction] for direction, name in _NAMES.items()},
    }


def _over_interval(curve: FloatArray, segment: Segment) -> FloatArray:
    start, end, _ = segment
    return np.array([curve[end] - curve[start]] if end > start else [])


def _smoothed_steps(curve: FloatArray, segment: Segment) -> FloatArray:
    """For each inner step of the interval, the mean of that step and the four before it."""
    arrivals = np.arange(segment.start + 1 + _EDGE_STEPS, segment.end + 1 - _EDGE_STEPS)
    earlier = np.maximum(arrivals - _AVERAGED_STEPS, 0)
    return (curve[arrivals] - curve[earlier]) / (arrivals - earlier)


def _changes(
    results: Sequence[tuple[Episode, Curves]], measure: Callable[[FloatArray, Segment], FloatArray]
) -> _Changes:
    segments = [
        (number, segment, curves)
        for number, (episode, curves) in enumerate(results)
        for segment in episode.labels.segments or ()
    ]
    by_method = {
        method: [measure(curves[method], segment) for _, segment, curves in segments]
        for method in results[0][1]
    }
    sizes = list(map(len, by_method[_JUDGE]))
    return _Changes(
        np.repeat([number for number, _, _ in segments], sizes),
        np.repeat([segment.direction for _, segment, _ in segments], sizes),
        {method: np.concatenate(changes) for method, changes in by_method.items()},
    )


def _says_rising(directions: Directions, changes: FloatArray) -> metrics.BoolArray:
    """A tie, or a NaN, is neither direction, and so is wrong."""
    return np.where(abs(changes) > 0, changes > 0, directions != RISING)


def _accuracy(directions: Directions, changes: FloatArray) -> float:
    return metrics.accuracy(directions == RISING, _says_rising(directions, changes))


def _macro_f1(directions: Directions, changes: FloatArray) -> float:
    truth, given = directions == RISING, _says_rising(directions, changes)
    if truth.all() or not truth.any():
        raise Undefined(f"it needs rising and falling intervals of over {2 * _EDGE_STEPS} steps")
    return (metrics.f1(truth, given) + metrics.f1(~truth, ~given)) / 2


def _auc(directions: Directions, changes: FloatArray) -> float:
    """The chance that an interval of the higher direction has the larger change."""
    is_higher = directions == directions.max(initial=FALLING)
    most_wrong = np.where(is_higher, -np.inf, np.inf)
    return metrics.auc(is_higher, np.where(np.isnan(changes), most_wrong, changes))


def _mean_size(_: Directions, changes: FloatArray) -> float:
    if not len(changes):
        raise Undefined("no interval is flat")
    return float(np.nan_to_num(abs(changes), nan=1).mean())
