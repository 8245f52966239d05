"""GRPO's faster path: a reasoner in the shape that TRL trains, a causal model over token ids.

TRL is given a placeholder prompt that holds only a question's number. The policy looks that up,
and builds the input as the judge does in use. So a group's samples share one reading of their
prompt, and a prompt can hold soft tokens.
"""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from transformers import GenerationConfig, PreTrainedConfig, PreTrainedModel
from transformers.modeling_outputs import BaseModelOutput
from trl.trainer.utils import split_tensor_dict

from densejudge.models.backbone.sampling import Sampling
from densejudge.models.reasoner.model import ReasonerModel
from densejudge.processes import all_gather, process_count, process_number
from densejudge.train.reasoning.grpo import ReasonerTrainer
from densejudge.train.reasoning.questions import Questions


class PolicyTrainer(ReasonerTrainer):
    def trained_model(self) -> "Policy":
        self.policy = Policy(self.reasoner, self.questions)
        return self.policy

    def reference_model(self, frozen: ReasonerModel) -> "Policy":
        return Policy(frozen, self.questions)

    def trl_processor(self) -> Any:
        return self.policy.tokenizer

    def _generate_and_score_completions(self, inputs: list[dict[str, Any]]) -> dict[str, Any]:
        self.policy.in_lockstep = not self.gathers_to_judge
        rows = [row | {"prompt": self.policy.placeholder_prompt(row["number"])} for row in inputs]
        scored = super()._generate_and_score_completions(rows)
        self._batches = split_tensor_dict(scored, self.args.gradient_accumulation_steps)
        return scored

    def _prepare_inputs(self, generation_batch: Any) -> dict[str, Any]:
        """The step's next batch, with its rows in the order in which they were generated.

        TRL shuffles a step's rows before it cuts them into batches, so that nearly every batch
        would read every prompt. A loss that is a sum over the step's rows stays the same.
        """
        super()._prepare_inputs(generation_batch)
        return self._batches[self._step % len(self._batches)]


class Policy(PreTrainedModel):
    supports_gradient_checkpointing = True

    def __init__(self, reasoner: ReasonerModel, questions: Questions) -> None:
        processor, text = reasoner.backbone.processor, reasoner.backbone.text_config
        special_ids = {
            "bos_token_id": processor.tokenizer.bos_token_id,
            "eos_token_id": processor.stop_token_ids,
        }
        # TRL computes the logits itself, and reads these from the config.
        scaling: dict[str, Any] = {
            k: getattr(text, k, None) for k in ("logit_scale", "final_logit_softcapping")
        }
        super().__init__(PreTrainedConfig(**special_ids, **scaling))
        self.reasoner, self.questions, self.tokenizer = reasoner, questions, processor.tokenizer
        self.generation_config = GenerationConfig(**special_ids)
        # If set, every process generates every answer, as a partitioned model requires.
        self.in_lockstep = False

        self.register_forward_pre_hook(_labels_as_output_rows, with_kwargs=True)

    def placeholder_prompt(self, number: int) -> str:
        return f"{number}{self.tokenizer.eos_token}"

    def generate(
        self, input_ids: Tensor, attention_mask: Tensor, generation_config: GenerationConfig
    ) -> Tensor:
        numbers = [number for number, _ in self._parse_rows(input_ids, attention_mask)]
        first_row = process_number() * len(numbers)
        if self.in_lockstep:
            all_numbers = [number for share in all_gather(numbers) for number in share]
            completions = self._sample(all_numbers, 0, len(all_numbers), generation_config)
            completions = completions[first_row : first_row + len(numbers)]
        else:
            rows = len(numbers) * process_count()
            completions = self._sample(numbers, first_row, rows, generation_config)
        completion_ids = nn.utils.rnn.pad_sequence(
            list(map(input_ids.new_tensor, completions)), True, self.tokenizer.pad_token_id
        )
        return torch.cat([input_ids, completion_ids], dim=1)

    def forward(self, input_ids: Tensor, attention_mask: Tensor, **_: Any) -> BaseModelOutput:
        """Hidden states aligned with `input_ids`: zero, but where they predict a completion."""
        # The places of each sample, by question and completion, so that repeats are read once.
        groups: dict[int, dict[tuple[int, ...], list[Tensor]]] = defaultdict(dict)
        width = input_ids.shape[1]
        for row, (number, places) in enumerate(self._parse_rows(input_ids, attention_mask)):
            completion = tuple(input_ids[row, places].tolist())
            groups[number].setdefault(completion, []).append(row * width + places - 1)
        prompts = [
            prompt.with_completions(list(map(list, groups[number])))
            for number, prompt in self.questions.prompts(self.reasoner, groups).items()
        ]
        states = self.reasoner.backbone.hidden_states(prompts).completion

        samples = [same for group in groups.values() for same in group.values()]
        by_completion = zip(states.split([len(same[0]) for same in samples]), samples, strict=True)
        states = torch.cat([rows.repeat(len(same), 1) for rows, same in by_completion])
        places = torch.cat([at for same in samples for at in same])
        hidden = states.new_zeros(input_ids.numel(), states.shape[1]).index_copy(0, places, states)
        return BaseModelOutput(hidden.unflatten(0, input_ids.shape))

    def get_output_embeddings(self) -> nn.Module:
        return self.reasoner.backbone.lm_head

    def load_state_dict(self, state_dict: Mapping[str, Any], *args: Any, **kwargs: Any) -> Any:
        """Takes names with the `reasoner.` prefix (DeepSpeed's) or without (a judge's)."""
        weights = {name.removeprefix("reasoner."): weight for name, weight in state_dict.items()}
        return self.reasoner.load_state_dict(weights, *args, **kwargs)

    def _sample(
        self, numbers: list[int], first_row: int, rows_per_step: int, config: GenerationConfig
    ) -> list[list[int]]:
        """A completion for each question. Rows are counted over all processes."""
        questions = self.questions
        questions.prefetch_with_next_step(numbers, rows_per_step)
        random_numbers = [
            questions.random_numbers(number, row % questions.num_generations, config.max_new_tokens)
            for row, number in enumerate(numbers, start=first_row)
        ]
        backbone = self.reasoner.backbone
        sampling = Sampling(
            config.max_new_tokens,
            torch.from_numpy(np.stack(random_numbers)).to(backbone.device),
            config.temperature,
            config.top_k,
            config.top_p,
            config.min_p,
        )
        prompts = questions.prompts(self.reasoner, numbers)
        return backbone.generate([prompts[number] for number in numbers], sampling)

    def _parse_rows(self, input_ids: Tensor, attention_mask: Tensor) -> list[tuple[int, Tensor]]:
        """Each row's question, and the places of its completion."""
        rows = []
        for tokens, mask in zip(input_ids, attention_mask, strict=True):
            places = mask.nonzero()[:, 0]
            end = tokens[places].tolist().index(self.tokenizer.eos_token_id)
            number = self.tokenizer.decode(tokens[places[:end]], skip_special_tokens=True)
            rows.append((int(number), places[end + 1 :]))
        return rows


def _labels_as_output_rows(policy: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """TRL looks each label up in the output layer, which may be cut to some of the tokens."""
    if (labels := kwargs.get("labels")) is not None:
        rows = policy.reasoner.backbone.output_rows(labels)
        kwargs = kwargs | {"labels": rows.where(labels >= 0, labels)}
    return args, kwargs
