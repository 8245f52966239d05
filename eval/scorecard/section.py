"""The shape that all sections of a scorecard share."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Protocol, TypeVar

from tqdm.auto import tqdm

from densejudge.errors import UserError

Section = dict[str, Any]
Scorecard = dict[str, Any]

OK = "ok"


class _HasId(Protocol):
    @property
    def id(self) -> str: ...


Item = TypeVar("Item", bound=_HasId)
Result = TypeVar("Result")


def ran(
    data: str, n: int, dropped: Mapping[str, str], notes: Iterable[str], **figures: Any
) -> Section:
    """`dropped` maps each item that was left out to the cause."""
    return {
        "status": OK,
        "data": data,
        "n": n,
        "dropped": len(dropped),
        "dropped_causes": dict(dropped),
        "notes": list(notes),
        **figures,
    }


def not_run(reason_and_remedy: str) -> Section:
    return {"status": f"not run: {reason_and_remedy}"}


def judge_each(
    items: Sequence[Item], judge_one: Callable[[Item], Result], title: str
) -> tuple[list[tuple[Item, Result]], dict[str, str]]:
    """Each item with its result, and the cause for each that could not be judged."""
    results, dropped = [], {}
    for item in tqdm(items, desc=title, leave=False, disable=None):
        try:
            results.append((item, judge_one(item)))
        except UserError as error:
            dropped[item.id] = str(error)
    return results, dropped
