"""Normalised forms of a text, for deciding whether two texts are the same."""

import re
import unicodedata
from functools import lru_cache


def normalise_text(text: str) -> str:
    """The text with case, spacing and typography normalised, and without a closing full stop.

    Checkpoints store hashes of the result, so it must not change.
    """
    plain = unicodedata.normalize("NFKC", text).replace("’", "'")
    return " ".join(plain.casefold().split()).rstrip(".。!")


@lru_cache(maxsize=1 << 14)
def alphanumeric(text: str) -> str:
    """`normalise_text` without spaces or punctuation. A number keeps its sign and its point."""
    return re.sub(r"(?![-.]\d)[\W_]", "", normalise_text(text))
