"""`densejudge GROUP COMMAND`: the scripts of the repository, for an installed package."""

import sys
from collections.abc import Sequence
from importlib import import_module
from runpy import run_module

from densejudge import __version__
from densejudge.command import new_parser, run

COMMANDS = {
    "data check": ("data_prep.check", "say what a dataset holds and what is wrong with it"),
    "data label": ("eval.label", "have a judge write labels, marked as model-labelled"),
    "data simulate": ("data_prep.simulate", "write simulated episodes with true labels"),
    "data rank_guided": ("data_prep.rank_guided", "fit scores to people's rankings"),
    "data paraphrase": ("data_prep.paraphrase", "write and check other wordings of instructions"),
    "data route": ("data_prep.route", "match free instructions to a registry of templates"),
    "train few_shot": ("train.few_shot", "fit a judge to a few examples, in minutes"),
    "train prm": ("train.prm", "train a progress judge"),
    "train autoeval_s": ("train.autoeval_s", "train a grader of quality, success and source"),
    "train autoeval_p": ("train.autoeval_p", "train a grader that reasons first, with GRPO"),
    "train download": ("train.download", "fetch all that a recipe needs, for an offline node"),
    "train export": ("train.export", "write a judge for others, to a folder or the Hub"),
    "eval checkpoint": ("eval.checkpoint", "write a checkpoint's scorecard"),
    "eval audit": ("eval.audit", "rank policies by their rollouts, and write a report"),
    "eval score": ("eval.score", "give the progress of a video or a dataset, with a plot"),
    "eval curate": ("eval.curate", "say which episodes to drop, and where to trim the rest"),
    "serve": ("eval.serve", "serve a judge over HTTP, for a robot loop"),
}
# These answer --help before they import torch, but only when they are run as scripts.
_RUN_AS_SCRIPTS = ("train prm", "train autoeval_s", "train autoeval_p", "eval checkpoint")


def main(argv: Sequence[str] | None = None) -> None:
    words = list(sys.argv[1:] if argv is None else argv)
    length = 1 if words and words[0] in COMMANDS else 2
    name = " ".join(words[:length])
    if name not in COMMANDS:
        listing = "\n".join(f"  {name:<20}{purpose}" for name, (_, purpose) in COMMANDS.items())
        parser = new_parser(f"Dense judges of robot episodes.\n\ncommands:\n{listing}")
        parser.usage = "densejudge GROUP COMMAND [--help] ..."
        parser.add_argument("--version", action="version", version=f"densejudge {__version__}")
        parser.parse_known_args(words or ["--help"])
        parser.error(f"{name!r} is not a command. Choose from: {', '.join(COMMANDS)}.")
    sys.argv = [f"densejudge {name}", *words[length:]]  # the first is for the usage line
    module = f"densejudge.{COMMANDS[name][0]}"
    if name in _RUN_AS_SCRIPTS:
        run_module(module, run_name="__main__")
    else:
        run(import_module(module).main)
