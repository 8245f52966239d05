"""AutoEval-S: quality, success and source, from a summary of the whole episode."""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from math import isnan
from typing import ClassVar, Self, TypeVar

import numpy as np
from scipy.special import expit

from densejudge.data_prep.episodes.episode import Episode, FloatArray
from densejudge.errors import UserError
from densejudge.models.backbone.backbone import Backbone
from densejudge.models.backbone.prompt import Prompt
from densejudge.models.batched import BatchedJudge, Request, in_batches
from densejudge.models.familiarity import motion_notes
from densejudge.models.frames import FrameLoader, prefetched
from densejudge.models.grader.domain import Domain
from densejudge.models.grader.heads import HeadsModel
from densejudge.models.grader.inputs import EpisodeSummary, GradingModel, Summariser, even_frames
from densejudge.models.grader.settings import GraderSettings, SummarySettings
from densejudge.models.grader.text import TextModel
from densejudge.models.grader.tiles import tiled_frames
from densejudge.models.grader.verdict import FIELDS, Verdict
from densejudge.models.hardware import Runtime
from densejudge.models.judge import Judge
from densejudge.models.notes import Note, NoteKind
from densejudge.models.success import is_success
from densejudge.models.verdict import Grade

SettingsT = TypeVar("SettingsT", bound=SummarySettings)


