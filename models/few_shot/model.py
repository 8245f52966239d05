"""The few-shot judge's network: the comparison with the start image, over a frozen encoder.

Where the judge has examples of a task, they give the success logit in place of the comparison.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import cast

from torch import Tensor

from densejudge.data_prep.episodes.streams import Pixels
from densejudge.data_prep.tables.wordings import text_hash
from densejudge.models.backbone.prompt import Prompt
from densejudge.models.checkpoint import TaskCard
from densejudge.models.comparison.encoder import PatchEncoder
from densejudge.models.comparison.head import StartComparison
from densejudge.models.few_shot.examples import TaskExamples
from densejudge.models.judge import UNNAMED_TASK
from densejudge.models.progress.model import PotentialModel, ProgressOutput


class FewShotModel(PotentialModel):
    images_per_pass = 24

    def __init__(self, encoder: PatchEncoder, bins: int) -> None:
        super().__init__()
        self.comparison = StartComparison(encoder, bins)
        self.tasks: list[TaskCard] = []
        self.examples: list[TaskExamples | None] = []  # of each task

    @property
    def pretrained(self) -> PatchEncoder:
        return self.comparison.encoder

    def task_number(self, instruction: str) -> int | None:
        """An only task needs no name: either the examples or the episode may lack one."""
        key, unnamed = text_hash(instruction), text_hash(UNNAMED_TASK)
        if len(self.tasks) == 1 and (key == unnamed or self.tasks[0].instructions == [unnamed]):
            return 0
        return next((n for n, task in enumerate(self.tasks) if key in task.instructions), None)

    def examples_for(self, instruction: str) -> TaskExamples | None:
        """An only task's examples give the chance of success under any instruction."""
        number = 0 if len(self.tasks) == 1 else self.task_number(instruction)
        return None if number is None else self.examples[number]

    def patches_to_match(self, images: Sequence[Pixels]) -> Tensor:
        """[images, patches, width]. The earlier level sees more of the light and less of things."""
        return self.pretrained.patches(images)[:, -1]

    def predict(self, prompts: Sequence[Prompt]) -> ProgressOutput:
        logits, summary = self.comparison(prompts)
        start = 0
        for prompt in prompts:
            stop = start + len(prompt.branches)
            if (examples := self.examples_for(prompt.instruction)) is not None:
                images = [cast(Pixels, branch[-1]) for branch in prompt.branches]
                logits[start:stop, -1] = examples.success_logits(self.patches_to_match(images))
            start = stop
        return ProgressOutput.from_logits(logits, summary)

    def predict_in_chunks(self, prompt: Prompt, size: int) -> Iterator[ProgressOutput]:
        for start in range(0, len(prompt.branches), size):
            yield self.predict([replace(prompt, branches=prompt.branches[start : start + size])])
