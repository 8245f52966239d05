"""AutoEval-S's training examples: an episode, and the negatives and rewordings made from it."""

import logging
from collections.abc import Collection, Sequence
from copy import copy
from dataclasses import dataclass, field
from math import nan
from typing import Literal, NamedTuple

import numpy as np
from cachetools import LRUCache
from numpy.random import Generator

from densejudge.data_prep.episodes.causes import NO_CAUSE, cause_of
from densejudge.data_prep.episodes.episode import Episode, FloatArray
from densejudge.data_prep.episodes.targets import progress_targets, success_targets
from densejudge.data_prep.tables.wordings import Wordings
from densejudge.models.frames import FrameLoader
from densejudge.models.grader.inputs import EpisodeSummary, Summariser, even_frames
from densejudge.train.grading.recipe import ExampleSettings
from densejudge.train.runs.data import stable_subset
from densejudge.train.runs.examples import MAX_KEPT_PIXELS, Example, Examples, drop_cameras

log = logging.getLogger(__name__)

_MAX_CUTS = 16
_EARLIEST_CUT = 0.3  # of the episode; before that, nothing is hard to tell from success


class Targets(NamedTuple):
    """NaN is unlabelled."""

    success: float = nan
    score: float = nan
    teleop: float = nan
    progress: float = nan


@dataclass(frozen=True)
class Observations:
    """What a reasoner can say of a case before its verdict. None is unlabelled."""

    progress: FloatArray | None = None  # at each frame
    is_measured: bool = False  # that progress is labelled, and does not come from time
    cause: str | None = None
    collided: bool | None = None


@dataclass
class GraderExample(Example):
    cases: list[tuple[EpisodeSummary, str, Targets]] = field(default_factory=list)
    reworded_pairs: list[tuple[int, int]] = field(default_factory=list)  # one summary, two wordings
    instructions: list[str] = field(default_factory=list)  # each case's original instruction
    observations: list[Observations] = field(default_factory=list)

    def add(
        self,
        summary: EpisodeSummary,
        instruction: str,
        wording: str,
        targets: Targets,
        observed: Observations = Observations(),
    ) -> None:
        self.cases.append((summary, wording, targets))
        self.instructions.append(instruction)
        self.observations.append(observed)

    def is_as_labelled(self, case: int) -> bool:
        """Whether this case is the uncut episode, under a wording of its own instruction."""
        return case == 0 or (0, case) in self.reworded_pairs


