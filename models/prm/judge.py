"""The PRM, a judge of progress in which a backbone decides.

A laptop recipe adds a comparison with the start image. The PRM then has two success heads, and its
calibration says which of them gives `p_success`.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from typing import Self

import torch
from torch import Tensor

from densejudge.models.batched import Request
from densejudge.models.checkpoint import SuccessSource
from densejudge.models.comparison.encoder import PatchEncoder
from densejudge.models.hardware import Runtime
from densejudge.models.judge import Judge
from densejudge.models.notes import Note, NoteKind
from densejudge.models.prm.model import PrmModel
from densejudge.models.prm.settings import PrmSettings
from densejudge.models.progress.judge import PotentialJudge
from densejudge.models.progress.model import ProgressOutput

COMPARISON_DECIDES_NOTE = Note(
    NoteKind.NO_INSTRUCTION,
    "success comes from the comparison with the start image, which reads no instruction",
)


class PrmJudge(PotentialJudge[PrmSettings]):
    kind = "prm"
    settings_class = PrmSettings
    model: PrmModel

    _ignores_backbone = False  # true only for the part "comparison"
    _logits_of_parts: dict[Request, list[float]] | None = None  # set inside `reusing_answers`

    def load_frame_model(self, runtime: Runtime) -> PrmModel:
        settings, encoder = PrmSettings.checked(self.card.settings), None
        if settings.comparison_model is not None:
            encoder = PatchEncoder(settings, runtime)
            settings = settings.model_copy(update=encoder.pinned)
        backbone = self.open_backbone(settings, runtime)
        return PrmModel(backbone, settings.bins, encoder).with_heads_on_device()

    def logits_of(self, output: ProgressOutput) -> Tensor:
        if (comparison := output.comparison) is None:
            return output.logits
        if self._ignores_backbone:
            return comparison.logits
        success_logits = {
            "backbone": output.success_logit,
            "comparison": comparison.success_logit,
            "lower": output.success_logit.minimum(comparison.success_logit),
        }
        chosen = success_logits[self.card.calibration.success_source or "lower"]
        return ProgressOutput(output.bin_logits, chosen).logits

    def frame_logits(self, requests: Sequence[Request]) -> Tensor:
        """Inside `reusing_answers`, one pass of the network serves this judge and its parts."""
        if (known := self._logits_of_parts) is None or self.model.comparison is None:
            return super().frame_logits(requests)
        if new := [request for request in requests if request not in known]:
            known.update(zip(new, self.run_model(new, _both_logits).tolist(), strict=True))
        table = torch.tensor([known[request] for request in requests])
        whole, comparison = map(ProgressOutput.from_logits, table.chunk(2, dim=1))
        return self.logits_of(whole._replace(comparison=comparison))

    @contextmanager
    def reusing_answers(self) -> Iterator[None]:
        if (outer := self._logits_of_parts) is None:
            self._logits_of_parts = {}
        try:
            with super().reusing_answers():
                yield
        finally:
            self._logits_of_parts = outer

    def with_success_from(self, source: SuccessSource) -> Self:
        """A judge that shares these weights, has no memory, and takes success from `source`."""
        calibration = self.card.calibration
        # A checkpoint with no threshold for each part required both parts to reach the judge's.
        threshold = calibration.part_thresholds.get(source, calibration.success_threshold)
        changes = {"success_source": source, "success_threshold": threshold}
        view = copy(self)
        view.card = self.card.model_copy(
            update={"calibration": calibration.model_copy(update=changes), "memory": None}
        )
        if self._known is not None:  # this judge's kept answers are not the view's
            view._known = {}
        return view

    def parts(self) -> dict[str, Judge]:
        if self.model.comparison is None:
            return {}
        comparison = self.with_success_from("comparison")
        comparison._ignores_backbone = True
        return {"backbone": self.with_success_from("backbone"), "comparison": comparison}

    def calibration_notes(self) -> list[Note]:
        notes = super().calibration_notes()
        if self.card.calibration.success_source == "comparison" and self.card.memory is None:
            notes.append(COMPARISON_DECIDES_NOTE)
        return notes


def _both_logits(output: ProgressOutput) -> Tensor:
    assert output.comparison is not None
    return torch.cat([output.logits, output.comparison.logits], dim=1)
