"""The label table's `stages` column: names in order, as in `reach; grasp @ 40; place @ 95`.

The number is the stage's first frame. With names alone, the stages have no frames.
"""

import re
from collections.abc import Sequence

from densejudge.data_prep.episodes.episode import Stage
from densejudge.data_prep.tables.rows import Row
from densejudge.limits import MAX_EPISODE_FRAMES

_SEPARATORS = ("[;；\n]", "-?>|→", "[,，]")  # the first that the text has is the one in use


def read_stages(row: Row, column: str) -> tuple[Stage, ...] | None:
    """The last stage runs to the limit of an episode's length, until its video is opened."""
    cell = row.cells.get(column)
    text = "; ".join(map(str, cell)) if isinstance(cell, list) else row.phrase(column) or ""
    separator = next((s for s in _SEPARATORS if re.search(s, text)), _SEPARATORS[0])
    parts = [part.partition("@") for part in re.split(separator, text) if part.strip()]
    names, frames = [" ".join(p[0].split()) for p in parts], [p[2].strip() for p in parts]
    if not any(frames):
        return tuple(Stage(name, 0, 0) for name in names) or None
    frames[0] = frames[0] or "0"
    starts = [int(frame) for frame in frames if frame.isdecimal()]
    if len(starts) < len(names) or starts != sorted(set(starts)) or not all(names):
        raise row.refuse(
            column, "each stage needs a name and a later frame, as in reach @ 0; grasp @ 40"
        )
    return tuple(map(Stage, names, starts, [*starts[1:], MAX_EPISODE_FRAMES]))


def write_stages(stages: Sequence[Stage]) -> str:
    cells = []
    for stage in stages:
        name = stage.name.replace(";", ",").replace("@", "at")
        cells.append(f"{name} @ {stage.start}" if stage.stop > 0 else name)
    # A single name ends with the separator, so that a comma in it is not taken for one.
    return f"{cells[0]};" if len(cells) == 1 else "; ".join(cells)
