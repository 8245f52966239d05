"""The shape that all sections of a scorecard share."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Protocol, TypeVar

from tqdm.auto import tqdm

from densejudge.errors import UserError
from densejudge.processes import is_first_process, require_agreement, share_out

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
    """Each item with its result, and the cause for each that could not be judged.

    The items are shared out over the processes, which must all give the same.
    """

    def attempt(item: Item) -> Result | UserError:
        try:
            return judge_one(item)
        except UserError as error:
            return UserError(str(error))  # without the frames that its traceback would keep

    def judge_share(share: Sequence[Item]) -> list[Result | UserError]:
        hidden = None if is_first_process() else True
        return [attempt(item) for item in tqdm(share, desc=title, leave=False, disable=hidden)]

    require_agreement([item.id for item in items], "which items can be read")
    outcomes = list(zip(items, share_out(items, judge_share), strict=True))
    return (
        [(item, result) for item, result in outcomes if not isinstance(result, UserError)],
        {item.id: str(error) for item, error in outcomes if isinstance(error, UserError)},
    )
