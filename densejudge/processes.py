"""Share work out over the processes that `accelerate launch` started. One alone needs no torch."""

import atexit
import hashlib
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta
from typing import TypeVar

from densejudge.errors import UserError

T = TypeVar("T")
R = TypeVar("R")

# One process may have a share that takes far longer than another's.
DISTRIBUTED_TIMEOUT = timedelta(hours=4)
_EVERYWHERE = "This is raised on every process."
_in_lockstep = ContextVar("in_lockstep", default=False)


def process_count() -> int:
    # A cluster may set WORLD_SIZE for a whole job; only a launcher sets LOCAL_RANK too.
    return int(os.environ.get("WORLD_SIZE", 1)) if "LOCAL_RANK" in os.environ else 1


def process_number() -> int:
    return int(os.environ["RANK"]) if process_count() > 1 else 0


def is_first_process() -> bool:
    """The one that prints, and writes the results."""
    return process_number() == 0


def all_gather(value: T) -> list[T]:
    """Every process's value, in their order. All must call this, and each waits for the rest."""
    if process_count() == 1:
        return [value]
    from accelerate.utils import gather_object

    join_processes()
    return gather_object([value])


def require_agreement(value: object, subject: str) -> None:
    """A file that one process alone failed to read would put the others' results out of step."""
    if process_count() > 1:
        _require_equal(all_gather(_digest(value)), subject)


def _digest(value: object) -> bytes:
    return hashlib.sha256(repr(value).encode()).digest()


def _require_equal(digests: Sequence[bytes], subject: str) -> None:
    if len(set(digests)) > 1:
        raise UserError(
            f"the processes disagree on {subject}. Give every node the same files, and try again."
        )


def is_raised_everywhere(error: Exception) -> bool:
    """Only then may a process go on after it: otherwise the others are waiting for this one."""
    return process_count() == 1 or _EVERYWHERE in getattr(error, "__notes__", ())


def join_processes() -> None:
    """Connect to the others, and take this process's own GPU."""
    if process_count() > 1:
        import torch
        from accelerate import PartialState

        if not torch.distributed.is_initialized():
            PartialState(cpu=not torch.cuda.is_available(), timeout=DISTRIBUTED_TIMEOUT)


def exit_together() -> None:
    """End a launch whose work is done. With one process, this does nothing.

    PyTorch's threads outlive the process group. One that wakes while Python is shutting down aborts
    the process, and the launcher then reports a failed run. So the exit handlers run, and the rest
    of the shutdown is skipped.
    """
    if process_count() == 1:
        return
    from torch import distributed

    if distributed.is_initialized():
        distributed.barrier()
        distributed.destroy_process_group()
        atexit._run_exitfuncs()
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(0)


@contextmanager
def in_lockstep() -> Iterator[None]:
    """Inside this block nothing is shared out: every process does all of the work.

    A model that ZeRO-3 has partitioned can only be run by all processes together.
    """
    token = _in_lockstep.set(True)
    try:
        yield
    finally:
        _in_lockstep.reset(token)


def share_out(
    items: Sequence[T], work: Callable[[Sequence[T]], list[R]], ids: Sequence[str] = ()
) -> list[R]:
    """A result for each item, on every process, though `work` saw the item on only one.

    If `work` fails on one process it fails on all, so that none is left waiting. `work` must not
    wait for another process. The items' `ids` are sent with the results, to check that every
    process had the same items.
    """
    count = process_count()
    if count == 1:
        return work(items)
    if _in_lockstep.get():
        require_agreement((len(items), list(ids)), "which items can be read")
        return work(items)
    try:
        share, failure = work(items[process_number() :: count]), None
    except Exception as error:
        share, failure = [], error
    sent = (_digest((len(items), list(ids))), share, failure)
    digests, shares, failures = zip(*all_gather(sent), strict=True)
    _require_equal(digests, "which items can be read")
    if failure := failure or next(filter(None, failures), None):
        failure.add_note(_EVERYWHERE)
        raise failure
    return [shares[at % count][at // count] for at in range(len(items))]
