"""The one exception that a user can cause."""


class UserError(Exception):
    """Bad input. The message is one line: where, what, and how to go on."""
