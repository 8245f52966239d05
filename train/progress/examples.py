"""The PRM's training examples: frames of one episode, and the negatives and rewordings for them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from densejudge.data_prep.episodes.episode import Episode, FloatArray, Hops
from densejudge.data_prep.episodes.negatives import made_up_task, restyled
from densejudge.data_prep.episodes.streams import Pixels
from densejudge.data_prep.episodes.targets import (
    CLEARLY_UNFINISHED,
    progress_targets,
    success_targets,
)
from densejudge.data_prep.language.normalisation import content_words
from densejudge.data_prep.tables.wordings import Wordings
from densejudge.errors import UserError
from densejudge.models.augmentation import (
    Augmentation,
    AugmentedLoader,
    shifted,
    with_camera_fault,
    with_camera_noise,
)
from densejudge.models.backbone.prompt import Piece, Prompt
from densejudge.models.frames import FrameLoader
from densejudge.models.progress.losses import NEAR_GAPS
from densejudge.models.progress.prompt import prm_prompt
from densejudge.train.progress.frame_budget import (
    FrameBudget,
    choose_frames,
    sample_frames,
    sample_pair_records,
)
from densejudge.train.progress.recipe import ExampleSettings
from densejudge.train.runs.examples import MAX_KEPT_PIXELS, Example, Examples, drop_cameras

_REWORDED_FRAMES = 2
_EARLY_PROGRESS = 0.6
_IMAGES_FOR_EACH_PAIR = 12  # so the pairs from other episodes add a sixth to max_train_images


@dataclass
class PrmExample(Example):
    """Prompts, and what is asked of their states, which are numbered through all prompts."""

    prompts: list[Prompt] = field(default_factory=list)
    progress: list[float] = field(default_factory=list)  # NaN: no label
    success: list[float] = field(default_factory=list)
    ranked_pairs: list[tuple[int, int]] = field(default_factory=list)  # (ahead, behind)
    reworded_pairs: list[tuple[int, int]] = field(default_factory=list)  # one state, two wordings
    hop_pairs: list[tuple[int, int]] = field(default_factory=list)  # (before, after)
    hops: list[float] = field(default_factory=list)  # the relative change in progress of each
    misinstructed: list[int] = field(default_factory=list)  # states under a wrong instruction

    def add(self, prompt: Prompt, progress: FloatArray, success: FloatArray) -> range:
        """Returns the numbers of the new states."""
        self.prompts.append(prompt)
        self.progress += progress.tolist()
        self.success += success.tolist()
        return range(len(self.progress) - len(progress), len(self.progress))

    def add_state(self, state: Sequence[Piece], progress: float, success: float) -> None:
        """Add a state to the last prompt, so that it shares that prompt's context."""
        self.prompts[-1] = replace(self.prompts[-1], branches=[*self.prompts[-1].branches, state])
        self.progress.append(progress)
        self.success.append(success)


