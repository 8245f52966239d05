"""An untuned backbone that runs in this process, and is read by its token probabilities."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import chain

import torch

from densejudge.data_prep.episodes.causes import KNOWN_CAUSES
from densejudge.errors import UserError
from densejudge.models.backbone.prompt import Prompt
from densejudge.models.batched import Request, in_batches
from densejudge.models.frames import prefetched
from densejudge.models.grader.inputs import GraderInput
from densejudge.models.grader.verdict import FIELDS, Verdict
from densejudge.models.hardware import Runtime
from densejudge.models.progress.readings import grouped_by_episode
from densejudge.models.prompted.questions import completion_questions
from densejudge.models.prompted.untuned import Completion, UntunedJudge, reading_of
from densejudge.models.reasoner.model import ReasonerModel
from densejudge.models.reasoner.settings import ReasonerSettings


class PromptedJudge(UntunedJudge):
    model: ReasonerModel

    def load_model(self, runtime: Runtime) -> None:
        backbone = self.open_backbone(ReasonerSettings.checked(self.card.settings), runtime)
        model = ReasonerModel(backbone, self.settings, FIELDS, KNOWN_CAUSES)
        self.model = model.with_heads_on_device().eval()

    def answer(self, requests: Sequence[Request]) -> list[Completion]:
        backbone, (yes, no) = self.model.backbone, self._answer_ids
        asked = chain.from_iterable(prefetched(self._prompts, grouped_by_episode(requests)))
        costs = ((pair, backbone.tokens_in_pass(pair[1])) for pair in asked)
        chances: dict[Request, float] = {}
        for batch in in_batches(costs, backbone.runtime.tokens_per_pass):
            states = backbone.hidden_states([prompt for _, prompt in batch]).completion
            logits = backbone.logits(states.unflatten(0, (len(batch), -1))[:, -1]).double()
            found = torch.sigmoid(logits[:, yes].logsumexp(1) - logits[:, no].logsumexp(1))
            chances.update(zip((request for request, _ in batch), found.tolist(), strict=True))
        return [reading_of(chances[request]) for request in requests]

    @torch.no_grad()
    def write_verdicts(self, inputs: Iterable[GraderInput]) -> list[Verdict]:
        backbone = self.model.backbone
        costs = ((one, backbone.tokens_in_pass(self.model.prompts([one])[0])) for one in inputs)
        batches = in_batches(costs, backbone.runtime.tokens_per_pass)
        return [verdict for batch in batches for verdict in self.model.verdicts(batch)]

    def _prompts(self, requests: Sequence[Request]) -> list[tuple[Request, Prompt]]:
        """For requests on one episode."""
        questions = completion_questions(requests, self.image_size)
        return [
            (request, Prompt(request.instruction, question, [[]], [self._completion]))
            for request, question in zip(requests, questions, strict=True)
        ]

    @cached_property
    def _completion(self) -> list[int]:
        """Ends with the answer's place. A Thinking model's template opens a tag, closed here."""
        processor = self.model.backbone.processor
        closing = processor.markup_ids("\n</think>\n\n") if processor.opens_thinking else []
        return [*closing, self._answer_ids[0][0]]

    @cached_property
    def _answer_ids(self) -> tuple[list[int], list[int]]:
        """The tokens that can begin "Yes", and those that can begin "No"."""
        text_ids = self.model.backbone.processor.text_ids
        yes, no = (
            {text_ids(space + form)[0] for space in ("", " ") for form in (word, word.lower())}
            for word in ("Yes", "No")
        )
        if not yes - no or not no - yes:
            raise UserError(
                f"{self.settings.model}: its tokenizer begins Yes and No alike. Choose another."
            )
        return sorted(yes - no), sorted(no - yes)
