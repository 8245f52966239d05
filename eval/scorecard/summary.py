"""A scorecard in at most 20 lines: the verdict, the main figures, and what would improve them."""

from collections.abc import Iterator, Mapping
from typing import Any

from densejudge.eval.scorecard.negatives import UNCHANGED
from densejudge.eval.scorecard.section import NOT_ASKED, OK, Scorecard, not_run
from densejudge.eval.scorecard.verdict import MAX_STILL_PASSES, verdict_lines
from densejudge.eval.scorecard.withheld import ANY_REASON

_MAX_ADVICE = 4
_MANY_EPISODES = 50
_NEARLY_PERFECT = 0.95
_AGAINST_BASELINE = {
    "success accuracy": ("success", "accuracy"),
    "success AUC": ("success", "auc"),
    "pairs in order": ("all_pairs",),
}
_BENCHMARK_HEADLINES = {
    "robopulse_plus_plus": ("RoboPulse++ layout, {} episodes, AUC", ("by_interval", "auc")),
    "roboreward_bench": ("RoboReward layout, {} episodes, MAE from 1 to 5", ("mae",)),
}


def shortcuts_line(scorecard: Scorecard) -> str:
    listed = scorecard["judge"].get("shortcuts")  # older scorecards do not have it
    return f"Shortcuts: {'; '.join(listed)}." if listed else ""


def source_lines(scorecard: Scorecard) -> list[str]:
    sources = scorecard["judge"].get("sources", {})  # older scorecards do not have them
    return [f"{output.capitalize()}: {source}." for output, source in sources.items()]


def summary_lines(scorecard: Scorecard) -> list[str]:
    ran = [scorecard[key] for key in ("progress", "eval_actions") if scorecard[key]["status"] == OK]
    data = ", and ".join(dict.fromkeys(section["data"] for section in ran))
    lines = []
    if scorecard["verdict"]:  # --sections may name only benchmarks
        lines += [f"Verdict, on {data}:" if ran else "Verdict:"]
        lines += [f"  {line}" for line in verdict_lines(_main_findings(scorecard))]
    if figures := [*_figures(scorecard)]:
        lines += ["Figures:", *(f"  {line}" for line in figures)]
    if advice := [*dict.fromkeys(_advice(scorecard))][:_MAX_ADVICE]:
        lines += ["To improve it:", *(f"  {line}" for line in advice)]
    last = [scorecard["judge"].get("stage"), shortcuts_line(scorecard), _baseline_line(scorecard)]
    return [*lines, *filter(None, last)]


def _main_findings(scorecard: Scorecard) -> dict[str, Any]:
    """A PRM's score and a grader's progress are derived, so they are left to the full scorecard."""
    findings = dict(scorecard["verdict"])
    if scorecard["judge"]["kind"] in ("prm", "few_shot") and "progress" in findings:
        findings.pop("score", None)
    if scorecard["progress"].get("adapted") and scorecard["eval_actions"]["status"] == OK:
        findings.pop("progress", None)
    return findings


def _baseline_line(scorecard: Scorecard) -> str:
    """Whether the few-shot judge does better, if the run tested one."""
    compared = {
        name: (theirs, ours)
        for name, keys in _AGAINST_BASELINE.items()
        if (theirs := _value(scorecard, "few_shot_baseline", *keys)) is not None
        and (ours := _value(scorecard, "progress", *keys)) is not None
    }
    better = [
        f"{name} {theirs:.2f} against {ours:.2f}"
        for name, (theirs, ours) in compared.items()
        if round(theirs, 2) > round(ours, 2)
    ]
    if not compared:
        return ""
    where = f"on these {scorecard['few_shot_baseline']['n']} episodes"
    if not better:
        return f"A few-shot judge does no better {where}."
    return (
        f"A few-shot judge (`densejudge train few_shot`) does better {where}: {', '.join(better)}."
    )


def _figures(scorecard: Scorecard) -> Iterator[str]:
    progress, robopulse = scorecard["progress"], scorecard["robopulse"]
    if "progress" in _main_findings(scorecard) and (mae := _value(progress, "mae")) is not None:
        pairs = [_value(progress, "pairs", gap) for gap in progress["pairs"]]
        shown = " / ".join("none" if value is None else f"{value:.2f}" for value in pairs)
        yield f"Pairs with small / medium / large gaps: {shown}. Mean error of progress: {mae:.2f}."
    if (passed := _value(progress, "passes", UNCHANGED)) is not None:
        made = [
            f"{value:.0%} {how}"
            for kind, how in {"still": "when still", "cut_to_a_third": "cut to a third"}.items()
            if (value := _value(progress, "passes", kind)) is not None
        ]
        count = progress["passes"][UNCHANGED]["n"]
        yield f"Of {count} successes, it passes {passed:.0%} as recorded, {', '.join(made)}."
    if line := _wordings_line(scorecard["paraphrase"]):
        yield line
    if progress.get("parts"):
        passed_by = ", ".join(
            f"{name} {_counted(figures['success']['recall'])}"
            for name, figures in progress["parts"].items()
            if _value(figures, "success", "recall") is not None
        )
        alone = f" Successes that each part passes alone: {passed_by}." if passed_by else ""
        yield f"Success comes from {scorecard['judge']['sources']['success']}.{alone}"
    if _value(unfamiliar := _unfamiliar_figure(scorecard)):
        yield f"Episodes that are unlike its training data: {_counted(unfamiliar)}."
    if _value(withheld := _withheld(scorecard), ANY_REASON):
        reasons = ", ".join(
            f"{reason.replace('_', ' ')} {round(figure['value'] * figure['n'])}"
            for reason, figure in withheld.items()
            if reason != ANY_REASON
        )
        episodes = _counted(withheld[ANY_REASON])
        yield f"In use it would give no verdict on {episodes} episodes: {reasons}."
    if robopulse["status"] == OK:
        yield f"RoboPulse layout, {robopulse['n']} rows: {robopulse['accuracy']['all']:.2f}."
    elif robopulse != not_run(NOT_ASKED):
        yield f"RoboPulse: {robopulse['status']}"
    for name, (title, keys) in _BENCHMARK_HEADLINES.items():
        if (value := _value(scorecard, name, *keys)) is not None:
            yield f"{title.format(scorecard[name]['n'])}: {value:.3f}."


