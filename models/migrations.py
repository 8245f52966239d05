"""Bring a checkpoint of an earlier format up to date as it is read. Its files are not changed.

Format 2 renamed three weights. Format 3 made the judge without a backbone a kind of its own, and
records which part of a PRM gives success.
"""

from typing import Any

FORMAT_VERSION = 3

_RENAMED_IN_FORMAT_2 = {
    "heads.seen.": "heads.visual_head.",
    "heads.felt.": "heads.joint_head.",
    "glance.tell.": "glance.to_embedding.",
}
_FEW_SHOT_SETTINGS = ("image_size", "bins", "comparison_model", "comparison_revision")


def current_name(stored: str) -> str:
    """What a weight of any format is called now."""
    for old, new in _RENAMED_IN_FORMAT_2.items():
        stored = stored.replace(old, new)
    return stored


def current_card(stored: dict[str, Any]) -> dict[str, Any]:
    """The valid contents of a `judge.json` of any format, as today's format has them."""
    card = stored | {"format_version": FORMAT_VERSION}
    if stored["format_version"] >= 3 or stored["kind"] != "prm":
        return card
    settings = dict(stored["settings"])
    if settings.pop("comparison_only", False):
        kept = {key: settings[key] for key in _FEW_SHOT_SETTINGS if key in settings}
        return card | {"kind": "few_shot", "settings": kept}
    if settings.get("comparison_model"):
        card["calibration"] = stored["calibration"] | {"success_source": "lower"}
    return card | {"settings": settings}
