"""AutoEval-S: quality, success and source, from a summary of the whole episode."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy.special import expit

from densejudge.data_prep.episodes.episode import Episode, FloatArray
from densejudge.errors import UserError
from densejudge.models.backbone import load_backbone
from densejudge.models.checkpoint import JudgeCard
from densejudge.models.frames import FrameLoader
from densejudge.models.grader.domain import Domain
from densejudge.models.grader.heads import HeadsModel
from densejudge.models.grader.inputs import Viewer
from densejudge.models.grader.settings import GraderSettings
from densejudge.models.grader.text import TextModel
from densejudge.models.grader.verdict import FIELDS, Verdict
from densejudge.models.judge import Grade, Judge, instruction_for


class Grader(Judge):
    kind = "autoeval_s"
    native = "grade"
    model: HeadsModel | TextModel

    def __init__(self, card: JudgeCard, device: torch.device) -> None:
        self.settings = GraderSettings.checked(card.settings)
        self.viewer = Viewer(self.settings, Domain.model_validate(card.domain))
        backbone = load_backbone(self.settings, device)
        self.card = card.model_copy(update={"settings": backbone.settings.model_dump()})
        writes = self.settings.form == "text"
        self.model = TextModel(backbone, card.training.taught) if writes else HeadsModel(backbone)
        self.model.to(device).eval()

    @torch.no_grad()
    def verdict(self, episode: Episode, instruction: str | None = None) -> Verdict:
        loader = FrameLoader(self.model.backbone.image_size)
        view = self.viewer.look(loader, episode, self.cameras_for(episode))
        view = self.viewer.with_kinematics(view, self.viewer.angles(episode))
        return self.model.eval().verdict(view, instruction_for(episode, instruction))

    def grade(self, episode: Episode, instruction: str | None = None) -> Grade:
        verdict, calibration = self.verdict(episode, instruction), self.card.calibration
        p_success = float(expit(verdict.success_logit / calibration.success_temperature))
        p_teleop = float(expit(verdict.teleop_logit / calibration.source_temperature))
        # A head that was never taught would answer all the same, so its answer is withheld.
        taught = self.card.training.taught
        return Grade(
            score=verdict.score if "score" in taught else None,
            success=p_success >= calibration.success_threshold if "success" in taught else None,
            p_success=p_success if "success" in taught else None,
            source=("teleop" if p_teleop >= 0.5 else "policy") if "source" in taught else None,
            p_teleop=p_teleop if "source" in taught else None,
            notes=tuple(self._notes(episode)),
        )

    def progress(
        self, episode: Episode, frames: Sequence[int] | None = None, instruction: str | None = None
    ) -> FloatArray:
        """Adapted: the chance of success, had the episode been cut at each frame."""
        if "success" not in self.card.training.taught:
            raise UserError("this grader never learned success, so it has no progress. Use a PRM.")
        cuts = [episode.select(range(frame + 1)) for frame in episode.resolve(frames)]
        logits = np.array([self.verdict(cut, instruction).success_logit for cut in cuts], float)
        return expit(logits / self.card.calibration.success_temperature)

    def _notes(self, episode: Episode) -> list[str]:
        angles = self.viewer.angles(episode)
        notes = self.viewer.domain.departures(episode, angles)
        if angles is None:
            in_use = self.settings.use_kinematics and self.viewer.domain.joint_counts
            cause = (
                "the episode has no usable joints" if in_use else "the judge does not use joints"
            )
            notes.append(f"graded from video: {cause}")
        if untaught := [f for f in FIELDS if f not in self.card.training.taught]:
            notes.append(f"not given: training had too few labels for {' or '.join(untaught)}")
        return notes + self.calibration_notes()
