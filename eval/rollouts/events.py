"""The moments that explain an episode: its deepest fall, its longest stall, and how it ends."""

from collections.abc import Sequence
from typing import NamedTuple

from densejudge.data_prep.episodes.episode import FloatArray
from densejudge.eval.rollouts.curves import Span


class Event(NamedTuple):
    point: int  # where on the curve it begins
    text: str


def main_events(
    smoothed: FloatArray, spans: Sequence[Span], done: int | None, seconds: FloatArray | None
) -> list[Event]:
    """In order. `smoothed` starts at point 0, and `done` is a success's finishing point."""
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
    stalls = [s for s in spans if s.kind == "stall" and (done is None or s.start < done)]
    worst = falls[-1:] + sorted(stalls, key=lambda s: s.end - s.start)[-1:]
    events = [Event(span.start, describe(span)) for span in worst]
    if done is not None:
        events.append(Event(done, f"done at {at(done)}"))
    elif not any(span.end == last for span in worst):
        events.append(Event(last, f"ended at {smoothed[-1]:.0%}"))
    return sorted(events, key=lambda event: event.point)
