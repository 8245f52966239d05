"""AutoEval-P: a grader that writes its reasoning before its verdict."""

from collections.abc import Sequence

import torch

from densejudge.data_prep.episodes.episode import Episode
from densejudge.models.backbone.backbone import Backbone
from densejudge.models.grader.judge import WholeEpisodeJudge
from densejudge.models.notes import Note, NoteKind
from densejudge.models.reasoner.answer import Answer, Broken
from densejudge.models.reasoner.model import ReasonerModel
from densejudge.models.reasoner.retired import RetiredReasonerModel
from densejudge.models.reasoner.settings import ReasonerSettings
from densejudge.models.shortcuts import SHORTCUTS


class Reasoner(WholeEpisodeJudge[ReasonerSettings]):
    kind = "autoeval_p"
    settings_class = ReasonerSettings
    model: ReasonerModel

    def build_model(self, backbone: Backbone) -> ReasonerModel:
        training = self.card.training
        if training.vocabulary:
            backbone.cut_output_layer(training.vocabulary)
        model_class = RetiredReasonerModel if self.settings.has_retired_parts else ReasonerModel
        return model_class(backbone, self.settings, training.taught, training.causes)

    @torch.no_grad()
    def answers_after(
        self, episodes: Sequence[Episode], reasonings: Sequence[str]
    ) -> list[Answer | Broken]:
        """Each episode's answer, if this reasoning stood in place of the judge's own."""
        inputs = [(self.summarise(e, len(e) - 1), e.instruction) for e in episodes]
        return self.model.eval().answers_after(inputs, reasonings)

    def notes(self, episode: Episode) -> list[Note]:
        notes, training = super().notes(episode), self.card.training
        generated = training.reasoning_generated
        if generated or training.negatives_generated:
            detail = (
                "its training text was composed from labels and kinematics for "
                f"{generated} of {generated + training.reasoning_written} episodes"
            )
            if training.negatives_generated:
                detail += ", and for negatives"
            notes.append(Note(NoteKind.GENERATED_REASONING, detail))
        if self.settings.glance:
            notes.append(Note(NoteKind.SHORTCUT, SHORTCUTS["glance"]))
        return notes
