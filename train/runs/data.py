"""From a recipe's paths to the three splits, refusing what cannot be trained on."""

import logging
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from densejudge.data_prep.episodes.episode import Episode, Part, Wording
from densejudge.data_prep.episodes.provenance import public_datasets
from densejudge.data_prep.episodes.splits import (
    NOT_HELD_OUT,
    Split,
    recording_digests,
    split_episodes,
)
from densejudge.data_prep.episodes.summary import (
    data_warnings,
    dataset_names,
    describe_outcomes,
    format_counts,
    require_instructions,
)
from densejudge.data_prep.episodes.targets import (
    assume_demonstrations,
    is_supervised,
    require_outcomes,
    require_progress,
)
from densejudge.data_prep.tables.wordings import (
    Wordings,
    gather_wordings,
    normalise_text,
)
from densejudge.errors import UserError
from densejudge.eval.fitting.pictures import with_sound_pictures
from densejudge.models.checkpoint import JudgeCard, read_card, seen_fingerprints
from densejudge.models.loading import checkpoint_folder
from densejudge.processes import require_agreement
from densejudge.train.runs.model_labels import with_model_labels
from densejudge.train.runs.settings import RunSettings

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RunData:
    name: str
    split: Split
    wordings: Wordings  # to train on
    wordings_file: Wordings | None  # those of --wordings, which are tested even if not trained on
    skipped: dict[str, str]  # episode -> why it is in no split
    parent: JudgeCard | None  # of the checkpoint that --init_from names
    inherited: dict[str, Part]  # the episodes that the parent has seen
    datasets: frozenset[str] = frozenset()  # the public ones that training episodes come from
    related: frozenset[str] = frozenset()  # as `Training.related`
    model_labelled: int = 0  # how many training episodes have labels that a model filled in
    run_wordings: Sequence[Wording] = ()  # those that were written for this run

    @property
    def has_wordings(self) -> bool:
        return any(self.wordings.of(episode.instruction, "train") for episode in self.split.train)

    def trained_texts(self) -> set[str]:
        """The training episodes' instructions, and the wordings of them that are trained on."""
        instructions = {episode.instruction for episode in self.split.train}
        reworded = (w.text for text in instructions for w in self.wordings.of(text, "train"))
        return instructions.union(reworded)

    def trained_near_misses(self) -> set[str]:
        instructions = {episode.instruction for episode in self.split.train}
        return {w.text for text in instructions for w in self.wordings.near_misses(text, "train")}


def prepare_data(
    settings: RunSettings, is_labelled: Callable[[Episode], bool], *, learn_from_model: bool = False
) -> RunData:
    """`is_labelled` says whether an episode has anything to teach this judge.

    With `learn_from_model`, a model's labels fill the blanks of the training split, and of no
    other. A trainer that measures anything on that split, as by cross-validation, leaves it off.
    """
    if not settings.data:
        raise UserError(
            "the recipe names no data. Give it as --data: for a paper, see docs/papers.md. "
            "To try the recipe on simulated episodes, give --data sample."
        )
    read = settings.read(settings.data)
    for note in [*read.notes, *data_warnings(read)]:
        log.info(f"Note: {note}")
    episodes = assume_demonstrations(read)
    log.info(describe_outcomes(episodes))
    taught = with_model_labels if learn_from_model else lambda episode: episode
    as_taught = list(map(taught, episodes))
    require_outcomes(as_taught, is_labelled)
    if is_labelled is is_supervised and settings.init_from is None:  # a new PRM
        require_progress(as_taught)
    skipped = read.skipped | {e.id: "it has no label" for e in as_taught if not is_labelled(e)}
    episodes = [episode for episode in episodes if episode.id not in skipped]
    require_instructions(episodes)
    episodes, broken = with_sound_pictures(episodes)
    skipped |= broken
    if settings.data_weights:
        episodes = _weighted(episodes, dict(zip(settings.data, settings.data_weights, strict=True)))
    wordings = gather_wordings(episodes, Path(settings.wordings) if settings.wordings else None)

    start = None if settings.init_from is None else checkpoint_folder(settings.init_from)
    parent, inherited = (
        (None, {}) if start is None else (read_card(start), seen_fingerprints(start))
    )
    split = split_episodes(
        episodes,
        validation_share=settings.validation_share,
        test_share=settings.test_share,
        seed=settings.split_seed,
        held_out=_ids_with(episodes, "task", settings.hold_out_tasks)
        | _ids_with(episodes, "robot", settings.hold_out_robots),
        seen=inherited,
        by_task=wordings if settings.split_by == "task" else None,
    )
    skipped |= split.left_out
    if model_labelled := sum(taught(episode) is not episode for episode in split.train):
        log.info(
            f"{model_labelled:,} training episodes learn from a model's labels. Those also help to "
            "choose the checkpoint, but the scorecard and the calibration use only people's."
        )
        split = replace(split, train=list(map(taught, split.train)))
    log.info(
        f"Data: {dataset_names(episodes)}. {len(split.train)} episodes to train, "
        f"{len(split.validation)} to validate, {len(split.test)} to test. Skipped: "
        f"{len(read.skipped) + len(broken)} unreadable, and "
        f"{len(skipped) - len(read.skipped) - len(broken)} unlabelled or left out of the split."
    )
    for cause, count in Counter(split.left_out.values()).items():
        log.info(f"{count:,} episode(s) are left out of the split, each because {cause}.")
    trained = {episode.origin.path for episode in split.train}
    for path in settings.data:
        if path not in trained:
            log.warning(
                f"{path}: none of its episodes is in train, so it has no share of examples."
            )
    datasets = public_datasets(split.train)
    # The first digest is the fingerprint, which split.json holds already.
    related = {mark for e in (*split.train, *split.validation) for mark in recording_digests(e)[1:]}
    related |= {
        e.fingerprint for e in episodes if split.left_out.get(e.id) not in (None, NOT_HELD_OUT)
    }
    require_agreement(split.record(), "which episodes can be read")
    return RunData(
        dataset_names(episodes),
        split,
        wordings if settings.use_wordings else Wordings(),
        wordings if settings.wordings else None,
        skipped,
        parent,
        inherited,
        datasets,
        frozenset(related),
        model_labelled,
    )


def _weighted(episodes: Sequence[Episode], weights: Mapping[str, float]) -> list[Episode]:
    origins = {o: replace(o, weight=weights[o.path]) for o in {e.origin for e in episodes}}
    return [replace(episode, origin=origins[episode.origin]) for episode in episodes]


def _ids_with(episodes: Sequence[Episode], what: str, names: Sequence[str]) -> set[str]:
    """The episodes whose task, or robot, is one of these."""
    values = {e.id: e.task if what == "task" else e.labels.robot or "unknown" for e in episodes}
    ids = set()
    for name in names:
        wanted = normalise_text(name)
        found = {id for id, value in values.items() if normalise_text(value) == wanted}
        if not found:
            raise UserError(
                f"hold_out_{what}s names {name!r}, but the {what}s are "
                f"{format_counts(values.values())}. Name one of those."
            )
        ids |= found
    return ids


def stable_subset(
    episodes: Sequence[Episode],
    count: int | None,
    first: Callable[[Episode], bool] = lambda _: False,
) -> list[Episode]:
    """A fixed choice that does not depend on names or order, since fingerprints are hashes.

    Those for which `first` holds are chosen before any others.
    """
    kept = set(sorted(episodes, key=lambda e: (not first(e), e.fingerprint))[:count])
    return [episode for episode in episodes if episode in kept]
