"""The PRM's training examples: frames of one episode, and the negatives and rewordings for them."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from densejudge.data_prep.episodes.episode import Episode, FloatArray, Hops
from densejudge.data_prep.episodes.streams import Pixels
from densejudge.data_prep.episodes.targets import progress_targets, success_targets
from densejudge.data_prep.tables.wordings import Wordings
from densejudge.errors import UserError
from densejudge.models.backbone.prompt import Prompt
from densejudge.models.frames import FrameLoader
from densejudge.models.prm import prm_prompt
from densejudge.train.progress.recipe import ExampleSettings
from densejudge.train.runs.data import stable_subset
from densejudge.train.runs.examples import MAX_KEPT_PIXELS, Example, Examples, drop_cameras

log = logging.getLogger(__name__)

NEAR_GAPS = (0.02, 0.25)  # labels this far apart make a pair to rank; further ones are easy
_REWORDED_FRAMES = 2
_MIN_FRAMES_PER_EPISODE = 8


@dataclass
class PrmExample(Example):
    """Prompts, and what is asked of their states, which are numbered through all prompts."""

    prompts: list[Prompt] = field(default_factory=list)
    progress: list[float] = field(default_factory=list)  # NaN: no label
    success: list[float] = field(default_factory=list)
    ranked_pairs: list[tuple[int, int]] = field(default_factory=list)  # (ahead, behind)
    reworded_pairs: list[tuple[int, int]] = field(default_factory=list)  # one state, two wordings
    hop_pairs: list[tuple[int, int]] = field(default_factory=list)  # (before, after)
    hops: list[float] = field(
        default_factory=list
    )  # for each of those, the relative change in progress

    def add(self, prompt: Prompt, progress: FloatArray, success: FloatArray) -> range:
        """Returns the numbers of the new states."""
        self.prompts.append(prompt)
        self.progress += progress.tolist()
        self.success += success.tolist()
        return range(len(self.progress) - len(progress), len(self.progress))


@dataclass(frozen=True)
class _LabelledFrames:
    """An episode's frames that may be trained on, the last always among them, with their labels."""

    episode: Episode
    frames: NDArray[np.intp]
    progress: FloatArray
    success: FloatArray
    hops: Hops | None  # between places in `frames`


