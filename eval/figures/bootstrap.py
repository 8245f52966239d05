"""A figure with its 95% interval, from resampling whole groups of episodes."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NotRequired, TypedDict

import numpy as np
from numpy.typing import NDArray

from densejudge.intervals import wilson_interval

RESAMPLES = 1000

Items = NDArray[np.intp]
Statistic = Callable[[Items], float]  # of the items at these indices, which may repeat


class Undefined(Exception):
    """Raised by a statistic that has no value on its data. The message says why."""


class Figure(TypedDict):
    value: float | None
    interval: list[float] | None  # None with a single group, where resampling says nothing
    n: int
    baselines: dict[str, float | None]
    undefined: NotRequired[str]


def estimate(
    statistic: Statistic,
    groups: Sequence[object],
    baselines: Mapping[str, Statistic] = {},
    n: int | None = None,
) -> Figure:
    """The statistic with its bootstrap interval. `groups` has each item's group: whole groups are
    resampled."""
    everything = np.arange(len(groups))
    figure = Figure(
        value=None,
        interval=None,
        n=len(groups) if n is None else n,
        baselines={name: _or_none(baseline, everything) for name, baseline in baselines.items()},
    )
    try:
        figure["value"] = float(statistic(everything))
    except Undefined as reason:
        figure["undefined"] = str(reason)
        return figure

    by_group: dict[object, list[int]] = {}
    for item, group in enumerate(groups):
        by_group.setdefault(group, []).append(item)
    members = list(by_group.values())
    if len(members) > 1:
        draws = np.random.default_rng(0).integers(len(members), size=(RESAMPLES, len(members)))
        values = [_or_none(statistic, np.array([i for g in d for i in members[g]])) for d in draws]
        defined = [value for value in values if value is not None]
        figure["interval"] = np.percentile(defined, [2.5, 97.5]).tolist()
    return figure


def paired_difference(this: Statistic, other: Statistic, groups: Sequence[object]) -> Figure:
    """`this` less `other` on the same resamples, with both of their values as its baselines."""
    baselines = {"this": this, "other": other}
    return estimate(lambda items: this(items) - other(items), groups, baselines)


def share(values: NDArray[np.floating], groups: Sequence[object]) -> Figure:
    """The mean of the values that are not NaN, which are each 0 or 1."""
    known = np.isfinite(values)
    mean = pooled_mean(np.nan_to_num(values).tolist(), known.tolist(), "no episode shows it")
    return widened_to_wilson(estimate(mean, groups, n=int(known.sum())))


def widened_to_wilson(figure: Figure) -> Figure:
    """For a share of `n` episodes. Resampling alone gives ten right in ten the interval 1 to 1."""
    if figure["value"] is None or figure["interval"] is None:
        return figure
    ends = [*figure["interval"], *wilson_interval(figure["value"], figure["n"])]
    return figure | {"interval": [min(ends), max(ends)]}


def _or_none(statistic: Statistic, items: Items) -> float | None:
    with suppress(Undefined):
        return float(statistic(items))
    return None


def statistic_of(metric: Callable[..., float], *columns: NDArray[Any]) -> Statistic:
    """A statistic that applies `metric` to columns that have one value for each item."""
    return lambda items: metric(*(column[items] for column in columns))


def pooled_mean(totals: Sequence[float], counts: Sequence[int], if_none: str) -> Statistic:
    """A statistic that divides the items' summed totals by their summed counts, as of frames."""
    total, count = np.array(totals, float), np.array(counts, float)

    def statistic(items: Items) -> float:
        if not count[items].sum():
            raise Undefined(if_none)
        return total[items].sum() / count[items].sum()

    return statistic
