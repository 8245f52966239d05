"""Whether an episode's scene, task and motion are like those that a judge was trained on."""

import base64
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property

import numpy as np
import torch
from pydantic import BaseModel
from scipy.spatial.distance import cdist
from torch.nn import functional

from densejudge.data_prep.episodes.episode import Episode, FloatArray
from densejudge.data_prep.episodes.kinematics import Statistics, statistics
from densejudge.data_prep.episodes.streams import Pixels
from densejudge.data_prep.language.normalisation import content_words
from densejudge.data_prep.tables.wordings import text_hash
from densejudge.models.grader.domain import Domain, joint_column
from densejudge.models.notes import Note, NoteKind
from densejudge.models.readout import Pretrained

MAX_SCENES = 128  # of training, that a checkpoint keeps
_WIDTH = 96
_RADIUS_QUANTILE, _RADIUS_MARGIN = 0.95, 1.25
_FPS_TOLERANCE = 1.2
_STATISTIC_TOLERANCE = 3.0  # as a factor beyond the smallest and largest seen


@torch.no_grad()
def scene_embeddings(pretrained: Pretrained, images: Sequence[Pixels]) -> FloatArray:
    """[images, width]: the mean of each image's tokens, shortened and scaled to length 1."""
    mean = pretrained.image_features(images).float().mean(dim=(1, 2))
    return functional.normalize(functional.adaptive_avg_pool1d(mean, _WIDTH), dim=1).cpu().numpy()


class Familiarity(BaseModel):
    """The training scenes and words. It holds no image and no text of the training data."""

    scenes: str  # `scene_embeddings` of start images, as float16 in base 64
    radius: float  # a start image further than this from all of those is unfamiliar
    # A hash of each content word of the instructions and their wordings. A dictionary reverses
    # those, so an export has None, and knows only whole instructions. So does a judge that
    # was trained on no other wordings.
    words: list[str] | None
    # False for a judge of many scenes that it saw about once each. No scene is then its own.
    has_own_scenes: bool = True

    @classmethod
    def fit(
        cls,
        train: FloatArray,
        also_familiar: Sequence[FloatArray],
        texts: Iterable[str],
        *,
        has_own_scenes: bool = True,
    ) -> "Familiarity":
        """The radius covers each kept scene, were it left out, and each set of `also_familiar`."""
        among_train = cdist(train, train)
        np.fill_diagonal(among_train, np.inf)
        # Validation may be another site or robot, and then sets the radius however small it is.
        distances = [among_train, *(cdist(scenes, train) for scenes in also_familiar)]
        nearest = [table.min(axis=1) for table in distances]
        parts = [part[np.isfinite(part)] for part in nearest]
        usual = max((np.quantile(p, _RADIUS_QUANTILE) for p in parts if len(p)), default=0)
        return cls(
            scenes=_as_text(train),
            radius=round(max(_RADIUS_MARGIN * float(usual), 0.01), 4),  # float16 rounds by less
            words=sorted({text_hash(word) for text in texts for word in content_words(text)}),
            has_own_scenes=has_own_scenes,
        )

    def with_scenes_of(self, other: "Familiarity") -> "Familiarity":
        """This one, to which the scenes of another by the same encoder are familiar too."""
        scenes = np.concatenate([self._scenes, other._scenes])[:MAX_SCENES]
        return Familiarity(
            scenes=_as_text(scenes),
            radius=max(self.radius, other.radius),
            words=self.words,
            has_own_scenes=self.has_own_scenes or other.has_own_scenes,
        )

    def scene_notes(self, scene: FloatArray) -> list[Note]:
        """A note if the scene is unfamiliar. `scene` is the embedding of the start image."""
        if cdist(scene[None], self._scenes).min() <= self.radius:
            return []
        return [Note(NoteKind.UNFAMILIAR_SCENE, "its first frame is unlike any in training")]

    def task_notes(self, instructions: Sequence[str], trained_on: Collection[str]) -> list[Note]:
        """A note if no wording is familiar. `trained_on` are the hashes of whole instructions."""
        if self.words is None:
            is_known = any(text_hash(text) in trained_on for text in instructions)
            detail = "this judge knows only the exact instructions that it was trained on"
        else:
            is_known = any(map(self._knows_most_words, instructions))
            detail = "half or more of its words are in no training task"
        return [] if is_known else [Note(NoteKind.UNFAMILIAR_TASK, detail)]

    def _knows_most_words(self, instruction: str) -> bool:
        words = content_words(instruction)
        return not words or 2 * sum(text_hash(word) in self._words for word in words) > len(words)

    @cached_property
    def _scenes(self) -> FloatArray:
        return np.frombuffer(base64.b64decode(self.scenes), "<f2").reshape(-1, _WIDTH)

    @cached_property
    def _words(self) -> frozenset[str]:
        return frozenset(self.words or ())


def _as_text(scenes: FloatArray) -> str:
    return base64.b64encode(scenes.astype("<f2").tobytes()).decode()


def motion_notes(domain: Domain, episode: Episode, angles: FloatArray | None) -> list[Note]:
    """The ways in which a robot and its motion are unlike those that a grader was trained on."""
    found, robot = [], episode.labels.robot
    if robot is not None and domain.robots and robot not in domain.robots:
        found.append(f"the robot {robot} was not trained on")
    if all(max(episode.fps / f, f / episode.fps) > _FPS_TOLERANCE for f in domain.frame_rates):
        found.append(f"the frame rate {episode.fps:.3g} was not trained on")
    if angles is not None:
        column = joint_column(episode)
        if column and domain.joint_columns and column not in domain.joint_columns:
            found.append(f"the joints are {column}, not {domain.joint_columns[0]} (see --joints)")
        if angles.shape[1] not in domain.joint_counts:
            found.append(f"no arm of {angles.shape[1]} joints was trained on")
        limits = zip(
            Statistics._fields, statistics(angles), domain.lowest, domain.highest, strict=True
        )
        found += [
            f"its {name.replace('_', ' ')} is {value:.2g}, not {low:.2g} to {high:.2g}"
            for name, value, low, high in limits
            if not low / _STATISTIC_TOLERANCE <= value <= high * _STATISTIC_TOLERANCE
        ]
    return [Note(NoteKind.UNFAMILIAR_MOTION, departure) for departure in found]
