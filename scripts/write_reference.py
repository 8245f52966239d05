"""Write docs/reference.md, the flags and recipe keys of every command, from their parsers."""

import argparse
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from importlib import import_module
from pathlib import Path
from typing import NoReturn
from unittest.mock import patch

from densejudge.cli import COMMANDS
from densejudge.command import new_parser, run
from densejudge.settings import Settings

PAGE = Path(__file__).resolve().parents[1] / "docs/reference.md"
_OPENING = """# Flags and recipe keys

`scripts/write_reference.py` writes this page from the code. `densejudge COMMAND --help` prints the
same text.

For the three trainers, each flag is also a recipe key: `--max_steps 100` is `max_steps: 100`. The
default below holds when neither the recipe nor a flag sets the key. Every argument of
`transformers.TrainingArguments` is a key too.
"""

Rows = tuple[str, ...]


class _Parsing(Exception):
    """Carries a command's parser out of its `main`."""


def main(argv: Sequence[str] | None = None) -> None:
    new_parser(__doc__).parse_args(argv)
    PAGE.write_text(reference(), encoding="utf-8")


def reference() -> str:
    """A group of flags that several commands share is listed once, at the end."""
    parsers = {name: _parser_of(module) for name, (module, _) in COMMANDS.items()}
    groups = {name: _groups(parser) for name, parser in parsers.items()}
    uses = Counter(rows for of_command in groups.values() for title, rows in of_command if title)
    shared: dict[Rows, str] = {}
    lines = [_OPENING]
    for name, parser in parsers.items():
        lines += [f"## densejudge {name}\n", f"{(parser.description or '').strip()}\n"]
        lines += _table([row for _, rows in groups[name] if uses[rows] < 2 for row in rows])
        titles = [shared.setdefault(r, t.capitalize()) for t, r in groups[name] if uses[r] > 1]
        if links := [f"[{t.lower()}](#{t.lower().replace(' ', '-')})" for t in titles]:
            lines.append(f"It also takes the flags of {', '.join(links)}.\n")
    for rows, title in shared.items():
        lines += [f"## {title}\n", *_table(rows)]
    return "\n".join(lines)


def _parser_of(module: str) -> argparse.ArgumentParser:
    def stop(parser: argparse.ArgumentParser, *_: object) -> NoReturn:
        raise _Parsing(parser)

    command = import_module(f"densejudge.{module}")
    try:
        with patch.object(argparse.ArgumentParser, "parse_known_args", stop):
            command.main([])
    except _Parsing as parsing:
        return parsing.args[0]
    sys.exit(f"{module} parses no flags.")


def _groups(parser: argparse.ArgumentParser) -> list[tuple[str, Rows]]:
    """The groups that argparse makes itself have no title here."""
    defaults = dict(_defaults(Settings))
    return [
        (
            "" if group in (parser._positionals, parser._optionals) else str(group.title),
            tuple(
                _row(action, defaults.get((action.dest, _plain(action.help)), action.default))
                for action in group._group_actions
                if action.dest != "help" and action.help != argparse.SUPPRESS
            ),
        )
        for group in parser._action_groups
    ]


def _defaults(settings: type[Settings]) -> Iterator[tuple[tuple[str, str], object]]:
    """By name and description, since a setting's flag does not carry its default."""
    for name, field in settings.model_fields.items():
        if not field.is_required() and field.default_factory is None:
            yield (name, _plain(field.description)), field.default
    for subclass in settings.__subclasses__():
        yield from _defaults(subclass)


def _row(action: argparse.Action, default: object) -> str:
    name = action.option_strings[0] if action.option_strings else str(action.metavar or action.dest)
    if isinstance(default, list):
        default = " ".join(map(str, default))
    shown = str(default).lower() if isinstance(default, bool) else default
    shown = "" if shown in (None, "", argparse.SUPPRESS) else f"`{shown}`"
    meaning = _plain(action.help).replace("|", "\\|").replace("<", "&lt;")
    return f"| `{name}` | {shown} | {meaning} |"


def _plain(help: str | None) -> str:
    return " ".join((help or "").replace("%%", "%").split())


def _table(rows: Sequence[str]) -> list[str]:
    return ["| Flag | Default | Meaning |", "|---|---|---|", *rows, ""]


if __name__ == "__main__":
    run(main)