class GraderExamples(Examples[GraderExample]):
    def __init__(
        self,
        episodes: Sequence[Episode],
        wordings: Wordings,
        settings: ExampleSettings,
        summariser: Summariser,
        *,
        image_size: int,
        seed: int,
    ) -> None:
        self.settings, self.summariser, self.loader = settings, summariser, FrameLoader(image_size)
        cameras = max(len(e.cameras[: summariser.settings.max_cameras]) for e in episodes)
        per_summary = summariser.settings.key_frames * cameras
        per_summary += max(1, summariser.settings.single_frames)
        self.num_cuts = _MAX_CUTS
        kept_summaries = 0
        if settings.max_train_images is not None:
            summaries = max(1, settings.max_train_images // per_summary)
            count = max(1, summaries // 2) if settings.cut_rate else summaries
            kept = stable_subset(episodes, count, first=lambda e: bool(e.labels.reasoning))
            self.num_cuts = min(_MAX_CUTS, summaries // len(kept) - 1)
            kept_summaries = min(4 * summaries, MAX_KEPT_PIXELS // (per_summary * image_size**2))
            log.info(
                f"max_train_images leaves {len(kept)} of the {len(episodes)} training episodes, "
                f"each whole and cut short in {self.num_cuts} places."
            )
            episodes = kept
        self._summaries: LRUCache[object, EpisodeSummary] = LRUCache(kept_summaries)
        self._pictures: Literal["all", "frames", "none"] = "all"
        self._seeds = {episode: index for index, episode in enumerate(episodes)}
        super().__init__(episodes, wordings, seed)

    def restricted_to(self, episodes: Collection[Episode]) -> "GraderExamples":
        """The examples of only these episodes, cut in the same places as before."""
        part = copy(self)
        kept = [episode for episode in self.episodes if episode in episodes]
        Examples.__init__(part, kept, self.wordings, self.seed)
        return part

    def without_tiles(self, *, frames: bool) -> "GraderExamples":
        """The same examples, for less decoding: with only a connector's frames, or no pictures."""
        if (
            frames and self._summaries.maxsize
        ):  # whole summaries are kept, and the warm-up needs them
            return self
        part = copy(self)
        part._summaries, part._pictures = LRUCache(0), "frames" if frames else "none"
        return part

    def draw(self, index: int, random: Generator) -> GraderExample:
        episode, settings = self.episodes[index], self.settings
        names = episode.cameras[: self.summariser.settings.max_cameras]
        cameras = drop_cameras(names, settings.camera_dropout, random)
        with_joints = random.random() >= settings.joint_dropout

        def summary(last: int) -> EpisodeSummary:
            cut, key = episode.select(range(last + 1)), (episode, last, *cameras)
            if (pictures := self._summaries.get(key)) is None:
                pictures = self._decode(cut, cameras)
                if self._summaries.maxsize:
                    self._summaries[key] = pictures
            return self.summariser.with_kinematics(pictures, cut) if with_joints else pictures

        labels, progress = episode.labels, progress_targets(episode, settings.progress_end)
        success = success_targets(episode, progress)
        progress = np.full(len(episode), nan) if progress is None else progress
        teleop = nan if labels.source is None else float(labels.source == "teleop")
        targets = Targets(
            success[-1], nan if labels.score is None else labels.score, teleop, progress[-1]
        )

        cause = NO_CAUSE if labels.success else cause_of(episode)
        observed = Observations(progress, labels.progress is not None, cause, labels.collision)

        whole = summary(len(episode) - 1)
        first, *rewordings = self.shuffled_wordings(episode.instruction, random)
        example = GraderExample(episode.id)
        example.add(whole, episode.instruction, first, targets, observed)
        if rewordings and random.random() < settings.rewording_rate:
            example.add(whole, episode.instruction, rewordings[0], targets, observed)
            example.reworded_pairs.append((0, 1))
        wrong = self.wrong_instruction(episode, random)
        negative = Targets(0.0, nan, teleop, 0.0), Observations(collided=labels.collision)
        if labels.success and wrong and random.random() < settings.wrong_task_rate:
            example.add(whole, *wrong, *negative)
        if near_miss := self.near_miss(episode, settings.near_miss_rate, random):
            example.add(whole, near_miss, near_miss, *negative)
        cuts = self._cut_frames(self._seeds[episode], np.isfinite(success))
        if cuts and random.random() < settings.cut_rate:
            last = cuts[random.integers(len(cuts))]
            so_far = Targets(success[last], nan, teleop, progress[last])
            cause = NO_CAUSE if success[last] else None
            seen = Observations(progress[: last + 1], observed.is_measured, cause)
            example.add(summary(last), episode.instruction, first, so_far, seen)
        return example

    def _decode(self, episode: Episode, cameras: Sequence[tuple[str, str]]) -> EpisodeSummary:
        if self._pictures == "all":
            return self.summariser.images_of(self.loader, episode, cameras)
        count = self.summariser.settings.single_frames if self._pictures == "frames" else 0
        frames = self.loader.load(episode, cameras[0][1], even_frames(len(episode), count))
        return EpisodeSummary([], None, frames=frames)

    def _cut_frames(self, index: int, has_outcome: np.ndarray) -> list[int]:
        """The same in every epoch, so that their images are encoded once."""
        frames = np.flatnonzero(has_outcome[:-1])
        frames = frames[frames >= _EARLIEST_CUT * len(has_outcome)]
        random = np.random.default_rng([self.seed, index])
        stretches = np.array_split(frames, self.num_cuts) if self.num_cuts else []
        return [int(random.choice(stretch)) for stretch in stretches if len(stretch)]
