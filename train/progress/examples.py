"""The PRM's training examples. Each is a pure function of (seed, epoch, index)."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray

from densejudge.data_prep.episodes.episode import Episode, FloatArray
from densejudge.data_prep.episodes.streams import Pixels
from densejudge.data_prep.episodes.targets import progress_targets, success_targets
from densejudge.data_prep.tables.wordings import Wordings, same_text
from densejudge.errors import UserError
from densejudge.models.frames import FrameLoader
from densejudge.models.packing import Prompt
from densejudge.models.prm import prm_prompt
from densejudge.train.progress.recipe import ExampleSettings
from densejudge.train.runs.data import at_most

log = logging.getLogger(__name__)

NEAR_GAPS = (0.02, 0.25)  # labels this far apart make a pair to rank; further ones are easy
_REWORDED_FRAMES = 2
_FEWEST_POOLED_FRAMES = 8
_MOST_KEPT_PIXELS = 1 << 29
_MOST_FAULTS_IN_A_ROW = 20


@dataclass
class PrmExample:
    """Prompts, and what is asked of their states, which are numbered through all prompts."""

    episode: str
    prompts: list[Prompt] = field(default_factory=list)
    progress: list[float] = field(default_factory=list)  # NaN: no label
    success: list[float] = field(default_factory=list)
    ranked: list[tuple[int, int]] = field(default_factory=list)  # (ahead, behind)
    reworded: list[tuple[int, int]] = field(default_factory=list)  # one state, two wordings
    unreadable: dict[str, str] = field(default_factory=dict)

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


class PrmExamples(torch.utils.data.Dataset[PrmExample]):
    """One example for each episode in each epoch."""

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
        self.wordings, self.settings, self.seed = wordings, settings, seed
        self.max_cameras, self.use_goal = max_cameras, use_goal
        self.lessons = _lessons(episodes, settings, max_cameras, seed)
        keep = min(2 * (settings.max_train_images or 0), _MOST_KEPT_PIXELS // image_size**2)
        self.loader = FrameLoader(image_size, keep)
        self.successes: dict[str, list[_Lesson]] = defaultdict(list)
        for lesson in self.lessons:
            if lesson.success[-1] == 1:
                self.successes[lesson.episode.task].append(lesson)
        self.other_tasks = _other_tasks([lesson.episode for lesson in self.lessons], wordings)
        self._epoch = torch.zeros((), dtype=torch.long).share_memory_()  # for lasting workers

    def set_epoch(self, epoch: int) -> None:
        self._epoch.fill_(epoch)

    def __len__(self) -> int:
        return len(self.lessons)

    def __getitem__(self, index: int) -> PrmExample:
        """A video may turn out to be broken halfway; then the next episode stands in."""
        random = np.random.default_rng([self.seed, int(self._epoch), index])
        unreadable: dict[str, str] = {}
        for offset in range(_MOST_FAULTS_IN_A_ROW):
            lesson = self.lessons[(index + offset) % len(self)]
            try:
                return self._example(lesson, random, unreadable)
            except UserError as error:
                unreadable[lesson.episode.id] = str(error)
        raise UserError(f"too many videos are broken, such as {unreadable[lesson.episode.id]}")

    def _example(
        self, lesson: _Lesson, random: Generator, unreadable: dict[str, str]
    ) -> PrmExample:
        episode, settings = lesson.episode, self.settings
        example = PrmExample(episode.id, unreadable=unreadable)
        main, *others = episode.cameras[: self.max_cameras]
        cameras = [main, *(name for name in others if random.random() >= settings.camera_dropout)]
        partner, partner_end = self._another_success(episode, random, unreadable)
        show_goal = self.use_goal and random.random() >= settings.goal_dropout
        goal = partner_end if show_goal else None

        def prompt(of: _Lesson, at: Sequence[int], instruction: str, goal: Pixels | None) -> Prompt:
            names = cameras if of is lesson else of.episode.cameras[:1]
            return prm_prompt(
                self.loader,
                of.episode,
                of.frames[at].tolist(),
                instruction=instruction,
                cameras=[(name, name) for name in names],
                goal=goal,
            )

        at = _choose_frames(lesson, settings.frames_per_example, random)
        first, *rewordings = self._texts(episode.instruction, random)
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

        wrong = self.other_tasks[episode.instruction]
        if lesson.success[-1] == 1 and wrong and random.random() < settings.wrong_task_rate:
            # The end only: on its way there the arm may do what the other task needs too. And no
            # goal image, which would show the right task under the wrong name.
            instruction = self._texts(wrong[random.integers(len(wrong))], random)[0]
            example.add(prompt(lesson, [-1], instruction, None), np.zeros(1), np.zeros(1))

        if partner is not None and lesson.success[-1] == 0 and np.isnan(lesson.progress[-1]):
            ending = prompt(partner, [-1], first, None)
            [ahead] = example.add(ending, partner.progress[-1:], partner.success[-1:])
            example.ranked.append((ahead, states[-1]))
        return example

    def _texts(self, instruction: str, random: Generator) -> list[str]:
        """The instruction and its wordings in a random order, led half the time by the original."""
        others = [wording.text for wording in self.wordings.of(instruction, "train")]
        others = [others[at] for at in random.permutation(len(others))]
        place = 0 if random.random() < 0.5 else 1
        return [*others[:place], instruction, *others[place:]]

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


def _other_tasks(episodes: Sequence[Episode], wordings: Wordings) -> Mapping[str, list[str]]:
    """For each instruction, those that ask for something else: no shared task or wording."""
    marks: dict[str, set[str]] = defaultdict(set)
    for episode in episodes:
        marks[episode.instruction].add(same_text(episode.task))
    for instruction, own in marks.items():
        texts = [w.text for use in ("train", "test") for w in wordings.of(instruction, use)]
        own.update(map(same_text, [instruction, *texts]))
    return {one: [other for other in marks if marks[one].isdisjoint(marks[other])] for one in marks}
