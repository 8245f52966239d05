"""The PRM's training examples: frames of one episode, and the negatives and rewordings for them."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from densejudge.data_prep.episodes.episode import Episode, FloatArray
from densejudge.data_prep.episodes.streams import Pixels
from densejudge.data_prep.episodes.targets import progress_targets, success_targets
from densejudge.data_prep.tables.wordings import Wordings
from densejudge.errors import UserError
from densejudge.models.frames import FrameLoader
from densejudge.models.packing import Prompt
from densejudge.models.prm import prm_prompt
from densejudge.train.progress.recipe import ExampleSettings
from densejudge.train.runs.data import at_most
from densejudge.train.runs.examples import MOST_KEPT_PIXELS, Example, Examples, some_cameras

log = logging.getLogger(__name__)

NEAR_GAPS = (0.02, 0.25)  # labels this far apart make a pair to rank; further ones are easy
_REWORDED_FRAMES = 2
_FEWEST_POOLED_FRAMES = 8


@dataclass
class PrmExample(Example):
    """Prompts, and what is asked of their states, which are numbered through all prompts."""

    prompts: list[Prompt] = field(default_factory=list)
    progress: list[float] = field(default_factory=list)  # NaN: no label
    success: list[float] = field(default_factory=list)
    ranked: list[tuple[int, int]] = field(default_factory=list)  # (ahead, behind)
    reworded: list[tuple[int, int]] = field(default_factory=list)  # one state, two wordings

    def add(self, prompt: Prompt, progress: FloatArray, success: FloatArray) -> range:
        """Returns the numbers of the new states."""
        self.prompts.append(prompt)
        self.progress += progress.tolist()
        self.success += success.tolist()
        return range(len(self.progress) - len(progress), len(self.progress))


@dataclass(frozen=True)
class _Lesson:
    """An episode's frames that may be trained on, the last always among them, with their labels."""

    episode: Episode
    frames: NDArray[np.intp]
    progress: FloatArray
    success: FloatArray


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
        self.lessons = _lessons(episodes, settings, max_cameras, seed)
        keep = min(2 * (settings.max_train_images or 0), MOST_KEPT_PIXELS // image_size**2)
        self.loader = FrameLoader(image_size, keep)
        self.successes: dict[str, list[_Lesson]] = defaultdict(list)
        for lesson in self.lessons:
            if lesson.success[-1] == 1:
                self.successes[lesson.episode.task].append(lesson)
        super().__init__([lesson.episode for lesson in self.lessons], wordings, seed)

    def draw(self, index: int, random: Generator) -> PrmExample:
        lesson, settings = self.lessons[index], self.settings
        episode = lesson.episode
        example = PrmExample(episode.id)
        cameras = some_cameras(episode.cameras[: self.max_cameras], settings.camera_dropout, random)
        partner, partner_end = self._another_success(episode, random, example.unreadable)
        show_goal = self.use_goal and random.random() >= settings.goal_dropout
        goal = partner_end if show_goal else None

        def prompt(of: _Lesson, at: Sequence[int], instruction: str, goal: Pixels | None) -> Prompt:
            main = of.episode.cameras[0]
            return prm_prompt(
                self.loader,
                of.episode,
                of.frames[at].tolist(),
                instruction=instruction,
                cameras=cameras if of is lesson else [(main, main)],
                goal=goal,
            )

        at = _choose_frames(lesson, settings.frames_per_example, random)
        first, *rewordings = self.texts(episode.instruction, random)
        states = example.add(
            prompt(lesson, at, first, goal), lesson.progress[at], lesson.success[at]
        )
        gaps = lesson.progress[at][:, None] - lesson.progress[at][None, :]
        near = np.argwhere((gaps >= NEAR_GAPS[0]) & (gaps <= NEAR_GAPS[1]))
        example.ranked += [(ahead, behind) for ahead, behind in near.tolist()]

        if rewordings and random.random() < settings.rewording_rate:
            twins = [*random.permutation(len(at) - 1)[: _REWORDED_FRAMES - 1].tolist(), len(at) - 1]
            again = [at[twin] for twin in twins]
            reworded = prompt(lesson, again, rewordings[0], goal)
            added = example.add(reworded, lesson.progress[again], lesson.success[again])
            example.reworded += zip(twins, added, strict=True)

        wrong = self.wrong_instruction(episode, random)
        if lesson.success[-1] == 1 and wrong and random.random() < settings.wrong_task_rate:
            # The end only: on its way there the arm may do what the other task needs too. And no
            # goal image, which would show the right task under the wrong name.
            example.add(prompt(lesson, [-1], wrong[1], None), np.zeros(1), np.zeros(1))

        if partner is not None and lesson.success[-1] == 0 and np.isnan(lesson.progress[-1]):
            ending = prompt(partner, [-1], first, None)
            [ahead] = example.add(ending, partner.progress[-1:], partner.success[-1:])
            example.ranked.append((ahead, states[-1]))
        return example

    def _another_success(
        self, episode: Episode, random: Generator, unreadable: dict[str, str]
    ) -> tuple[_Lesson, Pixels] | tuple[None, None]:
        """Another training episode that succeeded at the task, and its last frame."""
        successes = self.successes[episode.task]
        drawn = (
            [successes[at] for at in random.integers(len(successes), size=8)] if successes else []
        )
        for lesson in drawn:
            other = lesson.episode
            if other.fingerprint != episode.fingerprint:
                try:
                    return lesson, self.loader.load(other, other.cameras[0], [len(other) - 1])[0]
                except UserError as error:
                    unreadable[other.id] = str(error)
        return None, None


def _choose_frames(lesson: _Lesson, count: int, random: Generator) -> list[int]:
    """Places in the lesson, in order: one from each stretch of it, and the last."""
    stretches = np.array_split(np.arange(len(lesson.frames) - 1), count - 1)
    return [*(int(random.choice(s)) for s in stretches if len(s)), len(lesson.frames) - 1]


def _lessons(
    episodes: Sequence[Episode], settings: ExampleSettings, max_cameras: int, seed: int
) -> list[_Lesson]:
    per_episode = None
    if settings.max_train_images is not None:
        cameras = np.mean([len(episode.cameras[:max_cameras]) for episode in episodes])
        states = int(settings.max_train_images / cameras)
        kept = at_most(episodes, max(1, states // _FEWEST_POOLED_FRAMES))
        per_episode = max(2, states // len(kept) - 1)  # and the start image
        log.info(
            f"max_train_images leaves up to {per_episode} frames from each of {len(kept)} of the "
            f"{len(episodes)} training episodes."
        )
        episodes = kept
    lessons = []
    for number, episode in enumerate(episodes):
        labels = progress_targets(episode, settings.progress_end)
        progress = np.full(len(episode), np.nan) if labels is None else labels
        frames = np.arange(len(episode))
        if per_episode is not None and per_episode < len(episode):
            frames = _spread(progress, per_episode, np.random.default_rng([seed, number]))
        success = success_targets(episode, labels)
        lessons.append(_Lesson(episode, frames, progress[frames], success[frames]))
    return lessons


def _spread(progress: FloatArray, count: int, random: Generator) -> NDArray[np.intp]:
    """Frames spread half by time and half by change in progress, since idling teaches little."""
    change = np.minimum(np.abs(np.diff(np.nan_to_num(progress))), 0.05)
    weights = 1 / len(change) + change / max(change.sum(), 1e-9)
    marks = (np.arange(count - 1) + random.random(count - 1)) / (count - 1) * weights.sum()
    return np.unique([*np.searchsorted(np.cumsum(weights), marks), len(progress) - 1])