@dataclass(frozen=True)
class _Variant:
    """Some of an episode's frames, the last always among them, under one augmentation or none."""

    episode: Episode
    frames: NDArray[np.intp]
    progress: FloatArray
    success: FloatArray
    hops: Hops | None  # between places in `frames`
    start_progress: float
    loader: FrameLoader
    seed: list[int]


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
        self.budget = FrameBudget.of(episodes, settings, max_cameras)
        super().__init__(self.budget.episodes, wordings, seed)
        keep = min(2 * (settings.max_train_images or 0), MAX_KEPT_PIXELS // image_size**2)
        self.loader = FrameLoader(image_size, keep)
        self.successes: dict[str, list[int]] = defaultdict(list)
        for index, episode in enumerate(self.episodes):
            if self._variant(index).success[-1] == 1:
                self.successes[episode.task].append(index)
        instructions = {episode.instruction for episode in episodes}
        reworded = [w.text for text in instructions for w in wordings.of(text, "train")]
        self._real_words = set().union(*map(content_words, [*instructions, *reworded]))

    def draw(self, index: int, random: Generator) -> PrmExample:
        settings, variants = self.settings, self.budget.variants
        variant = self._variant(index, int(random.integers(variants)) if variants > 1 else 0)
        episode, example = variant.episode, PrmExample(variant.episode.id)
        cameras = drop_cameras(episode.cameras[: self.max_cameras], settings.camera_dropout, random)
        partner, partner_end = self._another_success(episode, random, example.unreadable)
        show_goal = self.use_goal and random.random() >= settings.goal_dropout
        goal = partner_end if show_goal else None

        if variant.hops is None:
            at = choose_frames(len(variant.frames), settings.frames_per_example, random)
        else:
            places, hops = sample_pair_records(
                variant.hops, len(variant.frames), settings.frames_per_example, random
            )
            at = places.tolist()
            example.hop_pairs += [(before, after) for before, after in hops.frames.tolist()]
            example.hops += hops.values.tolist()
        first, *rewordings = self.shuffled_wordings(episode.instruction, random)
        # Real instructions are restyled too, so that style alone cannot give a made-up one away.
        if _happens(settings.made_up_task_rate, random):
            first = restyled(first, random)
        prompt = _prompt(variant, at, first, cameras, goal)
        states = example.add(prompt, variant.progress[at], variant.success[at])
        gaps = variant.progress[at][:, None] - variant.progress[at][None, :]
        near = np.argwhere((gaps >= NEAR_GAPS[0]) & (gaps <= NEAR_GAPS[1]))
        example.ranked_pairs += [(ahead, behind) for ahead, behind in near.tolist()]

        if variant.start_progress <= CLEARLY_UNFINISHED and _happens(settings.still_rate, random):
            example.add_state(_still_state(variant), variant.start_progress, success=0.0)
        if variant.start_progress <= CLEARLY_UNFINISHED and _happens(
            settings.broken_picture_rate, random
        ):
            example.add_state(_broken_state(variant), variant.start_progress, success=0.0)

        if variant.hops is None and _happens(settings.other_episode_rate, random):
            for image, success in self._from_another_success(episode, random, example.unreadable):
                example.add_state([image], np.nan, success)

        if rewordings and random.random() < settings.rewording_rate:
            twins = [*random.permutation(len(at) - 1)[: _REWORDED_FRAMES - 1].tolist(), len(at) - 1]
            again = [at[twin] for twin in twins]
            reworded = _prompt(variant, again, rewordings[0], cameras, goal)
            added = example.add(reworded, variant.progress[again], variant.success[again])
            example.reworded_pairs += zip(twins, added, strict=True)

        for wrong in self.wrong_instructions(episode, variant.success[-1] == 1, random):
            # Only the end is shown, since on its way the arm may do what the other task needs too.
            # A goal image is left out, since it would show the right task under the wrong name.
            ending = _prompt(variant, [-1], wrong, cameras, None)
            example.misinstructed += example.add(ending, np.zeros(1), np.zeros(1))

        if partner is not None and variant.success[-1] == 0 and np.isnan(variant.progress[-1]):
            ending = _prompt(partner, [-1], first, _main_camera(partner.episode), None)
            [ahead] = example.add(ending, partner.progress[-1:], partner.success[-1:])
            example.ranked_pairs.append((ahead, states[-1]))
        return example

    def frame_targets(self, episode: Episode) -> tuple[FloatArray, FloatArray]:
        """Each frame's progress and success. NaN is unlabelled."""
        labels = progress_targets(episode, self.settings.progress_end)
        success = success_targets(episode, labels)
        # Frames just before the finish teach near misses, and keep "done" from coming early.
        np.nan_to_num(success[: episode.labels.done_frame or 0], copy=False)
        return np.full(len(episode), np.nan) if labels is None else labels, success

    def _variant(self, index: int, number: int = 0) -> _Variant:
        """Variants are not stored, since the labels of a large set's frames would fill memory."""
        episode, most = self.episodes[index], self.budget.frames_per_variant
        progress, success = self.frame_targets(episode)
        frames, hops, loader = np.arange(len(episode)), episode.labels.hops, self.loader
        random = np.random.default_rng(seed := [self.seed, index, number])
        if most is not None and most < len(episode):
            if hops is None:
                frames = sample_frames(progress, most, random)
            else:
                frames, hops = sample_pair_records(hops, len(episode), most, random)
        if _happens(self.settings.augmentation_rate, random):
            loader = AugmentedLoader(loader, Augmentation.draw(random))
        start = float(np.nan_to_num(progress[0])) if len(episode) > 1 else np.nan
        return _Variant(
            episode, frames, progress[frames], success[frames], hops, start, loader, seed
        )

    def wrong_instructions(
        self, episode: Episode, is_success: bool, random: Generator
    ) -> list[str]:
        """For a success: perhaps another task's instruction, a near miss and a made-up one."""
        settings, other = self.settings, self.wrong_instruction(episode, random)
        if not is_success:
            return []
        wrong = [other[1]] if other and random.random() < settings.wrong_task_rate else []
        if near_miss := self.near_miss(episode, settings.near_miss_rate, random):
            wrong.append(near_miss)
        if _happens(settings.made_up_task_rate, random):
            wrong.append(restyled(made_up_task(random, self._real_words), random))
        return wrong

    def _from_another_success(
        self, episode: Episode, random: Generator, unreadable: dict[str, str]
    ) -> list[tuple[Pixels, float]]:
        """An unfinished frame and the end of a success of the task, each with its success label.

        Within one episode, "much has changed since the start" is enough to tell that it is done,
        and a real failure changes much too. Under another episode's start image, and shifted to new
        places, only what the frame shows tells these two apart.
        """
        if not (successes := self.successes.get(episode.task, [])):
            return []
        # With a limit on images, the pairs are a fixed few, so that each is encoded once.
        most = self.settings.max_train_images
        pairs = most // (_IMAGES_FOR_EACH_PAIR * len(self.successes)) if most else 1 << 30
        pair = int(random.integers(max(pairs, 1)))
        fixed = np.random.default_rng([self.seed, successes[0], pair])
        other = self.episodes[successes[fixed.integers(len(successes))]]
        progress = self.frame_targets(other)[0]
        if other.labels.hops or not len(early := np.flatnonzero(progress <= _EARLY_PROGRESS)):
            return []
        unfinished = early[0] if fixed.random() < 0.5 else fixed.choice(early)
        try:
            images = self.loader.load(other, other.cameras[0], [int(unfinished), len(other) - 1])
        except UserError as error:
            unreadable[other.id] = str(error)
            return []
        return list(zip(shifted(images, fixed), (0.0, 1.0), strict=True))

    def _another_success(
        self, episode: Episode, random: Generator, unreadable: dict[str, str]
    ) -> tuple[_Variant, Pixels] | tuple[None, None]:
        """Another training episode that succeeded at the task, and its last frame."""
        successes = self.successes.get(episode.task, [])
        drawn = random.integers(len(successes), size=8).tolist() if successes else []
        for index in (successes[at] for at in drawn):
            other = self.episodes[index]
            if other.fingerprint != episode.fingerprint:
                try:
                    variant = self._variant(index)
                    [end] = variant.loader.load(other, other.cameras[0], [len(other) - 1])
                    return variant, end
                except UserError as error:
                    unreadable[other.id] = str(error)
        return None, None


def _happens(chance: float, random: Generator) -> bool:
    """A chance of 0 draws no number, so that a setting which is off changes no example."""
    return chance > 0 and random.random() < chance


def _main_camera(episode: Episode) -> list[tuple[str, str]]:
    return [(episode.cameras[0], episode.cameras[0])]


def _prompt(
    variant: _Variant,
    at: Sequence[int],
    instruction: str,
    cameras: Sequence[tuple[str, str]],
    goal: Pixels | None,
) -> Prompt:
    episode, frames = variant.episode, variant.frames[at].tolist()
    shown = partial(prm_prompt, variant.loader, episode, instruction=instruction, goal=goal)
    if variant.hops is None:
        return shown(frames, cameras=cameras)
    references = (0, len(episode) - 1)  # these two have a main image only
    each = [
        shown([f], cameras=_main_camera(episode) if f in references else cameras) for f in frames
    ]
    return replace(each[0], branches=[one.branches[0] for one in each])


def _still_state(variant: _Variant) -> list[Piece]:
    """The start image with noise. A variant always gets the same, which is then encoded once."""
    [start] = variant.loader.load(variant.episode, variant.episode.cameras[0], [0])
    return [with_camera_noise(start, np.random.default_rng([*variant.seed, 1]))]


def _broken_state(variant: _Variant) -> list[Piece]:
    """The start image, changed by a fault of the camera and not by any progress."""
    [start] = variant.loader.load(variant.episode, variant.episode.cameras[0], [0])
    return [with_camera_fault(start, np.random.default_rng([*variant.seed, 2]))]
