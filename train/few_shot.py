"""Fit a judge of progress and success to a few demonstrations, labelled rollouts, or both.

It takes a few minutes on a laptop. A task needs five examples, and twelve make a good judge. No
episode is set aside: the scorecard judges each by a fit that left it out.
"""

from collections.abc import Collection, Sequence
from pathlib import Path

from pydantic import Field, PositiveInt

from densejudge.command import console, new_parser, run
from densejudge.data_prep.episodes.episode import Episode
from densejudge.data_prep.episodes.splits import recording_digests
from densejudge.data_prep.episodes.summary import data_warnings, describe_outcomes
from densejudge.data_prep.episodes.targets import (
    assume_demonstrations,
    require_outcomes,
    require_progress,
)
from densejudge.data_prep.readers import SAMPLE
from densejudge.data_prep.readers.settings import ReadSettings
from densejudge.data_prep.tables.wordings import Wordings, gather_wordings
from densejudge.errors import UserError
from densejudge.eval.fitting.tasks import by_task, shortfall_of, with_task_named
from densejudge.eval.rollouts.reading import with_instruction
from densejudge.eval.scorecard.settings import ScorecardSettings
from densejudge.folders import new_run_folder, require_empty
from densejudge.processes import all_gather, is_first_process


class FewShotRunSettings(ScorecardSettings):
    data: list[str] = Field([SAMPLE], min_length=1)
    """Folders, manifests or Hub ids. `sample` is the bundled simulated one, and the default."""
    instruction: str | None = None
    """The task of every episode, in place of their own."""
    init_from: str = "general"
    """The few-shot judge to go on from. Its examples are kept. By default `general`."""
    folds: int = Field(5, ge=2, le=20)
    """How many fits the cross-validation makes. By default 5."""
    progress_end: float = Field(1.0, gt=0, le=1)
    """With no done_frame, progress reaches 1 at this share of a success's movement."""
    max_scored_episodes: PositiveInt | None = 200
    """The most episodes that the scorecard judges. By default 200."""
    robopulse_rows: PositiveInt | None = 54
    """Score a fixed stratified subset of this many rows. `none` is all of them."""
    scored_frames: int = Field(12, ge=2, le=4096)
    """How many evenly spaced frames of each episode are scored. By default 12."""
    threads: PositiveInt | None = None
    """CPU threads. By default all cores."""


def main(argv: Sequence[str] | None = None) -> None:
    parser = new_parser(__doc__)
    FewShotRunSettings.add_flags(parser)
    parser.add_argument("--output_dir", type=Path, help="By default a new folder under runs/.")
    ReadSettings.add_flags(parser, "reading the data")
    flags = vars(parser.parse_args(argv))
    settings, reading = FewShotRunSettings.taken_from(flags), ReadSettings.taken_from(flags)
    folder = all_gather(flags["output_dir"] or new_run_folder("few_shot", settings.data))[0]
    require_empty(folder)
    episodes, unread = _read(settings, reading)
    wordings = gather_wordings(episodes, Path(settings.wordings) if settings.wordings else None)

    # Imported late, so that --help and a refusal do not wait for torch.
    from densejudge.eval.fitting.few_shot import FewShotFitter, load_parent
    from densejudge.eval.fitting.learned import LearnedJudge
    from densejudge.eval.scorecard.render import print_summary
    from densejudge.eval.scorecard.scorer import MODEL_CARD_FILE, Scorer
    from densejudge.models.checkpoint import read_card, seen_fingerprints
    from densejudge.models.hardware import use_cpu_threads
    from densejudge.models.loading import checkpoint_folder

    parent_folder = checkpoint_folder(settings.init_from)
    if read_card(parent_folder).tasks:
        episodes = _new_to_parent(episodes, seen_fingerprints(parent_folder), settings.init_from)
    else:
        _require_a_task_with_enough(episodes, wordings)
    use_cpu_threads(settings.threads)
    scorer = Scorer(settings, reading.for_other_data())
    parent = load_parent(settings.init_from)

    fitter = FewShotFitter(parent, episodes, wordings, progress_end=settings.progress_end)
    fitter.skipped |= unread
    learned = LearnedJudge.fit(
        fitter, scorer, folds=settings.folds, most_scored=settings.max_scored_episodes
    )
    if is_first_process():
        learned.save(folder, settings.model_dump() | reading.model_dump())

    print_summary(learned.scorecard)
    for warning in learned.warnings():
        console.print(warning)
    console.print(
        f"The judge is in {folder}, and its {MODEL_CARD_FILE} has every figure. It holds pictures "
        f"from your episodes. Episodes skipped: {len(fitter.skipped)}."
    )


def _read(
    settings: FewShotRunSettings, reading: ReadSettings
) -> tuple[list[Episode], dict[str, str]]:
    """The episodes with an outcome, and by id, why each of the others is skipped."""
    read = reading.read(settings.data)
    for note in [*read.notes, *data_warnings(read)]:
        console.print(f"Note: {note}")
    episodes = assume_demonstrations(with_instruction(read, settings.instruction))
    console.print(describe_outcomes(episodes))
    require_outcomes(episodes, lambda episode: episode.labels.success is not None)
    unlabelled = {e.id: "it has no outcome" for e in episodes if e.labels.success is None}
    labelled = [with_task_named(e) for e in episodes if e.id not in unlabelled]
    return labelled, read.skipped | unlabelled


def _require_a_task_with_enough(episodes: Sequence[Episode], wordings: Wordings) -> None:
    require_progress(episodes)
    tasks = by_task(episodes, wordings)
    if all(map(shortfall_of, tasks)):
        largest = max(tasks, key=len)
        raise UserError(
            f"{largest[0].origin.path}: none of its {len(tasks)} task(s) has enough examples. The "
            f"largest, {largest[0].instruction!r}, needs {shortfall_of(largest)}. If all show one "
            "task, name it as --instruction."
        )


def _new_to_parent(episodes: Sequence[Episode], seen: Collection[str], name: str) -> list[Episode]:
    """An episode that the parent learned from could not be left out of a fit."""
    new = [e for e in episodes if not any(mark in seen for mark in recording_digests(e))]
    if not new:
        raise UserError(f"{name} has learned from all of these episodes already. Give new ones.")
    if len(new) < len(episodes):
        console.print(
            f"{name} has learned from {len(episodes) - len(new)} of these already, so they are not "
            "added again. To correct their labels, leave out --init_from."
        )
    return new


if __name__ == "__main__":
    run(main)
