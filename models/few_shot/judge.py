"""The few-shot judge. It sees what has changed since the start image, and reads no instruction.

It trains in minutes, and is the baseline that a backbone must beat. `general` is one.
"""

from densejudge.models.comparison.encoder import PatchEncoder
from densejudge.models.few_shot.model import FewShotModel
from densejudge.models.few_shot.settings import FewShotSettings
from densejudge.models.hardware import Runtime
from densejudge.models.notes import Note, NoteKind
from densejudge.models.progress.judge import PotentialJudge

NO_INSTRUCTION_NOTE = Note(
    NoteKind.NO_INSTRUCTION, "this judge sees what has changed, and reads no instruction"
)


class FewShotJudge(PotentialJudge[FewShotSettings]):
    kind = "few_shot"
    settings_class = FewShotSettings
    model: FewShotModel

    def load_frame_model(self, runtime: Runtime) -> FewShotModel:
        settings = FewShotSettings.checked(self.card.settings)
        encoder = PatchEncoder(settings, runtime)
        self.use_settings(settings.model_copy(update=encoder.pinned))
        model = FewShotModel(encoder, settings.bins)
        return model.to(runtime.device) if runtime.load_weights else model

    def calibration_notes(self) -> list[Note]:
        return [*super().calibration_notes(), NO_INSTRUCTION_NOTE]
