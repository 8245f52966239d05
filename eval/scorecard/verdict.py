"""A scorecard's verdict on its judge: a level and a sentence for each of its outputs."""

from collections.abc import Collection, Mapping
from typing import Any, Literal, NamedTuple, TypedDict

from densejudge.eval.figures.bootstrap import Figure
from densejudge.eval.scorecard.section import OK, Scorecard
from densejudge.models.success import MIN_EPISODES_OF_EACH_OUTCOME
from densejudge.models.track_record import fails_own_successes

Level = Literal["good", "weak", "no_better", "untested"]

BARS = {"progress": 0.85, "success": 0.85, "score": 0.7, "source": 0.85}
MIN_EPISODES = 5
MAX_STILL_PASSES = 0.1

# These can be right only for a wrong reason: failures run to the time limit, and demonstrations
# are recorded on other days than rollouts. They are shown, but need not be beaten.
_SPURIOUS = ("length_only", "first_frame")
_BASELINE_NAMES = {
    "clock": "a clock",
    "start_distance": "distance from the start image",
    "majority": "always giving the commoner answer",
    "kinematics": "a guess from the joints alone",
    "chance": "chance",
}


class Finding(TypedDict):
    level: Level
    reason: str


class _Measure(NamedTuple):
    figure: Figure
    sentence: str  # what the judge does, with its figure
    format: str
    chance: float


def verdict_of(scorecard: Scorecard, gives: Collection[str]) -> dict[str, Finding]:
    """`gives` names those of progress, success, score and source that the judge gives."""
    progress, graded = scorecard["progress"], scorecard["eval_actions"]
    by_grades = graded.get("adapted") is False or progress["status"] != OK
    findings = {
        "progress": lambda: _progress(progress),
        "success": lambda: _success(graded if by_grades else progress),
        "score": lambda: _score(graded),
        "source": lambda: _two_classes(graded, "source", ("teleoperated", "policy")),
    }
    return {name: find() for name, find in findings.items() if name in gives}


def verdict_lines(verdict: Mapping[str, Mapping[str, str]]) -> list[str]:
    return [
        f"{name.capitalize()}: {finding['level'].replace('_', ' ')}. {finding['reason']}"
        for name, finding in verdict.items()
    ]


def _progress(section: Mapping[str, Any]) -> Finding:
    if section["status"] != OK:
        return _untested(section)
    figure = section["all_pairs"]
    if section["with_progress"] < MIN_EPISODES:
        return _too_few(section["with_progress"], "with progress labels")
    if not figure["interval"]:
        cause = "they are all of one scene" if figure["n"] else "--scored_frames gives no pairs"
        return Finding(level="untested", reason=f"It has no interval, since {cause}.")
    # Where labels come from time, a clock is right by construction.
    ignored = ["clock"] if section["labelled_by_time"] else []
    sentence = f"It orders {figure['value']:.0%} of frame pairs rightly"
    return _compare("progress", _Measure(figure, sentence, ".0%", 0.5), ignored)


def _success(section: Mapping[str, Any]) -> Finding:
    finding = _two_classes(section, "success", ("successful", "failed"))
    recall = section.get("success", {}).get("recall", {})
    if recall.get("value") is not None and fails_own_successes(recall["value"], recall["n"]):
        passed = round(recall["value"] * recall["n"])
        # It takes no real failures to see that passing everything would do better.
        return Finding(
            level="weak" if finding["level"] in ("good", "weak") else "no_better",
            reason=f"It passes only {passed} of {recall['n']} held-out successes, so it clearly "
            "fails over a fifth of them.",
        )
    still = section.get("passes", {}).get("still")
    if not still or still["value"] <= MAX_STILL_PASSES:
        return finding
    fault = f"; a robot that never moves passes {still['value']:.0%} of the time."
    level = "weak" if finding["level"] == "good" else finding["level"]
    return Finding(level=level, reason=finding["reason"].removesuffix(".") + fault)


def _score(section: Mapping[str, Any]) -> Finding:
    if section["status"] != OK:
        return _untested(section)
    figure = section["srcc"]
    if figure["n"] < MIN_EPISODES:
        return _too_few(figure["n"], "with a score")
    if figure["interval"] is None:
        cause = figure.get("undefined", "the episodes are all from one scene")
        level: Level = "untested" if "labels" in cause or "scene" in cause else "no_better"
        return Finding(level=level, reason=f"Its scores cannot be ranked, since {cause}.")
    scores = "scores, which only rescale its last progress," if section.get("adapted") else "scores"
    sentence = f"Its {scores} have a rank correlation of {figure['value']:.2f} with the labels"
    return _compare("score", _Measure(figure, sentence, ".2f", 0))


def _two_classes(section: Mapping[str, Any], name: str, classes: tuple[str, str]) -> Finding:
    if section["status"] != OK:
        return _untested(section)
    figure, counts = section[name]["accuracy"], section["class_counts"][name]
    for count, kind in reversed(list(zip(counts, classes, strict=True))):
        if count < MIN_EPISODES_OF_EACH_OUTCOME:
            return _too_few(count, f"that are labelled as {kind}", MIN_EPISODES_OF_EACH_OUTCOME)
    if figure["interval"] is None:
        cause = figure.get("undefined", "the episodes are all from one scene")
        return Finding(level="untested", reason=f"It has no interval, since {cause}.")
    sentence = f"It is right on {figure['value']:.0%} of {figure['n']} episodes"
    return _compare(name, _Measure(figure, sentence, ".0%", 0.5))


def _compare(name: str, measure: _Measure, ignored: Collection[str] = ()) -> Finding:
    figure, sentence, format, chance = measure
    assert figure["interval"] is not None
    low = figure["interval"][0]
    baselines = {"chance": chance} | {
        baseline: value
        for baseline, value in figure["baselines"].items()
        if value is not None and baseline not in (*_SPURIOUS, *ignored)
    }
    best = max(baselines, key=baselines.__getitem__)
    other = f"{_BASELINE_NAMES[best]} ({baselines[best]:{format}})"
    if low <= baselines[best]:
        return Finding(
            level="no_better",
            reason=f"{sentence}. Its 95% interval goes down to {low:{format}}, so that is not "
            f"clear of {other}.",
        )
    if (figure["value"] or 0) < BARS[name]:
        return Finding(
            level="weak",
            reason=f"{sentence}, which beats {other} but not the bar of {BARS[name]:{format}}.",
        )
    return Finding(level="good", reason=f"{sentence}, which beats {other}.")


def _too_few(count: int, which: str, needed: int = MIN_EPISODES) -> Finding:
    reason = f"Testing this needs {needed} episodes {which}, and the test had {count or 'none'}."
    return Finding(level="untested", reason=reason)


def _untested(section: Mapping[str, Any]) -> Finding:
    cause = section["status"].removeprefix("not run: ").partition(". ")[0].removesuffix(".")
    return Finding(level="untested", reason=f"It was not scored, since {cause}.")