def _wordings_line(section: Mapping[str, Any]) -> str:
    outcomes = {
        "verdicts_kept": "Under {} unseen rewording(s), {:.0%} of its verdicts stay the same.",
        "near_misses_passed": "Under {} unseen near miss(es), {:.0%} of its successes still pass.",
    }
    return " ".join(
        sentence.format(section[key]["all"]["n"], share)
        for key, sentence in outcomes.items()
        if (share := _value(section, key, "all")) is not None
    )


def _advice(scorecard: Scorecard) -> Iterator[str]:
    """Steps that would improve the judge, the most useful first."""
    levels = {name: finding["level"] for name, finding in scorecard["verdict"].items()}
    judge, progress = scorecard["judge"], scorecard["progress"]
    is_prm = judge["kind"] in ("prm", "few_shot")
    # Advice is only on the outputs that the judge learned, and not those adapted from them.
    learned = ["progress", "success"] if is_prm or judge["kind"] == "prompted" else [*levels]
    learned = [name for name in learned if name != "progress" or not progress.get("adapted")]
    learned = [name for name in learned if name in levels]
    # More training cannot lift a nearly perfect figure clear of its baseline.
    improvable = [name for name in learned if not _is_nearly_perfect(scorecard, name)]
    poor = any(levels[name] in ("weak", "no_better") for name in improvable)
    if judge["kind"] == "scores" or not levels:
        return
    unscored = scorecard.get("unscored_test_episodes")  # only a run's own test has it
    if unscored and any(levels[name] != "good" for name in learned):
        yield f"Test it on {unscored} more held-out episodes: `densejudge eval checkpoint`."
    unfamiliar = [_unfamiliar_figure(scorecard), _withheld(scorecard).get("unfamiliar_scene", {})]
    is_untrained_here = judge["kind"] == "prompted" or any(
        (_value(figure) or 0) > 0.5 for figure in unfamiliar
    )
    if is_untrained_here:
        yield "Train a judge on this robot and scene: `densejudge train few_shot --data FOLDER`."
    if judge["kind"] == "prm" and judge["trained_episodes"] < _MANY_EPISODES:
        yield "With so few episodes, try `densejudge train few_shot`, which learns from them all."
    if levels.get("success") == "untested":
        # A few-shot judge is tested on all its examples, and a run on about 15% of them.
        needed, why = "about 35", " A run keeps 15% of them for its test, which needs 5."
        if judge.get("examples"):
            needed, why = "5", ""
        yield f"To test its verdicts, add {needed} real failures to the data and labels.csv.{why}"
    if (_value(progress, "passes", "still") or 0) > MAX_STILL_PASSES:
        yield "Choose a camera that sees the task's result: --cameras NAME."
    if poor and not is_untrained_here:
        if judge["trained_episodes"] < _MANY_EPISODES:
            yield f"Record more episodes: it was trained on {judge['trained_episodes']}."
        if is_prm and progress.get("labelled_by_time"):
            yield "If the arm travels home after the task, label done_frame, or set --progress_end."
        if not judge.get("examples"):
            yield "Train for longer and on more images: raise --max_steps and --max_train_images."
        if judge["shortcuts"] or judge["kind"] == "few_shot":
            yield "Train a whole backbone on a GPU: --config qwen3_vl_4b."
    if any(levels[name] == "untested" for name in learned if name != "success"):
        yield "Label more episodes, or hold out more of them with --test_share."


def _is_nearly_perfect(scorecard: Scorecard, output: str) -> bool:
    keys = {"progress": ("progress", "all_pairs"), "source": ("eval_actions", "source", "accuracy")}
    return output in keys and (_value(scorecard, *keys[output]) or 0) >= _NEARLY_PERFECT


def _withheld(scorecard: Scorecard) -> Mapping[str, Any]:
    return scorecard["progress"].get("withheld") or scorecard["eval_actions"].get("withheld", {})


def _unfamiliar_figure(scorecard: Scorecard) -> Mapping[str, Any]:
    figures = (scorecard[key].get("unfamiliar", {}) for key in ("progress", "eval_actions"))
    return next((figure for figure in figures if _value(figure) is not None), {})


def _counted(share: Mapping[str, Any]) -> str:
    return f"{round(share['value'] * share['n'])} of {share['n']}"


def _value(section: Mapping[str, Any], *keys: str) -> float | None:
    for key in keys:
        section = section.get(key, {})
    return section.get("value")
