"""The few-shot judge: a frozen patch encoder, a small head, and the user's own examples.

The head gives progress from what has changed since the start image. The examples give success. An
instruction only chooses whose examples those are. `general` is such a judge with no examples.
"""

from collections.abc import Sequence
from pathlib import Path

import torch

from densejudge.data_prep.episodes.episode import Episode
from densejudge.models.comparison.encoder import GRID, PatchEncoder
from densejudge.models.explanation import Explanation
from densejudge.models.few_shot.examples import read_examples
from densejudge.models.few_shot.model import FewShotModel
from densejudge.models.few_shot.settings import FewShotSettings
from densejudge.models.frames import resize
from densejudge.models.hardware import Runtime
from densejudge.models.judge import wordings_for
from densejudge.models.notes import Note, NoteKind
from densejudge.models.progress.judge import PotentialJudge

NO_INSTRUCTION_NOTE = Note(
    NoteKind.NO_INSTRUCTION, "this judge sees what has changed, and reads no instruction"
)
_NO_EXAMPLES_NOTE = Note(
    NoteKind.UNFAMILIAR_TASK, "the instruction means none of its examples' tasks"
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

    def load_stored(self, folder: Path) -> None:
        super().load_stored(folder)
        if tasks := self.card.tasks:
            self.model.tasks, self.model.examples = tasks, read_examples(folder, tasks)

    def calibration_notes(self) -> list[Note]:
        notes = super().calibration_notes()
        return notes if self.card.tasks else [*notes, NO_INSTRUCTION_NOTE]

    def task_notes(self, wordings: Sequence[str]) -> list[Note]:
        if not self.card.tasks:
            return super().task_notes(wordings)
        numbers = set(map(self.model.task_number, self.routed(wordings)))
        if None in numbers:
            return [_NO_EXAMPLES_NOTE]
        return [
            Note(NoteKind.FEW_EXAMPLES, f"its task needs {task.shortfall}")
            for number, task in enumerate(self.card.tasks)
            if number in numbers and task.shortfall
        ]

    @torch.no_grad()
    def explain(self, episode: Episode) -> Explanation | None:
        [instruction] = self.routed(wordings_for(episode, None))
        if (examples := self.model.examples_for(instruction)) is None:
            return None
        pictures = self.pictures_of(episode)
        [end] = pictures.trimmed.frames(
            pictures.shown([len(episode) - 1]), self.cameras_for(episode)[0][1]
        )
        patches = self.model.patches_to_match([resize(end, self.settings.image_size)])
        mismatch = examples.mismatch(patches)
        nearest = mismatch.missing[0].argmin()
        return Explanation(
            end=end,
            stray_patches=mismatch.stray_patches[0].tolist(),
            good_end=examples.pictures[nearest].numpy(),
            key_patches=examples.keys[nearest].tolist(),
            grid=GRID,
        )
