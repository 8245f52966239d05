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
from densejudge.models.frames import FrameLoader, caption
from densejudge.models.grader.domain import Domain
from densejudge.models.grader.settings import ViewSettings
from densejudge.models.grader.tiles import tiles
from densejudge.models.grader.verdict import Verdict
from densejudge.models.packing import Piece
from densejudge.models.readout import JudgeModel

MOTION_INPUTS = MOTION_FEATURES + 2 * POSE_JOINTS + 1


@dataclass(frozen=True)
class View:
    """All of the input but the instruction, so that several wordings can share it."""

    pictures: list[Piece]
    last_frame: Pixels | None
    statistics: str = ""
    features: FloatArray | None = None  # standardised
    angles: FloatArray | None = None  # from which those two were made

    @property
    def context(self) -> list[Piece]:
        return [*self.pictures, self.statistics, "\nGrade this attempt."]


Case = tuple[View, str]  # with an instruction


class GradingModel(JudgeModel):
    @abstractmethod
    def verdicts(self, cases: Sequence[Case]) -> list[Verdict]: ...


def motion_inputs(views: Sequence[View], device: torch.device) -> torch.Tensor:
    """[views, MOTION_INPUTS]: the features and then a 1, or all zeros for a view with no joints."""
    rows = [
        np.zeros(MOTION_INPUTS) if v.features is None else np.append(v.features, 1) for v in views
    ]
    return torch.tensor(np.array(rows), dtype=torch.float32, device=device)


@dataclass(frozen=True)
class Viewer:
    settings: ViewSettings
    domain: Domain

    def angles(self, episode: Episode) -> FloatArray | None:
        """None if the episode has no usable joints, or the judge has no use for them."""
        if not self.settings.use_kinematics or not self.domain.joint_counts:
            return None
        return arm_angles(episode, self.settings, self.domain.fps)

    def look(
        self, loader: FrameLoader, episode: Episode, cameras: Sequence[tuple[str, str]]
    ) -> View:
        """The pictures alone. `cameras` is (trained name, episode's name), the main one first."""
        settings = self.settings
        if not settings.use_images:
            return View([], None)
        pictures: list[Piece] = []
        for at, (trained, camera) in enumerate(cameras):
            pictures.append(caption(trained) if at else "\nVideo:")
            pictures += tiles(loader, episode, camera, settings.key_frames, settings.tile_size)
        if not settings.rich:
            return View(pictures, None)
        return View(pictures, loader.load(episode, cameras[0][1], [len(episode) - 1])[0])

    def with_kinematics(self, view: View, angles: FloatArray | None) -> View:
        if angles is None:
            return view
        if self.settings.rich:
            return replace(view, angles=angles, features=self.domain.standardised(angles))
        text = "\nVelocity variance {:.2e}, acceleration variance {:.2e}, mean speed {:.2e}."
        return replace(view, angles=angles, statistics=text.format(*statistics(angles)))
