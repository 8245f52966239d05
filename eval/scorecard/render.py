"""A scorecard for people: on the terminal, and as a model card."""

import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from rich import box
from rich.table import Table

from densejudge.command import console
from densejudge.eval.figures.metrics import GAPS
from densejudge.eval.scorecard.section import NOT_ASKED, OK, Scorecard, Section, not_run
from densejudge.eval.scorecard.summary import shortcuts_line, source_lines, summary_lines
from densejudge.eval.scorecard.verdict import verdict_lines
from densejudge.models.opening import is_endpoint
from densejudge.models.verdict import Withheld

_SECTIONS = {
    "progress": "Progress",
    "few_shot_baseline": "The few-shot judge, fitted to the same episodes",
    "robopulse": "RoboPulse",
    "robopulse_plus_plus": "RoboPulse++",
    "roboreward_bench": "RoboRewardBench",
    "eval_actions": "Eval-Actions protocol",
    "paraphrase": "Paraphrase robustness",
    "against": "Paired differences",
}
_TITLES = {
    "pairs": "pair accuracy",
    "all_pairs": "pair accuracy, all gaps",
    "passes": "successes passed",
    "cut_to_a_third": "cut to a third",
    "nonsense_task": "under a nonsense task",
    "unfamiliar": "unfamiliar episodes",
    "verdicts_kept": "rewordings that keep the verdict",
    "near_misses_passed": "near misses that pass",
    "without_routing": "without routing",
    "by_hop": "accuracy by hop",
    "by_source": "accuracy by source",
    "without_overlap": "without overlap",
    "hops": "pair records",
    **{f"{gap}_pairs": f"pair accuracy, {gap}" for gap in GAPS},
    "success_auc": "success AUC",
    "mae": "MAE",
    "final_mae": "MAE at the last frame, of progress from 0 to 1",
    "reward_mae": "MAE of the reward from 1 to 5, mean over sources",
    "unrounded_mae": "MAE before rounding",
    "order": "pairs of rewards in order",
    "mae_by_source": "MAE by source",
    "by_step": "by step",
    "by_interval": "by interval",
    "macro_f1": "macro F1",
    "below_rising": "AUC against rising",
    "above_falling": "AUC against falling",
    "drift": "mean change",
    "recall": "true successes passed",
    "withheld": "verdicts withheld",
    "parts": "part",
    "joint_head": "joint head",
    **{reason.value: reason.value.replace("_", " ") for reason in Withheld},
    "auc": "AUC",
    "srcc": "SRCC",
    "rl2": "Rℓ2",
    "f1": "F1",
    "scr": "SCR",
    "fr": "FR",
    "me": "ME",
    "sensitivity": "instruction sensitivity",
    "parsed": "answers that parse",
    "contradictions": "reasoning contradicts verdict",
    "reward": "the paper's reward",
    "cause": "cause of a failure",
    "swapped_reasoning": "changes under another's reasoning",
    "raters": "SRCC with the other raters",
    "by_task": "task",
    "by_robot": "robot",
    "success_accuracy": "success",
    "source_accuracy": "source",
}
_COLUMNS = ("figure", "judge", "95% interval", "n", "blind baselines")
_UNDEFINED = "undefined"
_MAX_CAUSES = 3


def print_scorecard(scorecard: Scorecard) -> None:
    """Every figure, and then the summary, which stays on the screen."""
    for title, section in _sections(scorecard):
        console.print(f"\n{title}", style="bold", end=": ")
        console.print(_heading(section))
        if section["status"] == OK:
            table = Table(*_COLUMNS, box=box.SIMPLE_HEAD, show_edge=False)
            # The files have the breakdowns and what is undefined, which would push the headlines
            # off a screen.
            main = {k: v for k, v in section.items() if k not in ("by_task", "by_robot")}
            for row in _rows(main):
                if row[1] != _UNDEFINED:
                    table.add_row(*row)
            console.print(table)
            for remark in _remarks(section):
                console.print(f" {remark}", style="dim")
    if sources := source_lines(scorecard):
        console.print("\nWhere each number comes from:", style="bold")
        console.print(*(f"  {line}" for line in sources), sep="\n")
    print_summary(scorecard)


