"""The exception that a user can cause."""

import errno


class UserError(Exception):
    """Bad input. The message is one line: where, what, and how to go on."""


class FatalError(UserError):
    """It would come again with every episode, so it stops the run and skips none."""


def is_full_disk(error: Exception) -> bool:
    """safetensors and torch write files themselves, and say so only in their messages."""
    if isinstance(error, OSError):
        return error.errno in (errno.ENOSPC, errno.EDQUOT)
    signs = ("No space left", "quota exceeded", "file write failed", "unexpected pos", "iostream")
    return any(sign in str(error) for sign in signs)
