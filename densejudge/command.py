"""What every command shares: its argument parser, its console and how it ends."""

import argparse
import io
import logging
import re
import signal
import sys
from collections.abc import Callable, Sequence
from difflib import get_close_matches
from typing import NoReturn

from rich.console import Console

from densejudge.errors import UserError, is_full_disk
from densejudge.folders import holding_folders
from densejudge.processes import exit_together, is_first_process

Main = Callable[[Sequence[str] | None], None]

# Markup is off so that brackets in a user's instruction or path are printed as they are.
console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """Suggest the flag that an unknown one is nearest to."""
        unknown = re.match(r"unrecognized arguments:.*? (--[\w-]+)", message)
        if unknown and (close := get_close_matches(unknown[1], self._option_string_actions, n=1)):
            message += f". Did you mean {close[0]}?"
        super().error(message)


def new_parser(description: str | None) -> argparse.ArgumentParser:
    """A parser that takes no abbreviations, so that a misspelt flag cannot pass for another."""
    return _Parser(
        description=description,
        allow_abbrev=False,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )


def add_threads_flag(parser: argparse.ArgumentParser) -> None:
    def count(text: str) -> int:
        if not text.isdecimal() or int(text) < 1:
            raise argparse.ArgumentTypeError("give a whole number, 1 or more")
        return int(text)

    parser.add_argument("--threads", type=count, help="CPU threads. By default all cores.")


def run(main: Main, argv: Sequence[str] | None = None) -> None:
    """Run a command with the package's log on the terminal, and a user's error as one line."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A terminal may lack Φ, or Chinese. A job's log file should get each line at once.
        sys.stdout.reconfigure(errors="backslashreplace", line_buffering=True)
    log = logging.getLogger("densejudge")
    log.addHandler(logging.StreamHandler(sys.stdout))
    log.setLevel(logging.INFO if is_first_process() else logging.ERROR)
    console.quiet = not is_first_process()
    log.propagate = False
    try:
        with holding_folders():
            main(argv)
        exit_together()
    except KeyboardInterrupt:
        print("\nStopped.", file=sys.stderr)
        sys.exit(128 + signal.SIGINT)
    except UserError as error:
        sys.exit(f"error: {error}")
    except OSError as error:
        if not is_full_disk(error):
            raise
        sys.exit(
            f"error: {error.filename or 'the output'}: {error.strerror}. Make room, and retry."
        )
