"""AutoEval-S's training examples: an episode, and the negatives and rewordings made from it."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from math import nan
from typing import NamedTuple

import numpy as np
from cachetools import LRUCache
from numpy.random import Generator

from densejudge.data_prep.episodes.episode import Episode
from densejudge.data_prep.episodes.targets import progress_targets, success_targets
from densejudge.data_prep.tables.wordings import Wordings
from densejudge.errors import UserError
from densejudge.models.frames import FrameLoader
from densejudge.models.grader.inputs import View, Viewer
from densejudge.models.grader.verdict import FIELDS
from densejudge.train.grading.recipe import ExampleSettings
from densejudge.train.runs.data import at_most
from densejudge.train.runs.examples import MOST_KEPT_PIXELS, Example, Examples, some_cameras

log = logging.getLogger(__name__)

_MOST_CUTS = 16
_EARLIEST_CUT = 0.3  # of the episode; before that, nothing is hard to tell from success


class Targets(NamedTuple):
    """NaN is unlabelled."""

    success: float = nan
    score: float = nan
    teleop: float = nan
    progress: float = nan


@dataclass
class GraderExample(Example):
    cases: list[tuple[View, str, Targets]] = field(default_factory=list)
    reworded: list[tuple[int, int]] = field(default_factory=list)  # one view, two wordings


class GraderExamples(Examples[GraderExample]):
    def __init__(
        self,
        episodes: Sequence[Episode],
        wordings: Wordings,
        settings: ExampleSettings,
        viewer: Viewer,
        *,
        image_size: int,
        seed: int,
    ) -> None:
        self.settings, self.viewer, self.loader = settings, viewer, FrameLoader(image_size)
        cameras = max(len(e.cameras[: viewer.settings.max_cameras]) for e in episodes)
        per_view = viewer.settings.key_frames * cameras + 1
        self.cuts = _MOST_CUTS
        kept_views = 0
        if settings.max_train_images is not None:
            views = max(1, settings.max_train_images // per_view)
            kept = at_most(episodes, max(1, views // 2) if settings.cut_rate else views)
            self.cuts = min(_MOST_CUTS, views // len(kept) - 1)
            kept_views = min(4 * views, MOST_KEPT_PIXELS // (per_view * image_size**2))
            log.info(
                f"max_train_images leaves {len(kept)} of the {len(episodes)} training episodes, "
                f"each whole and cut short in {self.cuts} places."
            )
            episodes = kept
        self._views: LRUCache[object, View] = LRUCache(kept_views)
        super().__init__(episodes, wordings, seed)

    def draw(self, index: int, random: Generator) -> GraderExample:
        episode, settings = self.episodes[index], self.settings
        names = episode.cameras[: self.viewer.settings.max_cameras]
        cameras = some_cameras(names, settings.camera_dropout, random)
        with_joints = random.random() >= settings.joint_dropout

        def view(last: int) -> View:
            cut, key = episode.select(range(last + 1)), (index, last, *cameras)
            if (pictures := self._views.get(key)) is None:
                pictures = self.viewer.look(self.loader, cut, cameras)
                if self._views.maxsize:
                    self._views[key] = pictures
            angles = self.viewer.angles(cut) if with_joints else None
            return self.viewer.with_kinematics(pictures, angles)

        labels, progress = episode.labels, progress_targets(episode, settings.progress_end)
        success = success_targets(episode, progress)
        progress = np.full(len(episode), nan) if progress is None else progress
        teleop = nan if labels.source is None else float(labels.source == "teleop")
        targets = Targets(
            success[-1], nan if labels.score is None else labels.score, teleop, progress[-1]
        )

        whole = view(len(episode) - 1)
        first, *rewordings = self.texts(episode.instruction, random)
        example = GraderExample(episode.id, cases=[(whole, first, targets)])
        if rewordings and random.random() < settings.rewording_rate:
            example.cases.append((whole, rewordings[0], targets))
            example.reworded.append((0, 1))
        wrong = self.wrong_instruction(episode, random)
        if labels.success and wrong and random.random() < settings.wrong_task_rate:
            example.cases.append((whole, wrong, Targets(success=0.0, teleop=teleop, progress=0.0)))
        cuts = self._cuts(index, np.isfinite(success))
        if cuts and random.random() < settings.cut_rate:
            last = cuts[random.integers(len(cuts))]
            example.cases.append(
                (view(last), first, Targets(success[last], nan, teleop, progress[last]))
            )
        return example

    def _cuts(self, index: int, has_outcome: np.ndarray) -> list[int]:
        """The same in every epoch, so that their images are encoded once."""
        frames = np.flatnonzero(has_outcome[:-1])
        frames = frames[frames >= _EARLIEST_CUT * len(has_outcome)]
        random = np.random.default_rng([self.seed, index])
        stretches = np.array_split(frames, self.cuts) if self.cuts else []
        return [int(random.choice(stretch)) for stretch in stretches if len(stretch)]


def taught_fields(episodes: Sequence[Episode], before: Sequence[str], cuts: bool) -> list[str]:
    """The parts of a verdict that these labels, or a parent checkpoint's, can teach."""
    values = {name: {getattr(e.labels, name) for e in episodes} - {None} for name in FIELDS}
    # Successes alone will do, if they are also shown cut short.
    enough = {
        name: len(seen) > 1 or (name == "success" and cuts and True in seen)
        for name, seen in values.items()
    }
    if not any(enough.values()) and not before:
        raise UserError(
            f"{episodes[0].origin.path}: the training episodes all have the same labels, so there "
            "is nothing to learn. Give labels.csv a score, success or source column that varies."
        )
    if untaught := [name for name in FIELDS if not enough[name] and name not in before]:
        log.info(f"The labels do not vary in {' or '.join(untaught)}, so the judge will give none.")
    return [name for name in FIELDS if name not in untaught]
