"""The GPUs that `--dry_run --gpus` can estimate for. Nothing here imports torch."""

import re
from dataclasses import dataclass

from densejudge.errors import UserError

# Nominal gigabytes, dense bf16 TFLOP/s, and TB/s of memory. A data centre's card is the SXM one.
_CARDS = {
    "B200": (180, 2250, 8.0),
    "H200": (141, 989, 4.8),
    "H100": (80, 989, 3.35),
    "A100": (80, 312, 2.04),
    "A100-40GB": (40, 312, 1.56),
    "L40S": (48, 362, 0.86),
    "A6000": (48, 155, 0.77),
    "RTX4090": (24, 165, 1.01),
    "L4": (24, 121, 0.30),
}
CARD_NAMES = ", ".join(_CARDS)


@dataclass(frozen=True)
class Gpus:
    count: int
    name: str
    gigabytes: float
    teraflops: float
    terabytes_per_second: float

    @classmethod
    def parse(cls, text: str) -> "Gpus":
        """From a text such as `8xH100`, or `H100` for one."""
        count, card = re.fullmatch(r"(?:([0-9]+) *[X×*])?(.*)", text.strip().upper(), re.S).groups()  # type: ignore[union-attr]
        name = card.replace(" ", "")
        if name not in _CARDS or int(count or 1) < 1:
            raise UserError(
                f"--gpus is {text!r}. Write a number and a card, such as 8xH100. The cards: "
                f"{CARD_NAMES}. For another, name the one that is most like it."
            )
        return cls(int(count or 1), name, *_CARDS[name])
