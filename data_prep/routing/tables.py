"""A registry and a test file are both tables of wordings: `instruction,wording`."""

import logging
from pathlib import Path
from typing import NamedTuple

from densejudge.data_prep.language.normalisation import alphanumeric
from densejudge.data_prep.tables.rows import read_rows, refuse_misspelt
from densejudge.errors import UserError

log = logging.getLogger(__name__)

SAMPLE_REGISTRY = Path(__file__).with_name("registry.csv")
SAMPLE_TEST = Path(__file__).with_name("test.csv")
REFUSE = "refuse"
_COLUMNS = {"instruction", "wording", "type", "split"}


class Entry(NamedTuple):
    instruction: str | None  # None if the wording is to be refused
    wording: str
    type: str | None
    reserved: bool  # for testing
    where: str


def read_entries(path: Path) -> list[Entry]:
    rows = read_rows(path, "wording")
    present = {name for row in rows for name in row.cells}
    refuse_misspelt(path, present - _COLUMNS, _COLUMNS - present)
    entries, spellings = [], dict[str, str | None]({REFUSE: None})
    for row in rows:
        instruction, wording = row.instruction("instruction"), row.instruction("wording")
        if not (instruction and wording and alphanumeric(instruction) and alphanumeric(wording)):
            raise UserError(
                f"{row.where}: fill in both the instruction and the wording. For a wording that "
                f"no task should get, the instruction is {REFUSE}."
            )
        reserved = row.choice("split", {"train": False, "test": True}, "train or test")
        task = spellings.setdefault(alphanumeric(instruction), instruction)
        type = (row.words("type") or "").lower() or None
        entries.append(Entry(task, wording, type, bool(reserved), row.where))
    if not entries:
        raise UserError(f"{path}: it has no rows. Add some under the header instruction,wording.")
    return entries


def read_registry(path: Path) -> dict[str, str | None]:
    """Each template with its task's instruction, which is a template too. None is to refuse."""
    entries = read_entries(path)
    templates = {
        alphanumeric(e.instruction): (e.instruction, e.instruction)
        for e in entries
        if e.instruction
    }
    if not templates:
        raise UserError(f"{path}: every row is to be refused. Add the templates of a task.")
    registry: dict[str, tuple[str, str | None]] = dict(templates)
    for entry in entries:
        if entry.reserved:
            continue
        _, task = registry.setdefault(
            alphanumeric(entry.wording), (entry.wording, entry.instruction)
        )
        if task != entry.instruction:
            raise UserError(
                f"{entry.where}: {entry.wording!r} already stands for {task or REFUSE!r}. A "
                "template can have one task only; remove or reword one of the two."
            )
    if reserved := sum(entry.reserved for entry in entries):
        log.info(f"{path}: {reserved} wording(s) are reserved for testing, and are not templates.")
    return dict(registry.values())
