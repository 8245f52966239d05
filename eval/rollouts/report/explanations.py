"""What the report says to a reader who is new to the field: its terms, and what CRA rests on."""

import re
from collections.abc import Iterable

from densejudge.eval.rollouts.results import AuditResults
from densejudge.eval.rollouts.trust import JudgeTrust

_TERMS = {
    "PRM": "A process reward model: a judge that gives the task's progress at every frame.",
    "grader": "A judge that scores a whole episode from 1 to 10.",
    "OPD": "Outcome, process and diagnosis: the formulas of PRM-as-a-Judge that turn a progress "
    "curve into MP, PPL, CRA and STR. The number is their version.",
    "a clock": "A baseline that looks at no frame, and takes the later one to have more progress. "
    "A judge that does not beat it has learned nothing from the pictures.",
    "frame pairs": "Two frames of one episode. The judge must say which has more progress.",
    "true progress": "The progress that a simulator recorded, so no judge can be wrong about it.",
    "shared scenes": "The tasks and seeds that both policies ran.",
}


def terms_in(texts: Iterable[str]) -> dict[str, str]:
    """The terms that these texts use, with their meanings."""
    text = "\n".join(texts)
    return {
        term[0].upper() + term[1:]: meaning
        for term, meaning in _TERMS.items()
        if re.search(rf"\b{term}", text, re.IGNORECASE)
    }


def judge_lines(judge: JudgeTrust) -> list[str]:
    """The judge's verdict on itself, and its figure on regressions, which the verdict omits."""
    if (measured := _on_regressions(judge)) is None:
        return judge.lines()
    return [*judge.lines(), f"Regressions: it {measured}."]


def regression_sentences(results: AuditResults) -> list[str]:
    """How far to trust CRA, if a judge made the curves."""
    return [
        f"CRA rests on seeing regressions, where progress is lost. The judge {judge.name} "
        f"{_on_regressions(judge) or 'was not tested on any'}."
        for judge in results.judges
        if judge.gives_curves
    ]


def _on_regressions(judge: JudgeTrust) -> str | None:
    if judge.regressions is None or (share := judge.regressions["value"]) is None:
        return None
    interval = judge.regressions["interval"]
    spread = f" ({interval[0]:.0%} to {interval[1]:.0%})" if interval else ""
    return (
        f"sees the fall in {share:.0%}{spread} of the frame pairs in which progress fell, where "
        "a guess gets 50%"
    )
