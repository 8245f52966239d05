"""Read the rollouts to audit: each one's policy, and any curve that it comes with."""

import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np

from densejudge.data_prep.episodes.episode import Episode, Labels, Origin
from densejudge.data_prep.episodes.summary import format_counts
from densejudge.data_prep.language.normalisation import alphanumeric, normalise_text
from densejudge.data_prep.readers import Episodes, locate, short_names
from densejudge.data_prep.readers.files.listing import list_files
from densejudge.data_prep.readers.folders.videos import video_files
from densejudge.data_prep.readers.lerobot import INFO_FILE
from densejudge.data_prep.readers.lerobot.scores import read_score_file
from densejudge.data_prep.readers.naming.names import hints_at_outcome, is_generic
from densejudge.data_prep.readers.recording import Recording
from densejudge.data_prep.readers.settings import ReadSettings
from densejudge.data_prep.readers.tables.manifest import MANIFEST_FILE
from densejudge.data_prep.readers.unlisted import is_unlisted
from densejudge.data_prep.tables.labels import LABEL_FILES
from densejudge.data_prep.tables.rows import OUTCOMES
from densejudge.errors import UserError
from densejudge.eval.figures.opd import checked_curve
from densejudge.eval.rollouts.rollout import Rollout, Rollouts
from densejudge.eval.rollouts.settings import DEFAULT_RATE
from densejudge.eval.scoring.ready_curves import grade_of_ready_curve
from densejudge.eval.scoring.sampling import Curve, Frames, sampled_frames
from densejudge.limits import check_instruction
from densejudge.models.judge import UNNAMED_TASK

CurveSource = Literal["judge", "input", "true progress"]

_OUTCOME_FOLDERS = {"successes", "failures", *(word for word in OUTCOMES if word.isalpha())}


def dataset_paths(paths: Sequence[str]) -> list[str]:
    """The paths, where a folder that holds a dataset for each policy is replaced by those."""
    return [inner for path in paths for inner in _datasets_in(path)]


def read_rollouts(
    paths: Sequence[str], reading: ReadSettings, instruction: str | None = None
) -> Rollouts:
    episodes = reading.read(paths, need_video=False)
    everything = [
        *map(_from_episode, with_instruction(episodes, instruction)),
        *(_without_video(*pair) for pair in episodes.unopened),
    ]
    if instruction is not None:  # also for those that have no video
        everything = [replace(r, task=instruction, instruction=instruction) for r in everything]
    everything, notes = _with_policies(everything, episodes)
    policies, policy_notes = _usual_spellings([r.policy for r in everything], "policy")
    tasks, task_notes = _usual_spellings([r.task for r in everything], "task")
    everything = [replace(r, policy=policies[r.policy], task=tasks[r.task]) for r in everything]
    everything = _with_checkpoints_apart(everything)
    names = ", ".join(short_names(paths).values())
    simulated = any("simulated" in (rollout.labels.robot or "").lower() for rollout in everything)
    return Rollouts(
        f"{names} (simulated)" if simulated else names,
        [rollout for rollout in everything if rollout.id not in episodes.skipped],
        {r: episodes.skipped[r.id] for r in everything if r.id in episodes.skipped},
        episodes.notes + notes + policy_notes + task_notes,
    )


def with_instruction(episodes: Sequence[Episode], instruction: str | None) -> list[Episode]:
    """The episodes under `--instruction`, if it was given."""
    if instruction is None:
        return list(episodes)
    if not instruction.strip():
        raise UserError("--instruction is blank. Give the task in words.")
    check_instruction(instruction, "--instruction")
    return [replace(episode, instruction=instruction, task=instruction) for episode in episodes]


def with_stored_scores(rollouts: Rollouts, name: str) -> Rollouts:
    """The rollouts with the curves of a LeRobot score file, in place of any of their own."""
    scores = read_score_file(name, map(locate, {rollout.dataset for rollout in rollouts.kept}))

    def with_curve(rollout: Rollout) -> Rollout:
        if rollout.episode is None:
            raise UserError("it has no video, so its scores have no times.")
        return replace(rollout, input_curve=scores.curve(rollout.episode))

    note = f"The curves are {scores.signal}, from {scores.path.name}."
    return rollouts.map(with_curve, "Reading scores").with_notes(note)


def with_input_curves(
    rollouts: Rollouts, rate: float | None, *, use_true_progress: bool
) -> tuple[Rollouts, CurveSource | None]:
    """The rollouts with the input's curves, or else with true progress if that is allowed."""
    if any(rollout.input_curve is not None for rollout in rollouts.kept):
        return rollouts.map(lambda r: _with_input_curve(r, rate), "Reading"), "input"
    if use_true_progress and any(rollout.labels.progress is not None for rollout in rollouts.kept):
        return rollouts.map(lambda r: _with_true_curve(r, rate), "Reading"), "true progress"
    return rollouts, None


def _with_input_curve(rollout: Rollout, rate: float | None) -> Rollout:
    curve = _input_curve(rollout, rate)
    return replace(rollout, curve=curve, curve_grade=grade_of_ready_curve(curve.progress))


def _input_curve(rollout: Rollout, rate: float | None) -> Curve:
    if rollout.input_curve is None:
        raise UserError("it has no curve, though others do. Add one, or give --judge.")
    progress = checked_curve(rollout.input_curve, f"the curve of {rollout.id}")
    if rollout.episode is None:
        if rate is not None:
            raise UserError("its curve has no video to give it times. Leave out --rate.")
        return Curve.of_progress(progress, None)
    frames = _evenly_spaced_frames(rollout.episode, len(progress))
    if rate is not None:
        kept = np.unique(np.searchsorted(frames, sampled_frames(rollout.episode, rate)))
        progress, frames = progress[kept], frames[kept]
    return Curve.of_progress(progress, frames)


