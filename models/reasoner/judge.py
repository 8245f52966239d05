"""AutoEval-P, and a backbone that was never tuned, which is asked the same question."""

from pathlib import Path

import torch

from densejudge.data_prep.episodes.episode import Episode
from densejudge.models.backbone import Backbone
from densejudge.models.checkpoint import JudgeCard, Training
from densejudge.models.grader.domain import measure_domain
from densejudge.models.grader.inputs import Viewer
from densejudge.models.grader.judge import WholeEpisodeJudge
from densejudge.models.grader.verdict import FIELDS
from densejudge.models.reasoner.model import ReasonerModel
from densejudge.models.reasoner.settings import ReasonerSettings

_UNTUNED = {
    "lora_rank": 0,
    "inputs": "paper",
    "image_size": 256,
    "key_frames": 4,
    "max_completion_length": 128,
}


class Reasoner(WholeEpisodeJudge[ReasonerSettings]):
    kind = "autoeval_p"
    architecture = ReasonerSettings
    model: ReasonerModel

    def build(self, backbone: Backbone) -> ReasonerModel:
        return ReasonerModel(backbone, self.settings, self.card.training.taught)

    def notes(self, episode: Episode) -> list[str]:
        notes, training = super().notes(episode), self.card.training
        if generated := training.reasoning_generated:
            total = generated + training.reasoning_written
            notes.append(
                f"generated reasoning: {generated} of the {total} texts that it learned from were "
                "composed from labels and kinematics"
            )
        return notes


class UntunedReasoner(Reasoner):
    """The "before" of a comparison. It was trained on nothing, so no episode is outside that."""

    def __init__(self, model: str | Path, device: torch.device) -> None:
        settings = ReasonerSettings.checked({"model": str(model), **_UNTUNED})
        training = Training(taught=list(FIELDS))
        card = JudgeCard(
            kind=self.kind, settings=settings.model_dump(), cameras=[], training=training
        )
        super().__init__(card, device)

    def viewer_for(self, episode: Episode) -> Viewer:
        return Viewer(self.settings, measure_domain([episode], self.settings))

    def cameras_for(self, episode: Episode) -> list[tuple[str, str]]:
        return [(camera, camera) for camera in episode.cameras[: self.settings.max_cameras]]

    def calibration_notes(self) -> list[str]:
        return ["untuned: this is the backbone alone, with no training or calibration"]