class WholeEpisodeJudge(BatchedJudge[SettingsT, Verdict]):
    """What the two AutoEvals share: all but the model that turns a summary into a verdict.

    Their progress is adapted: it is the chance of success, had the episode been cut at that frame.
    """

    native = "grade"
    model: GradingModel
    settings_class: ClassVar[type[SummarySettings]]

    def load_model(self, runtime: Runtime) -> None:
        backbone = self.open_backbone(self.settings_class.checked(self.card.settings), runtime)
        self.model = self.build_model(backbone).with_heads_on_device().eval()

    @abstractmethod
    def build_model(self, backbone: Backbone) -> GradingModel: ...

    @cached_property
    def summariser(self) -> Summariser:
        return Summariser(self.settings, Domain.model_validate(self.card.domain))

    def summariser_for(self, episode: Episode) -> Summariser:
        return self.summariser

    def answer(self, requests: Sequence[Request]) -> list[Verdict]:
        """The wordings of one episode share its summary, and many summaries share a batch."""
        by_cut = defaultdict(list)
        for request in requests:
            by_cut[request.episode, request.frame].append(request)
        backbone = self.model.backbone

        def cost(request: Request, summary: EpisodeSummary) -> int:
            ending = [] if summary.last_frame is None else [summary.last_frame]
            return backbone.tokens_in_pass(Prompt(request.instruction, summary.context, [ending]))

        summaries = prefetched(lambda cut: self.summarise(*cut), by_cut)
        pairs = (
            (request, summary)
            for wordings, summary in zip(by_cut.values(), summaries, strict=True)
            for request in wordings
        )
        verdicts: dict[Request, Verdict] = {}
        for batch in in_batches(((p, cost(*p)) for p in pairs), backbone.runtime.tokens_per_pass):
            found = self.model.verdicts([(summary, r.instruction) for r, summary in batch])
            verdicts.update(zip((request for request, _ in batch), found, strict=True))
        return [verdicts[request] for request in requests]

    def parts(self) -> dict[str, Judge]:
        return {name: self._judging_by(name, part) for name, part in self.model.parts().items()}

    def _judging_by(self, name: str, part: GradingModel) -> Self:
        """A judge that shares these weights, and has that part's answers and threshold."""
        calibration = self.card.calibration
        threshold = calibration.part_thresholds.get(name, calibration.success_threshold)
        changes = {"success_threshold": threshold}
        view = copy(self)
        view.model, view.given_threshold = part, None
        view.card = self.card.model_copy(
            update={"calibration": calibration.model_copy(update=changes)}
        )
        if self._known is not None:  # this judge's kept answers are not the part's
            view._known = {}
        return view

    def frames_seen(self, frame: int) -> list[int]:
        settings = self.settings
        tiled = tiled_frames(frame, settings.key_frames, settings.tile_size)
        return [0, *tiled, *even_frames(frame + 1, settings.single_frames)]

    def grade_from(self, episode: Episode, answers: Sequence[Verdict]) -> Grade:
        verdicts, notes = answers, self.notes(episode)
        whole = [verdict for verdict in verdicts if verdict.error is None]
        if not whole:
            return Grade(
                reasoning=verdicts[0].reasoning, error=verdicts[0].error, notes=tuple(notes)
            )
        if broken := len(verdicts) - len(whole):
            detail = f"{broken} of the {len(verdicts)} wordings got a broken answer"
            notes.append(Note(NoteKind.BROKEN_ANSWERS, detail))

        calibration, chances = self.card.calibration, self._p_success(whole)
        p_success = float(chances.mean())
        teleop = np.array([verdict.teleop_logit for verdict in whole])
        p_teleop = float(expit(teleop / calibration.source_temperature).mean())
        passes = is_success(p_success, self.success_threshold)
        # The reasoning shown is that of the wording that is most sure of the verdict.
        surest = whole[chances.argmax() if passes else chances.argmin()]
        grade = Grade(reasoning=surest.reasoning, notes=tuple(notes))

        # A head that had no labels still gives a number, which is left out.
        taught = self.card.training.taught
        score = float(np.mean([verdict.score for verdict in whole]))
        if "score" in taught and not isnan(score):  # NaN is from a part that gives only success
            grade = replace(grade, score=score)
        if "success" in taught:
            grade = replace(
                grade,
                p_success=p_success,
                success_threshold=self.success_threshold,
                cause=None if passes else surest.cause,
            )
        if "source" in taught and not isnan(p_teleop):
            grade = replace(
                grade, source="teleop" if p_teleop >= 0.5 else "policy", p_teleop=p_teleop
            )
        return grade

    def progress_from(self, answers: Sequence[Verdict]) -> FloatArray:
        return self._p_success(answers)

    def require_progress(self) -> None:
        if "success" not in self.card.training.taught:
            raise UserError("this grader never learned success, so it has no progress. Use a PRM.")

    def unfamiliar_motion(self, episode: Episode) -> list[Note]:
        summariser = self.summariser_for(episode)
        return motion_notes(summariser.domain, episode, summariser.angles(episode))

    def notes(self, episode: Episode) -> list[Note]:
        summariser, notes = self.summariser_for(episode), []
        if summariser.angles(episode) is None:
            in_use = self.settings.use_kinematics and summariser.domain.joint_counts
            cause = (
                "the episode has no usable joints" if in_use else "the judge does not use joints"
            )
            notes.append(Note(NoteKind.NO_JOINTS, cause))
        if untaught := [f for f in FIELDS if f not in self.card.training.taught]:
            detail = f"training had too few labels for {' or '.join(untaught)}"
            notes.append(Note(NoteKind.NOT_TAUGHT, detail))
        return notes + self.calibration_notes()

    def summarise(self, episode: Episode, last_frame: int) -> EpisodeSummary:
        cut = episode if last_frame == len(episode) - 1 else episode.select(range(last_frame + 1))
        summariser, loader = self.summariser_for(cut), FrameLoader(self.model.backbone.image_size)
        summary = summariser.images_of(loader, cut, self.cameras_for(cut))
        return summariser.with_kinematics(summary, cut)

    def _p_success(self, verdicts: Sequence[Verdict]) -> FloatArray:
        logits = np.array([verdict.success_logit for verdict in verdicts])
        return expit(logits / self.card.calibration.success_temperature)


class Grader(WholeEpisodeJudge[GraderSettings]):
    kind = "autoeval_s"
    settings_class = GraderSettings

    def build_model(self, backbone: Backbone) -> HeadsModel | TextModel:
        if self.settings.form == "text":
            return TextModel(
                backbone, self.card.training.taught, closes_thinking=self.settings.closes_thinking
            )
        return HeadsModel(backbone, with_joint_head=self.settings.joint_head)