class PrmExamples(Examples[PrmExample]):
    def __init__(
        self,
        episodes: Sequence[Episode],
        wordings: Wordings,
        settings: ExampleSettings,
        *,
        image_size: int,
        max_cameras: int,
        use_goal: bool,
        seed: int,
    ) -> None:
        self.settings = settings
        self.max_cameras, self.use_goal = max_cameras, use_goal
        episodes, self._most_frames = _within_budget(episodes, settings, max_cameras)
        super().__init__(episodes, wordings, seed)
        keep = min(2 * (settings.max_train_images or 0), MAX_KEPT_PIXELS // image_size**2)
        self.loader = FrameLoader(image_size, keep)
        self.successes: dict[str, list[int]] = defaultdict(list)
        for index, episode in enumerate(episodes):
            if self._labelled_frames(index).success[-1] == 1:
                self.successes[episode.task].append(index)

    def _labelled_frames(self, index: int) -> _LabelledFrames:
        """Made when it is needed: the labels of every frame of a large set would fill memory."""
        episode, most = self.episodes[index], self._most_frames
        labels = progress_targets(episode, self.settings.progress_end)
        progress = np.full(len(episode), np.nan) if labels is None else labels
        frames, hops = np.arange(len(episode)), episode.labels.hops
        if most is not None and most < len(episode):
            random = np.random.default_rng([self.seed, index])
            if hops is None:
                frames = _sample_frames(progress, most, random)
            else:
                frames, hops = _sample_pair_records(hops, len(episode), most, random)
        success = success_targets(episode, labels)
        return _LabelledFrames(episode, frames, progress[frames], success[frames], hops)

    def draw(self, index: int, random: Generator) -> PrmExample:
        labelled, settings = self._labelled_frames(index), self.settings
        episode = labelled.episode
        example = PrmExample(episode.id)
        cameras = drop_cameras(episode.cameras[: self.max_cameras], settings.camera_dropout, random)
        partner, partner_end = self._another_success(episode, random, example.unreadable)
        show_goal = self.use_goal and random.random() >= settings.goal_dropout
        goal = partner_end if show_goal else None

        def prompt(
            of: _LabelledFrames, at: Sequence[int], instruction: str, goal: Pixels | None
        ) -> Prompt:
            main_only = [(of.episode.cameras[0],) * 2]
            shown = partial(prm_prompt, self.loader, of.episode, instruction=instruction, goal=goal)
            frames, views = of.frames[at].tolist(), cameras if of is labelled else main_only
            if of.hops is None:
                return shown(frames, cameras=views)
            references = (0, len(of.episode) - 1)  # these two have a main image only
            each = [shown([f], cameras=main_only if f in references else views) for f in frames]
            return replace(each[0], branches=[one.branches[0] for one in each])

        if labelled.hops is None:
            at = _choose_frames(labelled, settings.frames_per_example, random)
        else:
            places, hops = _sample_pair_records(
                labelled.hops, len(labelled.frames), settings.frames_per_example, random
            )
            at = places.tolist()
            example.hop_pairs += [(before, after) for before, after in hops.frames.tolist()]
            example.hops += hops.values.tolist()
        first, *rewordings = self.shuffled_wordings(episode.instruction, random)
        states = example.add(
            prompt(labelled, at, first, goal), labelled.progress[at], labelled.success[at]
        )
        gaps = labelled.progress[at][:, None] - labelled.progress[at][None, :]
        near = np.argwhere((gaps >= NEAR_GAPS[0]) & (gaps <= NEAR_GAPS[1]))
        example.ranked_pairs += [(ahead, behind) for ahead, behind in near.tolist()]

        if rewordings and random.random() < settings.rewording_rate:
            twins = [*random.permutation(len(at) - 1)[: _REWORDED_FRAMES - 1].tolist(), len(at) - 1]
            again = [at[twin] for twin in twins]
            reworded = prompt(labelled, again, rewordings[0], goal)
            added = example.add(reworded, labelled.progress[again], labelled.success[again])
            example.reworded_pairs += zip(twins, added, strict=True)

        wrong = self.wrong_instruction(episode, random)
        if labelled.success[-1] == 1 and wrong and random.random() < settings.wrong_task_rate:
            # The end only: on its way there the arm may do what the other task needs too. And no
            # goal image, which would show the right task under the wrong name.
            example.add(prompt(labelled, [-1], wrong[1], None), np.zeros(1), np.zeros(1))

        if partner is not None and labelled.success[-1] == 0 and np.isnan(labelled.progress[-1]):
            ending = prompt(partner, [-1], first, None)
            [ahead] = example.add(ending, partner.progress[-1:], partner.success[-1:])
            example.ranked_pairs.append((ahead, states[-1]))
        return example

    def _another_success(
        self, episode: Episode, random: Generator, unreadable: dict[str, str]
    ) -> tuple[_LabelledFrames, Pixels] | tuple[None, None]:
        """Another training episode that succeeded at the task, and its last frame."""
        successes = self.successes[episode.task]
        drawn = (
            [successes[at] for at in random.integers(len(successes), size=8)] if successes else []
        )
        for index in drawn:
            other = self.episodes[index]
            if other.fingerprint != episode.fingerprint:
                try:
                    [end] = self.loader.load(other, other.cameras[0], [len(other) - 1])
                    return self._labelled_frames(index), end
                except UserError as error:
                    unreadable[other.id] = str(error)
        return None, None


def _choose_frames(labelled: _LabelledFrames, count: int, random: Generator) -> list[int]:
    """Indices into the labelled frames, in order: one from each stretch of it, and the last."""
    stretches = np.array_split(np.arange(len(labelled.frames) - 1), count - 1)
    return [*(int(random.choice(s)) for s in stretches if len(s)), len(labelled.frames) - 1]


def _sample_pair_records(
    hops: Hops, length: int, count: int, random: Generator
) -> tuple[NDArray[np.intp], Hops]:
    """About `count` of `length` frames, and the records between them, renumbered.

    A hop is a relative change in progress, and fixes no level. So the first and last frames, whose
    progress is 0 and 1, are always included.
    """
    records = min(len(hops.values), max(1, (count - 2) // 2))
    drawn = hops.frames[random.choice(len(hops.values), records, replace=False)]
    frames = np.unique([0, *drawn.ravel(), length - 1])
    kept = np.isin(hops.frames, frames).all(axis=1)
    return frames, Hops(np.searchsorted(frames, hops.frames[kept]), hops.values[kept])


def _within_budget(
    episodes: Sequence[Episode], settings: ExampleSettings, max_cameras: int
) -> tuple[Sequence[Episode], int | None]:
    """The episodes that `max_train_images` leaves, and the most frames of each."""
    if settings.max_train_images is None:
        return episodes, None
    cameras = np.mean([len(episode.cameras[:max_cameras]) for episode in episodes])
    states = int(settings.max_train_images / cameras)
    kept = stable_subset(episodes, max(1, states // _MIN_FRAMES_PER_EPISODE))
    per_episode = max(2, states // len(kept) - 1)  # and the start image
    log.info(
        f"max_train_images leaves up to {per_episode} frames from each of {len(kept)} of the "
        f"{len(episodes)} training episodes."
    )
    return kept, per_episode


def _sample_frames(progress: FloatArray, count: int, random: Generator) -> NDArray[np.intp]:
    """Frames spread half by time and half by change in progress, since idling teaches little."""
    change = np.minimum(np.abs(np.diff(np.nan_to_num(progress))), 0.05)
    weights = 1 / len(change) + change / max(change.sum(), 1e-9)
    marks = (np.arange(count - 1) + random.random(count - 1)) / (count - 1) * weights.sum()
    return np.unique([*np.searchsorted(np.cumsum(weights), marks), len(progress) - 1])
