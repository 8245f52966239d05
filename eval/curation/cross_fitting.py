"""Train a judge for each fold of a dataset on the other folds, so that none judges what it saw."""

import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from densejudge.command import console
from densejudge.data_prep.episodes.episode import Episode
from densejudge.data_prep.episodes.splits import group_numbers
from densejudge.data_prep.readers.settings import ReadSettings
from densejudge.data_prep.tables.rows import write_table
from densejudge.errors import UserError

FOLDS_FOLDER = "folds"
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
    # The table below has every label, so the flags on how to read the user's own are left out.
    for flag in ("cameras", "joints"):
        if (value := getattr(reading, flag)) is not None:
            recipe += [f"--{flag}", value]

    for fold in range(folds):
        folder = output_dir / FOLDS_FOLDER / str(fold)
        folder.mkdir(parents=True, exist_ok=True)
        parts = [_part(place, fold, folds) for place in places]
        write_table(folder / "labels.csv", list(map(_row, episodes, parts)))
        console.print(
            f"Training the judge of fold {fold + 1} of {folds}. Its log: {folder}/log.txt"
        )
        command = [
            *(sys.executable, "-m", "densejudge.train.prm", "--data", path, *recipe),
            *("--labels", str(folder / "labels.csv"), "--output_dir", str(folder / "judge")),
            *("--resume_from_checkpoint", "latest", "--robopulse", "none", "--scored_frames", "4"),
            *("--max_scored_episodes", "30", *train_flags),
        ]
        with (folder / "log.txt").open("w") as log:
            failed = subprocess.run(command, stdout=log, stderr=log).returncode
        if failed:
            cause = (folder / "log.txt").read_text(errors="replace").strip().splitlines()[-1]
            raise UserError(f"training fold {fold + 1} failed: {cause.removeprefix('error: ')}")
        yield (
            folder / "judge",
            [e for e, part in zip(episodes, parts, strict=True) if part == "test"],
        )


def _part(place: int, fold: int, folds: int) -> str:
    if place % folds == fold:
        return "test"
    return "train" if place // folds % _VALIDATION_EVERY else "validation"


def _row(episode: Episode, part: str) -> dict[str, object]:
    """An episode with no outcome is trained on as a success: most of a dataset must be good."""
    labels = episode.labels
    return {
        "episode": episode.id,
        "instruction": episode.instruction,
        "task": episode.task,
        "success": labels.success is not False,
        "done_frame": labels.done_frame,
        "seed": labels.seed,
        "split": part,
    }
