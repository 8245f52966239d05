"""AutoEval-S: quality, success and source, from a summary of the whole episode."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Generic, TypeVar

import numpy as np
import torch
from scipy.special import expit

from densejudge.data_prep.episodes.episode import Episode, FloatArray
from densejudge.errors import UserError
from densejudge.models.backbone import Backbone, load_backbone
from densejudge.models.checkpoint import JudgeCard
from densejudge.models.frames import FrameLoader
from densejudge.models.grader.domain import Domain
from densejudge.models.grader.heads import HeadsModel
from densejudge.models.grader.inputs import GradingModel, Viewer
from densejudge.models.grader.settings import GraderSettings, ViewSettings
from densejudge.models.grader.text import TextModel
from densejudge.models.grader.verdict import FIELDS, Verdict
from densejudge.models.judge import Grade, Instruction, Judge, wordings_for

S = TypeVar("S", bound=ViewSettings)

_WORDINGS_AT_ONCE = 16


class WholeEpisodeJudge(Judge, Generic[S]):
    """What the two AutoEvals share: all but the model that turns a view into a verdict."""

    native = "grade"
    architecture: type[S]
    model: GradingModel

    def __init__(self, card: JudgeCard, device: torch.device) -> None:
        self.settings = self.architecture.checked(card.settings)
        backbone = load_backbone(self.settings, device)
        self.card = card.model_copy(update={"settings": backbone.settings.model_dump()})
        self.model = self.build(backbone).to(device).eval()

    @abstractmethod
    def build(self, backbone: Backbone) -> GradingModel: ...

    @cached_property
    def viewer(self) -> Viewer:
        return Viewer(self.settings, Domain.model_validate(self.card.domain))

    def viewer_for(self, episode: Episode) -> Viewer:
        return self.viewer

    @torch.no_grad()
    def verdicts(self, episode: Episode, instruction: Instruction = None) -> list[Verdict]:
        """One for each wording, from a single look at the episode."""
        viewer, texts = self.viewer_for(episode), wordings_for(episode, instruction)
        loader = FrameLoader(self.model.backbone.image_size)
        view = viewer.look(loader, episode, self.cameras_for(episode))
        view = viewer.with_kinematics(view, viewer.angles(episode))
        return [
            verdict
            for at in range(0, len(texts), _WORDINGS_AT_ONCE)
            for verdict in self.model.eval().verdicts(
                [(view, text) for text in texts[at : at + _WORDINGS_AT_ONCE]]
            )
        ]

    def grade(self, episode: Episode, instruction: Instruction = None) -> Grade:
        verdicts, notes = self.verdicts(episode, instruction), self.notes(episode)
        whole = [verdict for verdict in verdicts if verdict.error is None]
        if not whole:
            return Grade(
                reasoning=verdicts[0].reasoning, error=verdicts[0].error, notes=tuple(notes)
            )
        if broken := len(verdicts) - len(whole):
            notes.append(f"left out: {broken} of the {len(verdicts)} wordings got a broken answer")

        calibration, chances = self.card.calibration, self._p_success(whole)
        p_success = float(chances.mean())
        teleop = np.array([verdict.teleop_logit for verdict in whole])
        p_teleop = float(expit(teleop / calibration.source_temperature).mean())
        success = p_success >= calibration.success_threshold
        # Of several wordings' reasoning, that which argues most firmly for the verdict.
        firmest = whole[chances.argmax() if success else chances.argmin()]
        grade = Grade(reasoning=firmest.reasoning, notes=tuple(notes))

        # A head that was never taught would answer all the same, so its answer is withheld.
        taught = self.card.training.taught
        if "score" in taught:
            grade = replace(grade, score=float(np.mean([verdict.score for verdict in whole])))
        if "success" in taught:
            grade = replace(grade, success=success, p_success=p_success)
        if "source" in taught:
            grade = replace(
                grade, source="teleop" if p_teleop >= 0.5 else "policy", p_teleop=p_teleop
            )
        return grade

    def progress(
        self, episode: Episode, frames: Sequence[int] | None = None, instruction: Instruction = None
    ) -> FloatArray:
        """Adapted: the chance of success, had the episode been cut at each frame.

        It is NaN at a frame for which a reasoner gave only broken answers.
        """
        cuts = (episode.select(range(frame + 1)) for frame in episode.resolve(frames))
        chances = [self.final_progress(cut, wordings_for(cut, instruction)) for cut in cuts]
        return np.array([np.nan if np.isnan(own).all() else np.nanmean(own) for own in chances])

    def final_progress(self, episode: Episode, instructions: Sequence[str]) -> FloatArray:
        if "success" not in self.card.training.taught:
            raise UserError("this grader never learned success, so it has no progress. Use a PRM.")
        return self._p_success(self.verdicts(episode, instructions))

    def notes(self, episode: Episode) -> list[str]:
        viewer = self.viewer_for(episode)
        angles = viewer.angles(episode)
        notes = viewer.domain.departures(episode, angles)
        if angles is None:
            in_use = self.settings.use_kinematics and viewer.domain.joint_counts
            cause = (
                "the episode has no usable joints" if in_use else "the judge does not use joints"
            )
            notes.append(f"graded from video: {cause}")
        if untaught := [f for f in FIELDS if f not in self.card.training.taught]:
            notes.append(f"not given: training had too few labels for {' or '.join(untaught)}")
        return notes + self.calibration_notes()

    def _p_success(self, verdicts: Sequence[Verdict]) -> FloatArray:
        logits = np.array([verdict.success_logit for verdict in verdicts])
        return expit(logits / self.card.calibration.success_temperature)


class Grader(WholeEpisodeJudge[GraderSettings]):
    kind = "autoeval_s"
    architecture = GraderSettings

    def build(self, backbone: Backbone) -> HeadsModel | TextModel:
        writes = self.settings.form == "text"
        return TextModel(backbone, self.card.training.taught) if writes else HeadsModel(backbone)
