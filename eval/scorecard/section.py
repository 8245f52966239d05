"""The shape that all sections of a scorecard share."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

import numpy as np
from tqdm.auto import tqdm

from densejudge.errors import FatalError, UserError
from densejudge.eval.figures.bootstrap import Figure, share
from densejudge.eval.figures.metrics import BoolArray
from densejudge.processes import is_first_process, share_out

if TYPE_CHECKING:  # an audit of ready curves does not wait for torch
    from densejudge.models.verdict import Grade

Section = dict[str, Any]
Scorecard = dict[str, Any]

OK = "ok"
NOT_ASKED = "it is not among --sections."


class _HasId(Protocol):
    @property
    def id(self) -> str: ...


Item = TypeVar("Item", bound=_HasId)
Result = TypeVar("Result")


def completed_section(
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


def unfamiliar_figure(grades: Sequence["Grade | None"], groups: Sequence[int]) -> Section:
    """The share of grades that are marked as unfamiliar, if the judge can tell."""
    familiar = np.array([grade and grade.familiar for grade in grades], float)
    return {} if np.isnan(familiar).all() else {"unfamiliar": share(1 - familiar, groups)}


def recall_figure(truth: BoolArray, verdicts: BoolArray, groups: Sequence[int]) -> Figure:
    """The share of true successes that reach the threshold."""
    return share(np.where(truth, verdicts, np.nan), groups)


def not_run(reason_and_remedy: str) -> Section:
    return {"status": f"not run: {reason_and_remedy}"}


def judge_in_batches(
    items: Sequence[Item],
    judge_batch: Callable[[list[Item]], Sequence[Result]],
    title: str,
    batch_size: int = 16,
) -> tuple[list[tuple[Item, Result]], dict[str, str]]:
    """Each item with its result, and by id, the cause for each that could not be judged.

    `judge_batch` returns one result for each item. If it raises a `UserError`, the batch's items
    are tried again one at a time, so that a broken video costs only its own result.

    The items are shared out over the processes, so every process must call this with the same.
    """

    def attempt(batch: list[Item]) -> list[Result | UserError]:
        try:
            return [result for _, result in zip(batch, judge_batch(batch), strict=True)]
        except FatalError:
            raise
        except UserError as error:
            cause = str(error)  # the error's traceback would keep the decoded frames in memory
        if len(batch) == 1:
            return [UserError(cause)]
        return [outcome for item in batch for outcome in attempt([item])]

    def judge_share(shared: Sequence[Item]) -> list[Result | UserError]:
        outcomes: list[Result | UserError] = []
        hidden = None if is_first_process() else True
        with tqdm(total=len(shared), desc=title, leave=False, disable=hidden) as progress_bar:
            for start in range(0, len(shared), batch_size):
                batch = list(shared[start : start + batch_size])
                outcomes += attempt(batch)
                progress_bar.update(len(batch))
        return outcomes

    ids = [item.id for item in items]
    outcomes = list(zip(items, share_out(items, judge_share, ids), strict=True))
    return (
        [(item, result) for item, result in outcomes if not isinstance(result, UserError)],
        {item.id: str(error) for item, error in outcomes if isinstance(error, UserError)},
    )


def judge_each(
    items: Sequence[Item], judge_one: Callable[[Item], Result], title: str
) -> tuple[list[tuple[Item, Result]], dict[str, str]]:
    """`judge_in_batches`, for work that takes one item at a time."""
    return judge_in_batches(items, lambda batch: [judge_one(batch[0])], title, batch_size=1)
