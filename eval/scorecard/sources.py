"""Which network gives each of a judge's numbers, in words, and the figures of each part alone."""

from collections.abc import Callable, Mapping
from typing import Any

from densejudge.eval.scorecard.section import Section
from densejudge.models.checkpoint import JudgeCard

_COMPARISON = "the comparison with the start image"
_WRITTEN = "the text that the backbone writes"
_FROM_PROGRESS = "its progress at the last frame, rescaled"
_FROM_SUCCESS = "its chance of success, had the episode ended at that frame"
_SUCCESS_HEADS = {
    "backbone": "the backbone's success head",
    "comparison": _COMPARISON,
    "lower": f"the lower of the backbone's success head and {_COMPARISON}",
}
_PART_FIGURES = ("all_pairs", "mae", "passes", "srcc", "rl2", "success", "source")


def sources_of(card: JudgeCard) -> dict[str, str]:
    """For progress, success, score and source, what gives it. Empty for a kind not listed here."""
    sources = _BY_KIND[card.kind](card) if card.kind in _BY_KIND else {}
    if card.memory is not None:
        for output in ("progress", "success"):
            sources[output] = f"the memory, which corrects {sources[output]}"
    return sources


def _prm(card: JudgeCard) -> dict[str, str]:
    progress, success = "the backbone's progress head", _SUCCESS_HEADS["backbone"]
    if card.settings.get("comparison_model"):
        progress += f", added to {_COMPARISON}"
        success = _SUCCESS_HEADS[card.calibration.success_source or "lower"]
    return {"progress": progress, "success": success, "score": _FROM_PROGRESS}


def _few_shot(card: JudgeCard) -> dict[str, str]:
    success = "matching the end's patches with its examples" if card.tasks else _COMPARISON
    return {"progress": _COMPARISON, "success": success, "score": _FROM_PROGRESS}


def _grader(card: JudgeCard) -> dict[str, str]:
    if card.settings["form"] == "text":
        return _graded_by(_WRITTEN)
    if not card.settings.get("joint_head"):
        return _graded_by("the backbone's heads")
    source = "the joint head, or for an episode with no joints the backbone's heads"
    return _graded_by("the backbone's heads, added to the joint head") | {"source": source}


def _reasoner(card: JudgeCard) -> dict[str, str]:
    if card.settings.get("glance"):
        return _graded_by(f"{_WRITTEN}, after small heads have told it their verdict")
    if card.settings.get("connector_frames"):
        return _graded_by(f"{_WRITTEN}, after it has read the connector's summary")
    return _graded_by(_WRITTEN)


def _prompted(card: JudgeCard) -> dict[str, str]:
    if card.settings.get("token_probabilities") is False:  # only an endpoint's card has this key
        return dict.fromkeys(("progress", "success", "score", "source"), _WRITTEN)
    yes = "the backbone's probability of saying that the task is complete"
    return {"progress": yes, "success": yes, "score": _WRITTEN, "source": _WRITTEN}


def _score_file(_: JudgeCard) -> dict[str, str]:
    last = "its progress at the last frame"
    return {"progress": "the score file", "success": last, "score": _FROM_PROGRESS}


def _graded_by(network: str) -> dict[str, str]:
    return {"progress": _FROM_SUCCESS, **dict.fromkeys(("success", "score", "source"), network)}


_BY_KIND: dict[str, Callable[[JudgeCard], dict[str, str]]] = {
    "prm": _prm,
    "few_shot": _few_shot,
    "autoeval_s": _grader,
    "autoeval_p": _reasoner,
    "prompted": _prompted,
    "scores": _score_file,
}


def part_figures(section: Section) -> dict[str, Any]:
    """The main figures of a section that one part sat alone, without those that it cannot give."""
    return _defined({key: section[key] for key in _PART_FIGURES if key in section})


def _defined(group: Mapping[str, Any]) -> dict[str, Any]:
    if "value" in group:
        return {} if group["value"] is None else dict(group)
    return {key: kept for key, item in group.items() if (kept := _defined(item))}
