"""What a grader is shown of an episode, in training and in use."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import torch

from densejudge.data_prep.episodes.episode import Episode, FloatArray
from densejudge.data_prep.episodes.kinematics import (
    MOTION_FEATURES,
    POSE_JOINTS,
    arm_angles,
    gripper_movement,
    statistics,
)
from densejudge.data_prep.episodes.streams import Pixels
from densejudge.models.backbone.backbone import Backbone
from densejudge.models.backbone.prompt import Piece
from densejudge.models.frames import FrameLoader, caption
from densejudge.models.grader.domain import Domain
from densejudge.models.grader.settings import SummarySettings
from densejudge.models.grader.tiles import tiles
from densejudge.models.grader.verdict import Verdict
from densejudge.models.readout import BackboneModel

JOINT_FEATURES = MOTION_FEATURES + 2 * POSE_JOINTS + 1
# The first MOTION_FEATURES of `kinematic_features`. Checkpoints were trained on these words.
_MOTION_NAMES = (
    *("velocity variance", "acceleration variance", "mean speed"),
    *("duration", "path length", "peak speed"),
    *("RMS acceleration", "median acceleration", "peak acceleration"),
    *("RMS jerk", "median jerk", "jerk over acceleration"),
    *(f"vibration in band {band}" for band in range(1, 6)),
    *(f"jerk autocorrelation at lag {lag}" for lag in range(1, 4)),
    *("time paused", "pauses", "reversals", "directness"),
)


@dataclass(frozen=True)
class EpisodeSummary:
    """A grader's input but for the instruction, so that several wordings can share it."""

    images: list[Piece]
    last_frame: Pixels | None
    statistics: str = ""  # the kinematics as text
    features: FloatArray | None = None  # the kinematics, standardised, for a small network
    angles: FloatArray | None = None  # the joint angles that the kinematics were measured on
    frames: list[Pixels] = field(default_factory=list)  # whole frames, for a reasoner's connector
    gripper: FloatArray | None = None  # how far it has moved, at each of those frames

    @property
    def context(self) -> list[Piece]:
        return [*self.images, self.statistics, "\nGrade this attempt."]


GraderInput = tuple[EpisodeSummary, str]  # with an instruction


class GradingModel(BackboneModel):
    @abstractmethod
    def verdicts(self, inputs: Sequence[GraderInput]) -> list[Verdict]: ...

    def parts(self) -> "dict[str, GradingModel]":
        """With a shortcut's network beside the backbone: each that can judge alone, by name."""
        return {}


class Part(GradingModel):
    """One of the networks of a `whole` model, judging alone by the function that is given."""

    def __init__(
        self, whole: GradingModel, judge: Callable[[Sequence[GraderInput]], list[Verdict]]
    ) -> None:
        super().__init__(whole.backbone)
        self.whole, self._judge = whole, judge  # as a submodule, so that `eval` reaches its weights

    def predict(self, inputs: Sequence[GraderInput]) -> list[Verdict]:
        return self._judge(inputs)

    def verdicts(self, inputs: Sequence[GraderInput]) -> list[Verdict]:
        return self.predict(inputs)


def joint_features(summaries: Sequence[EpisodeSummary], device: torch.device) -> torch.Tensor:
    """[summaries, JOINT_FEATURES]: the features and then a 1, or all zeros with no joints."""
    rows = [
        np.zeros(JOINT_FEATURES) if summary.features is None else np.append(summary.features, 1)
        for summary in summaries
    ]
    return torch.tensor(np.array(rows), dtype=torch.float32, device=device)


def instruction_embeddings(backbone: Backbone, inputs: Sequence[GraderInput]) -> torch.Tensor:
    """[inputs, tokens, hidden], before any layer. A shorter instruction repeats its last token."""
    instructions = [backbone.processor.instruction_ids(text) for _, text in inputs]
    longest = max(map(len, instructions))
    padded = [ids + ids[-1:] * (longest - len(ids)) for ids in instructions]
    return backbone.word_embeddings(torch.tensor(padded, device=backbone.device))


def even_frames(length: int, count: int) -> list[int]:
    """From the first frame to the last. A short episode repeats some."""
    return np.linspace(0, length - 1, count).round().astype(int).tolist()


@dataclass(frozen=True)
class Summariser:
    """Makes an episode's summary: tiles of its frames, and statistics of its joints."""

    settings: SummarySettings
    domain: Domain

    def angles(self, episode: Episode) -> FloatArray | None:
        """None if the episode has no usable joints, or the judge has no use for them."""
        if not self.settings.use_kinematics or not self.domain.joint_counts:
            return None
        return arm_angles(episode, self.settings, self.domain.fps)

    def images_of(
        self, loader: FrameLoader, episode: Episode, cameras: Sequence[tuple[str, str]]
    ) -> EpisodeSummary:
        """A summary without joints. `cameras` is (trained name, episode's name), main first."""
        settings = self.settings
        if not settings.use_images:
            return EpisodeSummary([], None)
        images: list[Piece] = []
        for at, (trained, camera) in enumerate(cameras):
            images.append(caption(trained) if at else "\nVideo:")
            images += tiles(loader, episode, camera, settings.key_frames, settings.tile_size)
        if not settings.rich:
            return EpisodeSummary(images, None)
        whole = [*even_frames(len(episode), settings.single_frames), len(episode) - 1]
        *frames, last_frame = loader.load(episode, cameras[0][1], whole)
        return EpisodeSummary(images, last_frame, frames=frames)

    def with_kinematics(self, summary: EpisodeSummary, episode: Episode) -> EpisodeSummary:
        if (angles := self.angles(episode)) is None:
            return summary
        if summary.frames and (moved := gripper_movement(episode, self.settings)) is not None:
            summary = replace(summary, gripper=moved[even_frames(len(moved), len(summary.frames))])
        if not self.settings.rich:
            text = "\nVelocity variance {:.2e}, acceleration variance {:.2e}, mean speed {:.2e}."
            return replace(summary, angles=angles, statistics=text.format(*statistics(angles)))
        features = self.domain.standardised(angles)
        if self.settings.has_joint_network:
            return replace(summary, angles=angles, features=features)
        return replace(summary, angles=angles, statistics=_motion_as_text(features))


def _motion_as_text(features: FloatArray) -> str:
    """In standard deviations, since a language model compares short numbers best."""
    named = zip(_MOTION_NAMES, features[:MOTION_FEATURES], strict=True)
    listed = ", ".join(f"{name} {value:+z.1f}" for name, value in named)
    return f"\nThe arm's motion, in standard deviations from the usual: {listed}."
