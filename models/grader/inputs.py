"""What AutoEval-S is shown of an episode, in training and in use."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from densejudge.data_prep.episodes.episode import Episode, FloatArray
from densejudge.data_prep.episodes.kinematics import arm_angles, statistics
from densejudge.data_prep.episodes.streams import Pixels
from densejudge.models.frames import FrameLoader, caption
from densejudge.models.grader.domain import Domain
from densejudge.models.grader.settings import GraderSettings
from densejudge.models.grader.tiles import tiles
from densejudge.models.packing import Piece


@dataclass(frozen=True)
class View:
    """All of the input but the instruction, so that several wordings can share it."""

    pictures: list[Piece]
    last_frame: Pixels | None
    statistics: str = ""
    features: FloatArray | None = None  # standardised

    @property
    def context(self) -> list[Piece]:
        return [*self.pictures, self.statistics, "\nGrade this attempt."]


@dataclass(frozen=True)
class Viewer:
    settings: GraderSettings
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
        if settings.form == "text":
            return View(pictures, None)
        return View(pictures, loader.load(episode, cameras[0][1], [len(episode) - 1])[0])

    def with_kinematics(self, view: View, angles: FloatArray | None) -> View:
        if angles is None:
            return view
        if self.settings.form == "heads":
            return replace(view, features=self.domain.standardised(angles))
        text = "\nVelocity variance {:.2e}, acceleration variance {:.2e}, mean speed {:.2e}."
        return replace(view, statistics=text.format(*statistics(angles)))
