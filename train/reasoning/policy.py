"""A reasoner in the shape that TRL trains: a causal language model over token ids.

TRL's prompt is only a ticket with a question's number. The policy looks the question up and builds
the input as the judge does in use. So images reach the gradient pass, each is encoded once, and a
group's samples share one reading of their prompt, with no change to TRL.
"""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from transformers import GenerationConfig, PreTrainedConfig, PreTrainedModel
from transformers.modeling_outputs import BaseModelOutput

from densejudge.models.grader.inputs import Case
from densejudge.models.packing import read_branches
from densejudge.models.reasoner.model import ReasonerModel
from densejudge.models.writing import write_replies
from densejudge.processes import process_count, process_number
from densejudge.train.reasoning.questions import Questions


class Policy(PreTrainedModel):
    supports_gradient_checkpointing = True

    def __init__(self, reasoner: ReasonerModel, questions: Questions) -> None:
        tokenizer = reasoner.backbone.processor.tokenizer
        ends = {
            "bos_token_id": tokenizer.bos_token_id,
            "eos_token_id": reasoner.backbone.stop_tokens,
        }
        super().__init__(PreTrainedConfig(**ends))
        self.reasoner, self.questions, self.tokenizer = reasoner, questions, tokenizer
        self.generation_config = GenerationConfig(**ends)

    def ticket(self, number: int) -> str:
        return f"{number}{self.tokenizer.eos_token}"

    def generate(
        self, input_ids: Tensor, attention_mask: Tensor, generation_config: GenerationConfig
    ) -> Tensor:
        numbers = [number for number, _ in self._rows(input_ids, attention_mask)]
        distinct, questions = list(dict.fromkeys(numbers)), self.questions
        per_step = len(numbers) * process_count() // questions.samples
        questions.prepare([*distinct, *(number + per_step for number in distinct)])

        most_tokens = generation_config.max_new_tokens
        draws = [
            questions.draws(number, row % questions.samples, most_tokens)
            for row, number in enumerate(numbers, start=process_number() * len(numbers))
        ]
        replies = write_replies(
            self.reasoner.backbone,
            self.reasoner.prompts([self._case(number) for number in distinct]),
            [distinct.index(number) for number in numbers],
            most_tokens=most_tokens,
            draws=torch.from_numpy(np.stack(draws)).to(input_ids.device),
            temperature=generation_config.temperature,
        )
        written = nn.utils.rnn.pad_sequence(
            list(map(input_ids.new_tensor, replies)), True, self.tokenizer.pad_token_id
        )
        return torch.cat([input_ids, written], dim=1)

    def forward(self, input_ids: Tensor, attention_mask: Tensor, **_: Any) -> BaseModelOutput:
        """The state that predicts each token of a reply, one place before it; zeros elsewhere."""
        groups: dict[int, dict[int, Tensor]] = defaultdict(dict)
        for row, (number, places) in enumerate(self._rows(input_ids, attention_mask)):
            groups[number][row] = places
        replies = [[input_ids[row, at].tolist() for row, at in g.items()] for g in groups.values()]
        prompts = self.reasoner.prompts([self._case(number) for number in groups], replies)
        states = read_branches(self.reasoner.backbone, prompts).reply

        width = input_ids.shape[1]
        places = torch.cat([row * width + at - 1 for g in groups.values() for row, at in g.items()])
        hidden = states.new_zeros(input_ids.numel(), states.shape[1]).index_copy(0, places, states)
        return BaseModelOutput(hidden.unflatten(0, input_ids.shape))

    def get_output_embeddings(self) -> nn.Module:
        return self.reasoner.backbone.lm_head

    def load_state_dict(self, state_dict: Mapping[str, Any], *args: Any, **kwargs: Any) -> Any:
        """A checkpoint holds the reasoner's weights under their own names; DeepSpeed's, ours."""
        own = {name.removeprefix("reasoner."): weight for name, weight in state_dict.items()}
        return self.reasoner.load_state_dict(own, *args, **kwargs)

    def _case(self, number: int) -> Case:
        question = self.questions[number]
        return question.view, question.wording

    def _rows(self, input_ids: Tensor, attention_mask: Tensor) -> list[tuple[int, Tensor]]:
        """Each row's question, and the places of its reply."""
        rows = []
        for tokens, mask in zip(input_ids, attention_mask, strict=True):
            places = mask.nonzero()[:, 0]
            end = tokens[places].tolist().index(self.tokenizer.eos_token_id)
            ticket = self.tokenizer.decode(tokens[places[:end]], skip_special_tokens=True)
            rows.append((int(ticket), places[end + 1 :]))
        return rows
