"""What a grader is shown of an episode, in training and in use."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from densejudge.data_prep.episodes.episode import Episode, FloatArray
from densejudge.data_prep.episodes.kinematics import (
    MOTION_FEATURES,
    POSE_JOINTS,
    arm_angles,
    statistics,
)
from densejudge.data_prep.episodes.streams import Pixels
from densejudge.models.backbone.prompt import Piece
from densejudge.models.frames import FrameLoader, caption
from densejudge.models.grader.domain import Domain
from densejudge.models.grader.settings import SummarySettings
from densejudge.models.grader.tiles import tiles
from densejudge.models.grader.verdict import Verdict
from densejudge.models.readout import JudgeModel

JOINT_FEATURES = MOTION_FEATURES + 2 * POSE_JOINTS + 1


@dataclass(frozen=True)
class EpisodeSummary:
    """A grader's input but for the instruction, so that several wordings can share it."""

    images: list[Piece]
    last_frame: Pixels | None
    statistics: str = ""
    features: FloatArray | None = None  # standardised
    angles: FloatArray | None = None  # from which those two were made

    @property
    def context(self) -> list[Piece]:
        return [*self.images, self.statistics, "\nGrade this attempt."]


GraderInput = tuple[EpisodeSummary, str]  # with an instruction


class GradingModel(JudgeModel):
    @abstractmethod
    def verdicts(self, inputs: Sequence[GraderInput]) -> list[Verdict]: ...


def joint_features(summaries: Sequence[EpisodeSummary], device: torch.device) -> torch.Tensor:
    """[summaries, JOINT_FEATURES]: the features and then a 1, or all zeros with no joints."""
    rows = [
        np.zeros(JOINT_FEATURES) if v.features is None else np.append(v.features, 1)
        for v in summaries
    ]
    return torch.tensor(np.array(rows), dtype=torch.float32, device=device)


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
        return EpisodeSummary(images, loader.load(episode, cameras[0][1], [len(episode) - 1])[0])

    def with_kinematics(self, summary: EpisodeSummary, angles: FloatArray | None) -> EpisodeSummary:
        if angles is None:
            return summary
        if self.settings.rich:
            return replace(summary, angles=angles, features=self.domain.standardised(angles))
        text = "\nVelocity variance {:.2e}, acceleration variance {:.2e}, mean speed {:.2e}."
        return replace(summary, angles=angles, statistics=text.format(*statistics(angles)))
