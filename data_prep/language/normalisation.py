"""Normalised forms of a text, for deciding whether two texts are the same."""

import re
import unicodedata
from functools import lru_cache

_FUNCTION_WORDS = frozenset(
    {"a", "an", "the", "it", "its", "them", "this", "that", "your", "my", "me", "please", "is"}
    | {"and", "then", "to", "of", "on", "onto", "in", "into", "at", "from", "with", "by", "for"}
    | {"把", "的", "将", "请", "到", "在"}
)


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


def content_words(text: str) -> set[str]:
    """The words that say what a task is, without a plural's s. A Chinese character is one word.

    Checkpoints store hashes of the result, so it must not change.
    """
    words = re.findall(r"[\u3400-\u9fff]|[^\W\d_\u3400-\u9fff]+", normalise_text(text))
    return {word.removesuffix("s") or word for word in words if word not in _FUNCTION_WORDS}
