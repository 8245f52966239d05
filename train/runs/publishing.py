"""A copy of a checkpoint for others: what using it takes, and no names from its training data."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from densejudge.data_prep.episodes.splits import SPLIT_FILE, read_split, write_split
from densejudge.errors import UserError
from densejudge.eval.scorecard.scorer import write_scorecard
from densejudge.folders import RECIPE_FILE, read_yaml, write_yaml
from densejudge.hub import is_hub_id
from densejudge.models.checkpoint import (
    CARD_FILE,
    EXAMPLES_FILE,
    WEIGHTS_FILE,
    JudgeCard,
    read_card,
    write_card,
)
from densejudge.models.track_record import SCORECARD_FILE
from densejudge.text import read_json
from densejudge.train.runs.anonymous import (
    anonymous_card,
    anonymous_recipe,
    anonymous_scorecard,
    anonymous_split,
    what_is_lost,
)
from densejudge.train.runs.peft_export import write_adapter


def write_export(
    source: Path, target: Path, base_model: str | None, *, peft: bool, keep_text: bool
) -> None:
    """An adapter needs no Hub id, since PEFT is handed its backbone. The judge's own files do."""
    backbone = base_model or read_card(source).base_model
    is_on_hub = base_model is not None or is_hub_id(backbone)
    if is_on_hub or not peft:
        _write_judge(source, target, base_model, keep_text)
    if peft:
        write_adapter(source, target, backbone if is_on_hub else None)


def require_no_pictures(source: Path) -> None:
    if tasks := read_card(source).tasks:
        count = sum(task.successes + task.failures for task in tasks)
        raise UserError(
            f"{source}: this judge holds pictures and patch features of {count} of your episodes, "
            "and cannot work without them. Anyone who has it can see your scene. To export it all "
            "the same, add --keep_pictures."
        )


def describe_contents(card: JudgeCard, keep_text: bool) -> Iterator[str]:
    """Sentences on what an export of this judge tells about its data, and what it cannot do."""
    cameras = sorted({camera for layout in card.cameras for camera in layout})
    yield f"It names the cameras, which the judge needs: {', '.join(cameras)}."
    if card.tasks:
        yield f"Its {EXAMPLES_FILE} has pictures of your scene."
    if card.training.wordings:
        yield "It has a hash of each whole instruction, with which others can confirm a guess."
    if card.training.causes:
        yield f"It names the causes that the judge can give: {', '.join(card.training.causes)}."
    if card.training.reasoning_written:
        yield "The judge learned from your written reasoning, and its answers may repeat that."
    if keep_text:
        yield (
            "With --keep_text, anyone who has it can recover your instructions, and the names of "
            "your stages, robots, recordings and Hub datasets."
        )
    elif lost := [*what_is_lost(card)]:
        yield "It has no record of their words, or of other names. So the exported judge cannot:"
        yield from (f"  - {ability}" for ability in lost)
        yield "--keep_text keeps that record, from which others can recover them."


def _write_judge(source: Path, target: Path, base_model: str | None, keep_text: bool) -> None:
    card = read_card(source)
    for name in (WEIGHTS_FILE, SPLIT_FILE, RECIPE_FILE, SCORECARD_FILE):
        if not (source / name).is_file():
            raise UserError(f"{source}: there is no {name}. Give the folder of a finished run.")
    _name_models_by_hub_id(card, source, base_model)
    if not keep_text:
        if card.training.vocabulary and card.training.reasoning_written:
            raise UserError(
                f"{source}: with answer_vocabulary, the judge needs a list of the words in your "
                "written reasoning, which may give away your instructions. To export it with "
                "those, add --keep_text."
            )
        card = anonymous_card(card)
    scorecard = anonymous_scorecard(read_json(source / SCORECARD_FILE))
    scorecard["judge"]["base_model"] = card.base_model

    write_scorecard(scorecard, target)
    recipe = anonymous_recipe(read_yaml(source / RECIPE_FILE))
    write_yaml(target / RECIPE_FILE, recipe | card.settings)
    write_split(anonymous_split(read_split(source)), target)
    shutil.copyfile(source / WEIGHTS_FILE, target / WEIGHTS_FILE)
    if card.tasks:
        shutil.copyfile(source / EXAMPLES_FILE, target / EXAMPLES_FILE)
    write_card(target, card)


def _name_models_by_hub_id(card: JudgeCard, source: Path, base_model: str | None) -> None:
    trained_on = card.base_model
    if is_hub_id(trained_on) and base_model not in (None, trained_on):
        raise UserError(f"{source}: it was trained on {trained_on}. Leave out --base_model.")
    if not is_hub_id(base_model or trained_on):
        raise UserError(
            f"{source}: its backbone is the folder {trained_on}, which others do not have. Give "
            "that model's Hugging Face id as --base_model."
        )
    if (encoder := card.settings.get("comparison_model")) and not is_hub_id(encoder):
        raise UserError(
            f"{source}: its comparison_model is the folder {encoder}, which others do not have. "
            f"Write that model's Hugging Face id in its place in {CARD_FILE}."
        )
    if "model" in card.settings:  # a few_shot judge has no backbone
        card.settings["model"] = base_model or trained_on
