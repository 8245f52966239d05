"""When two texts count as one."""

import re
import unicodedata
from functools import lru_cache


@lru_cache(maxsize=1 << 14)
def bare(text: str) -> str:
    """Equal for texts that differ only in letter case, width, spacing or punctuation."""
    folded = unicodedata.normalize("NFKC", text).casefold()
    # A number keeps its sign and its point.
    return re.sub(r"(?![-.]\d)[\W_]", "", folded)
