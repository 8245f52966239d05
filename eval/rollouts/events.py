"""The moments that explain an episode: its deepest fall, its longest stall, and how it ends."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from densejudge.data_prep.episodes.episode import FloatArray
from densejudge.deploy.watching import SMALLEST_REGRESSION
from densejudge.eval.rollouts.curves import Span

_LITTLE_PROGRESS, _NEARLY_DONE = 0.1, 0.9


class Event(NamedTuple):
    point: int  # where on the curve it begins
    text: str


class Finish(NamedTuple):
    """The point at which a success was done, and who says so."""

    point: int
    by: Literal["label", "judge"] | None  # None: it is a guess, from where the curve levels off


def main_events(
    smoothed: FloatArray, spans: Sequence[Span], finish: Finish | None, seconds: FloatArray | None
) -> list[Event]:
    """In order. `smoothed` starts at point 0, and only a success has a `finish`."""
    last = len(smoothed) - 1

    def at(point: int) -> str:
        return f"point {point}" if seconds is None else f"{seconds[point]:.1f} s"

    def describe(span: Span) -> str:
        kind, start, end = span
        if kind == "regression":
            return f"fell from {smoothed[start]:.0%} to {smoothed[end]:.0%} after {at(start)}"
        until = "on" if end == last else f"to {at(end)}"
        return f"stalled at {smoothed[end]:.0%} from {at(start)} {until}"

    falls = sorted(
        (s for s in spans if s.kind == "regression"),
        key=lambda s: smoothed[s.start] - smoothed[s.end],
    )
    # Standing still once the task is done is no fault.
    stalls = [s for s in spans if s.kind == "stall" and (finish is None or s.start < finish.point)]
    worst = falls[-1:] + sorted(stalls, key=lambda s: s.end - s.start)[-1:]
    events = [Event(span.start, describe(span)) for span in worst]
    if finish and finish.by:
        done = "labelled as done" if finish.by == "label" else "done"
        events.append(Event(finish.point, f"{done} at {at(finish.point)}"))
    elif not any(span.end == last for span in worst):
        events.append(Event(last, f"ended at {smoothed[-1]:.0%}"))
    return sorted(events, key=lambda event: event.point)


def how_it_failed(smoothed: FloatArray, spans: Sequence[Span]) -> str:
    """A cause of failure, as far as a curve can show one. `smoothed` starts at point 0."""
    if smoothed.max() < _LITTLE_PROGRESS:
        return "made no progress"
    if round(smoothed.max() - smoothed[-1], 9) >= SMALLEST_REGRESSION:
        return "lost progress"
    if smoothed[-1] >= _NEARLY_DONE:
        return "ended near the goal"
    if any(span.kind == "stall" and span.end == len(smoothed) - 1 for span in spans):
        return "stalled"
    return "ended unfinished"
