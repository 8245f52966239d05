"""AutoEval-P, and a backbone that was never tuned, which is asked the same question."""

from pathlib import Path

from densejudge.data_prep.episodes.episode import Episode
from densejudge.models.backbone.backbone import Backbone
from densejudge.models.checkpoint import JudgeCard, Training
from densejudge.models.grader.domain import measure_domain
from densejudge.models.grader.inputs import Summariser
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
    settings_class = ReasonerSettings
    model: ReasonerModel

    def build_model(self, backbone: Backbone) -> ReasonerModel:
        return ReasonerModel(backbone, self.settings, self.card.training.taught)

    def notes(self, episode: Episode) -> list[str]:
        notes, training = super().notes(episode), self.card.training
        generated = training.reasoning_generated
        if generated or training.negatives_generated:
            notes.append(
                "generated reasoning: its lessons were composed from labels and kinematics for "
                f"{generated} of {generated + training.reasoning_written} episodes"
                + (", and for negatives" if training.negatives_generated else "")
            )
        return notes


class UntunedReasoner(Reasoner):
    """A backbone as it was published, to compare a trained reasoner with."""

    @classmethod
    def card_for(cls, model: str | Path) -> JudgeCard:
        settings = ReasonerSettings.checked({"model": str(model), **_UNTUNED}).model_dump()
        training = Training(taught=list(FIELDS))
        return JudgeCard(kind=cls.kind, settings=settings, cameras=[], training=training)

    def summariser_for(self, episode: Episode) -> Summariser:
        return Summariser(self.settings, measure_domain([episode], self.settings))

    def cameras_for(self, episode: Episode) -> list[tuple[str, str]]:
        return [(camera, camera) for camera in episode.cameras[: self.settings.max_cameras]]

    def calibration_notes(self) -> list[str]:
        return ["untuned: this is the backbone alone, with no training or calibration"]