def _evenly_spaced_frames(episode: Episode, points: int) -> Frames:
    """Frames for a curve that came without any: every frame, or evenly spaced up to the last."""
    if points == len(episode):
        return np.arange(points)
    return np.linspace(0, len(episode) - 1, points + 1)[1:].round().astype(np.intp)


def _with_true_curve(rollout: Rollout, rate: float | None) -> Rollout:
    if rollout.episode is None or rollout.labels.progress is None:
        raise UserError("it has no true progress, though others do. Give --judge.")
    frames = sampled_frames(rollout.episode, rate or DEFAULT_RATE)
    progress = rollout.labels.progress[frames].astype(float)
    grade = replace(grade_of_ready_curve(progress), notes=())  # the truth needs no validation
    return replace(rollout, curve=Curve.of_progress(progress, frames), curve_grade=grade)


def _datasets_in(path: str) -> list[str]:
    def is_dataset(folder: Path) -> bool:
        marks = (INFO_FILE, MANIFEST_FILE, *LABEL_FILES)
        return os.access(folder, os.X_OK) and any((folder / name).is_file() for name in marks)

    parent = locate(path)
    if not parent.is_dir() or is_dataset(parent):
        return [path]
    folders = sorted(f for f in parent.iterdir() if f.is_dir() and not f.name.startswith("."))
    # A folder that cannot be read is kept, so that reading names it.
    inner = [
        folder
        for folder in folders
        if is_dataset(folder)
        or video_files(folder)
        or is_unlisted(folder)
        or list_files(folder).unreadable
    ]
    if not any(map(is_dataset, inner)):
        return [path]
    if loose := [file for file in video_files(parent) if file.parent == parent]:
        raise UserError(f"{loose[0]}: it lies beside the policies' folders. Move it into one.")
    return list(map(str, inner))


def _with_policies(
    rollouts: Sequence[Rollout], episodes: Episodes
) -> tuple[list[Rollout], list[str]]:
    """Name each rollout's policy: by its label, else its video's folder, else its dataset."""
    unnamed = [rollout for rollout in rollouts if not rollout.policy]
    folders = {rollout: rollout.id.partition("/")[0] for rollout in unnamed if "/" in rollout.id}
    by_folder = (
        set(episodes.formats.values()) == {"videos"}
        and len(folders) == len(unnamed)
        and not any(map(_is_outcome_folder, folders.values()))
    )
    datasets = short_names(list(episodes.formats))
    names = folders if by_folder else {rollout: datasets[rollout.dataset] for rollout in unnamed}
    notes = (
        [f"With no policy label, the path names it: {format_counts(names.values())}."]
        if names
        else []
    )
    return [replace(r, policy=names[r]) if r in names else r for r in rollouts], notes


def _with_checkpoints_apart(rollouts: Sequence[Rollout]) -> list[Rollout]:
    """Add the step to the name of a policy that has several, so that each is ranked by itself."""
    steps = defaultdict(set)
    for rollout in rollouts:
        steps[rollout.policy].add(rollout.labels.step)

    def name(rollout: Rollout) -> str:
        if rollout.labels.step is None or len(steps[rollout.policy]) == 1:
            return rollout.policy
        return f"{rollout.policy} @ {rollout.labels.step}"

    return [replace(r, policy=name(r), policy_without_step=r.policy) for r in rollouts]


def _is_outcome_folder(name: str) -> bool:
    return name.lower() in _OUTCOME_FOLDERS or (hints_at_outcome(name) and is_generic(name))


def _usual_spellings(names: Sequence[str], what: str) -> tuple[dict[str, str], list[str]]:
    """The commonest spelling of each name, such as `ACT` for `act`, and notes on the others.

    Names that differ in punctuation, as `pi_0` and `pi0` do, may be two things, and stay apart.
    """
    alike: dict[str, list[str]] = defaultdict(list)
    for name, _ in Counter(names).most_common():
        alike[normalise_text(name)].append(name)
    notes = [
        f"{' and '.join(map(repr, group))} are taken as one {what}, {group[0]!r}."
        for group in alike.values()
        if len(group) > 1
    ]
    similar: dict[str, list[str]] = defaultdict(list)
    for group in alike.values():
        similar[alphanumeric(group[0])].append(group[0])
    notes += [
        f"{' and '.join(map(repr, group))} stay apart. If they are one {what}, spell them alike."
        for group in similar.values()
        if len(group) > 1
    ]
    return {name: group[0] for group in alike.values() for name in group}, notes


def _from_episode(episode: Episode) -> Rollout:
    return Rollout(
        id=episode.id,
        dataset=episode.origin.path,
        policy=episode.labels.policy or "",
        task=episode.task or UNNAMED_TASK,
        instruction=episode.instruction,
        labels=episode.labels,
        episode=episode,
        input_curve=episode.curve,
    )


def _without_video(recording: Recording, origin: Origin) -> Rollout:
    return Rollout(
        id=recording.id,
        dataset=origin.path,
        policy=recording.labels.get("policy", ""),
        task=recording.task or recording.instruction or UNNAMED_TASK,
        instruction=recording.instruction,
        labels=Labels(**recording.labels),
        episode=None,
        input_curve=recording.curve,
    )
