"""--fps, --flip and --swap_red_blue: what the user knows, and the files omit or have wrong."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from densejudge.data_prep.readers.options.per_path import values_by_path
from densejudge.data_prep.tables.rows import BOOLEANS
from densejudge.limits import MAX_FPS, MIN_FPS

# One value for all paths, a text such as "aloha=50,umi=60", or a value for each path.
Rates = float | str | Mapping[str, float] | None
Switches = bool | str | Mapping[str, bool] | None


@dataclass(frozen=True)
class Corrections:
    """What the user says of one dataset's stored frames. None leaves it to the reader.

    They describe the files, so `flip` does not turn frames over again if the reader knows that
    their layout is upside down.
    """

    fps: float | None = None
    flip: bool | None = None
    swap_red_blue: bool | None = None


def corrections_by_path(
    paths: Sequence[str], fps: Rates, flip: Switches, swap_red_blue: Switches
) -> dict[str, Corrections]:
    a_rate = (
        f"a number from {MIN_FPS} to {MAX_FPS:,}, such as 29.97, or name each folder, as in "
        "aloha=50,umi=60"
    )
    a_switch = "true or false, or name each folder, as in libero=true"
    rates = values_by_path("--fps", fps, paths, _parse_rate, a_rate)
    flips = values_by_path("--flip", flip, paths, BOOLEANS.__getitem__, a_switch)
    swaps = values_by_path("--swap_red_blue", swap_red_blue, paths, BOOLEANS.__getitem__, a_switch)
    return {path: Corrections(rates.get(path), flips.get(path), swaps.get(path)) for path in paths}


def _parse_rate(text: str) -> float:
    if not MIN_FPS <= float(text) <= MAX_FPS:
        raise ValueError(text)
    return float(text)
