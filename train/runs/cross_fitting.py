"""Train a judge for each fold of a dataset on the other folds, so that none judges what it saw."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from densejudge.command import console
from densejudge.data_prep.episodes.episode import Episode
from densejudge.data_prep.episodes.splits import group_numbers
from densejudge.data_prep.episodes.summary import require_instructions
from densejudge.data_prep.episodes.targets import (
    assume_demonstrations,
    require_outcomes,
    require_progress,
)
from densejudge.data_prep.readers.settings import ReadSettings
from densejudge.data_prep.tables.rows import write_table
from densejudge.errors import UserError
from densejudge.outputs import FOLDS_FOLDER

MIN_GROUPS_IN_A_FOLD = 3
_VALIDATION_EVERY = 5
# One task needs no instruction, so the comparison with the start image does, in a few minutes.
_ONE_TASK = ("--config", "general_cpu", "--max_steps", "200", "--max_train_images", "1200")


def cross_fit(
    path: str,
    episodes: Sequence[Episode],
    reading: ReadSettings,
    folds: int,
    train_flags: Sequence[str],
    output_dir: Path,
) -> Iterator[tuple[Path, list[Episode]]]:
    """Each fold's judge, and the episodes that it never saw. Finished folds are used again."""
    trainable = assume_demonstrations(episodes)
    require_instructions(trainable)
    try:
        require_outcomes(trainable)
        require_progress(trainable)
    except UserError as error:
        raise UserError(f"{error} Or give a --judge, so that none need be trained.") from None
    groups = group_numbers(episodes)
    first: dict[int, int] = {}
    for _, group in sorted(zip(episodes, groups, strict=True), key=lambda p: p[0].fingerprint):
        first.setdefault(group, len(first))
    if len(first) < MIN_GROUPS_IN_A_FOLD * folds:
        raise UserError(
            f"{path}: {folds} folds need {MIN_GROUPS_IN_A_FOLD * folds} independent episodes, and "
            f"it has {len(first)}. Give a --judge."
        )
    places = [first[group] for group in groups]
    is_one_task = len({episode.task for episode in episodes}) == 1
    recipe = [*(_ONE_TASK if is_one_task else ()), "--init_from", "general"]
    # Each fold's table has every label, so the flags on how to read the user's table are left out.
    recipe += reading.as_flags(without={"labels", "columns", "score_scale"})

    from densejudge.train import prm  # here, so that a refusal does not wait for torch

    for fold in range(folds):
        folder = output_dir / FOLDS_FOLDER / str(fold)
        parts = [_part(place, fold, folds) for place in places]
        write_table(folder / "labels.csv", list(map(_row, trainable, parts)))
        console.print(f"\nTraining the judge of fold {fold + 1} of {folds}.")
        flags = [
            *("--data", path, *recipe),
            *("--labels", str(folder / "labels.csv"), "--output_dir", str(folder / "judge")),
            *("--resume_from_checkpoint", "latest", "--robopulse", "none", "--scored_frames", "4"),
            *("--max_scored_episodes", "30", *train_flags),
        ]
        try:
            prm.main(flags)
        except UserError as error:
            raise UserError(f"training fold {fold + 1} failed: {error}") from None
        unseen = [episode for episode, part in zip(episodes, parts, strict=True) if part == "test"]
        yield folder / "judge", unseen


def _part(place: int, fold: int, folds: int) -> str:
    if place % folds == fold:
        return "test"
    return "train" if place // folds % _VALIDATION_EVERY else "validation"


def _row(episode: Episode, part: str) -> dict[str, object]:
    labels = episode.labels
    return {
        "episode": episode.id,
        "instruction": episode.instruction,
        "task": episode.task,
        "success": labels.success,
        "assisted": labels.assisted,
        "done_frame": labels.done_frame,
        "seed": labels.seed,
        "split": part,
    }
