"""AutoEval-P: a grader that writes its reasoning before its verdict."""

from densejudge.data_prep.episodes.episode import Episode
from densejudge.models.backbone.backbone import Backbone
from densejudge.models.grader.judge import WholeEpisodeJudge
from densejudge.models.reasoner.model import ReasonerModel
from densejudge.models.reasoner.settings import ReasonerSettings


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