def print_summary(scorecard: Scorecard) -> None:
    console.print()
    for line in summary_lines(scorecard):
        console.print(line, style="bold" if line.endswith(":") else None)


def model_card(scorecard: Scorecard) -> str:
    judge = scorecard["judge"]
    base = judge["base_model"]
    on_hub = not Path(base).is_absolute()
    name = _escaped(base if on_hub else Path(base).name)
    lines = [
        "---",
        "library_name: densejudge",
        "pipeline_tag: robotics",
        *([f"base_model: {json.dumps(base)}"] if on_hub and not is_endpoint(base) else []),
        "---",
        "",
        f"# densejudge {judge['kind']} judge",
        "",
        f"Fine-tuned from {name} for {judge['step']} steps. Open it with `densejudge.load_judge`."
        if judge["step"]
        else f"This is {name}, with no training by densejudge.",
    ]
    if shortcuts := shortcuts_line(scorecard):
        lines += ["", shortcuts]
    if taught := judge.get("model_labelled_episodes"):  # older scorecards do not have it
        lines += ["", f"{taught} of its training episodes were model-labelled."]
    if stage := judge.get("stage"):  # older scorecards have none
        lines += ["", stage]
    if verdict := scorecard.get("verdict"):  # older scorecards have none
        lines += ["", "## Verdict", "", *(f"- {_escaped(line)}" for line in verdict_lines(verdict))]
    if sources := source_lines(scorecard):
        lines += ["", "## Where each number comes from", "", *(f"- {line}" for line in sources)]
    for title, section in _sections(scorecard):
        lines += ["", f"## {title}", "", _escaped(_heading(section))]
        if section["status"] == OK:
            lines += ["", f"| {' | '.join(_COLUMNS)} |", "|---" * len(_COLUMNS) + "|"]
            lines += [f"| {' | '.join(map(_escaped, row))} |" for row in _rows(section)]
            lines += ["", *(f"- {_escaped(remark)}" for remark in _remarks(section))]
    return "\n".join(lines) + "\n"


def _sections(scorecard: Scorecard) -> list[tuple[str, Section]]:
    sections = [(title, scorecard[key]) for key, title in _SECTIONS.items() if key in scorecard]
    return [(title, section) for title, section in sections if section != not_run(NOT_ASKED)]


def _heading(section: Section) -> str:
    if section["status"] != OK:
        return section["status"]
    adapted = ", adapted" if section.get("adapted") else ""
    return f"{section['data']} ({section['n']} scored, {section['dropped']} dropped{adapted})"


def _rows(group: Mapping[str, Any], within: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    """A row for each figure, however deeply it is nested."""
    for key, item in group.items():
        name = (*within, _TITLES.get(key, key))
        if not isinstance(item, Mapping):
            continue
        if not isinstance(item.get("baselines"), Mapping):
            yield from _rows(item, name)
        elif item["value"] is None:
            yield ", ".join(name), _UNDEFINED, "", str(item["n"]), item["undefined"]
        else:
            low, high = item["interval"] or (0, 0)
            # If every resample agrees, as for an AUC of 1, that does not make the figure certain.
            interval = f"{low:.3f} to {high:.3f}" if low < high else "none"
            yield (
                ", ".join(name),
                f"{item['value']:.3f}",
                interval,
                str(item["n"]),
                _listed(item["baselines"]),
            )


def _listed(values: Mapping[str, float | None]) -> str:
    known = {name: value for name, value in values.items() if value is not None}
    return ", ".join(f"{name.replace('_', ' ')} {value:.2f}" for name, value in known.items())


def _remarks(section: Section) -> list[str]:
    causes = [f"Dropped {id}: {cause}" for id, cause in section["dropped_causes"].items()]
    if len(causes) > _MAX_CAUSES:
        causes[_MAX_CAUSES:] = ["scorecard.json lists the rest that were dropped."]
    published = ", ".join(f"{name} {v:g}" for name, v in section.get("published", {}).items())
    return [*section["notes"], *([f"Published: {published}."] if published else []), *causes]


def _escaped(text: str) -> str:
    """Names from the user's data stay text in Markdown."""
    return re.sub(r"([\\`*_\[\]<>|&])", r"\\\1", " ".join(text.split()))
