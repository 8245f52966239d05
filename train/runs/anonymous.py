"""A run's files without the names and text of the data that it was trained on.

A hash of a word or a name hides nothing, since a dictionary finds it again. So those hashes go. The
hash of a whole instruction stays: it only confirms an exact guess, and without it the judge would
give a verdict on any task. An episode's fingerprint is a hash of its pictures, and stays too.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from densejudge.data_prep.episodes.provenance import public_family
from densejudge.data_prep.episodes.splits import SplitRecord
from densejudge.data_prep.readers import SAMPLE
from densejudge.data_prep.readers.benchmarks.robopulse import PUBLISHED_ID
from densejudge.eval.scorecard.benchmarks import BENCHMARKS
from densejudge.eval.scorecard.section import OK, Scorecard, Section, not_run
from densejudge.models.checkpoint import JudgeCard

# The recipe keys whose text is a choice among fixed words. All other text may be a name or a path.
_FIXED_WORD_KEYS = (
    *("split_by", "attn_implementation", "stages", "scale_rewards", "loss_type"),
    *("importance_sampling_level", "optim", "lr_scheduler_type"),
    *("save_strategy", "eval_strategy", "logging_strategy"),
)
_KEYS_ABOUT_THE_DATA = ("data_weights", "episodes", "fps", "flip", "swap_red_blue")
# A section's tables that have a row for each of the user's names, and what a row is called instead.
_TABLES_BY_NAME = {
    "by_task": "task",
    "by_robot": "robot",
    "raters": "rater",
    "mae_by_source": "source",
}
_NOT_EXPORTED = "its run did not measure this. Use `densejudge eval checkpoint`."
_GRADES_NOTE = (
    "This is the Eval-Actions protocol on the author's data, not that benchmark's own figure. An "
    "export leaves out the other notes, since they quote single episodes."
)
_OTHER_BENCHMARK_NOTE = "This is other data in RoboPulse's layout, not the published benchmark."


def anonymous_card(card: JudgeCard) -> JudgeCard:
    card = card.model_copy(deep=True)
    training = card.training
    training.stage_levels, training.related = {}, []
    training.datasets = sorted({*filter(None, map(public_family, training.datasets))})
    card.instructions, training.near_misses = None, []
    if card.settings.get("route_instructions"):
        card.settings["route_instructions"] = False
    if card.familiarity is not None:
        card.familiarity.words = None
    if card.domain is not None:
        card.domain |= {"robots": [], "joint_columns": []}
    return card


def what_is_lost(card: JudgeCard) -> Iterator[str]:
    """What the judge can do with this card, and cannot with `anonymous_card` of it."""
    training = card.training
    knows_words = card.familiarity is not None and card.familiarity.words and not card.tasks
    if knows_words or card.instructions is not None:
        yield "give a verdict under a wording that is not exactly one that it was trained on"
    if training.related:
        yield "tell that a clip or another view of a training recording is not new to it"
    if training.stage_levels:
        yield "name the stage at which a rollout failed, unless the rollouts have stage labels"
    if card.domain is not None and (card.domain["robots"] or card.domain["joint_columns"]):
        yield "note that an episode is of another robot or joint column"


def anonymous_split(split: SplitRecord) -> SplitRecord:
    """Episodes are numbered. A judge knows its training episodes by their fingerprints."""
    return {
        part: _numbered(part, dict(enumerate(sorted(episodes.values()))))
        for part, episodes in split.items()
    }


def anonymous_recipe(recipe: Mapping[str, Any]) -> dict[str, Any]:
    """Its numbers and switches, and the text that is known to name nothing."""
    kept = {key: v for key, v in recipe.items() if key in _FIXED_WORD_KEYS or not _has_text(v)}
    if recipe.get("data") == [SAMPLE]:
        return kept | {"data": [SAMPLE]}
    return {key: value for key, value in kept.items() if key not in _KEYS_ABOUT_THE_DATA}


def _has_text(value: Any) -> bool:
    if isinstance(value, list):
        return any(map(_has_text, value))
    return isinstance(value, str | dict)


def anonymous_scorecard(scorecard: Scorecard) -> Scorecard:
    """Every figure and count stays. The causes of what was left out go, since they name files."""
    public = _with_anonymous_sections(scorecard)
    if "skipped_episodes" in public:
        skipped = dict.fromkeys(public["skipped_episodes"], "skipped")
        public["skipped_episodes"] = _numbered("episode", skipped)
    # The reason for an untested output may quote why its section did not run.
    for finding in public.get("verdict", {}).values():
        if finding["reason"].startswith("It was not scored"):
            finding["reason"] = "It was not scored in its run."
    return public


def _with_anonymous_sections(group: Mapping[str, Any], name: str = "") -> dict[str, Any]:
    """A copy, in which each section is anonymous, however deeply it is nested."""
    copy = {
        key: _with_anonymous_sections(item, key) if isinstance(item, Mapping) else item
        for key, item in group.items()
    }
    return _anonymous_section(copy, name) if isinstance(copy.get("status"), str) else copy


def _anonymous_section(section: Section, name: str) -> Section:
    if section["status"] != OK:
        return not_run(_NOT_EXPORTED)
    section["dropped_causes"] = {}
    if section["data"] == PUBLISHED_ID or "published" in section:
        return section
    simulated = " (some or all simulated)" if "(simulated)" in section["data"] else ""
    section["data"] = f"held-out episodes of the author's data{simulated}"
    for table, row in _TABLES_BY_NAME.items():
        if table in section:
            section[table] = _numbered(row, section[table])
    if name == "robopulse":
        section["by_source"] = _numbered("source", section["by_source"])
        section["notes"] = [_OTHER_BENCHMARK_NOTE]
        if "overlap" in section:  # older scorecards have none
            section["overlap"]["sources"] = []
    elif name not in (
        "progress",
        "few_shot_baseline",
        "paraphrase",
        *BENCHMARKS,
    ):  # their notes hold only counts
        section["notes"] = [_GRADES_NOTE]
    return section


def _numbered(word: str, by_name: Mapping[Any, Any]) -> dict[str, Any]:
    return {f"{word} {number}": value for number, value in enumerate(by_name.values(), start=1)}
