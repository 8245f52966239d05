"""Ask a chat model for other wordings of an instruction."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import torch
from transformers import AutoModelForCausalLM

from densejudge.data_prep.language.loading import load_model
from densejudge.errors import UserError


class WordingType(NamedTuple):
    rule: str
    examples: tuple[str, ...]  # of _EXAMPLE


_EXAMPLE = "Hang the green mug on the left hook."
TYPES = {
    "lexical": WordingType(
        "Replace one or two words with synonyms, and keep the structure of the sentence.",
        (
            "Hang the green cup on the left hook.",
            "Suspend the green mug from the left hook.",
            "Hang up the green mug on the left peg.",
            "Hook the green cup onto the left hook.",
            "Hang the green mug on the left-hand hook.",
        ),
    ),
    "syntactic": WordingType(
        "Change the structure of the sentence, and keep its words.",
        (
            "On the left hook, hang the green mug.",
            "The green mug is to be hung on the left hook.",
            "Can you hang the green mug on the left hook?",
            "It is the green mug that you must hang on the left hook.",
            "Your job is to hang the green mug on the left hook.",
        ),
    ),
    "goal": WordingType(
        "Describe how things must be at the end, and not the action.",
        (
            "The green mug should be hanging on the left hook.",
            "Make sure that the green mug is on the left hook.",
            "In the end, the green mug must be on the left hook.",
            "I need the green mug hanging from the left hook.",
            "The goal is for the green mug to be on the left hook.",
        ),
    ),
}
_PER_REPLY = 5
_LIST_ITEM = re.compile(r"\s*(?:\d+[.)、](?!\d)|[-*•]\s)\s*(.+)")


class Request(NamedTuple):
    instruction: str
    type: str


class WordingGenerator:
    def __init__(self, name: str, device: torch.device, temperature: float) -> None:
        self.model, self.tokenizer = load_model(name, AutoModelForCausalLM, device, dtype="auto")
        if not self.tokenizer.chat_template:
            raise UserError(f"{name}: it has no chat template. Give --model a chat model.")
        self.tokenizer.pad_token = self.tokenizer.pad_token or self.tokenizer.eos_token
        self.temperature = temperature

    def generate(self, requests: Sequence[Request]) -> list[list[str]]:
        """A few candidates for each request. A reply that holds no list gives none."""
        prompts = self.tokenizer.apply_chat_template(
            [_conversation(request) for request in requests],
            add_generation_prompt=True,
            enable_thinking=False,
            return_tensors="pt",
            return_dict=True,
            padding=True,
            tokenizer_kwargs={"padding_side": "left"},
        ).to(self.model.device)
        longest = max(len(self.tokenizer.tokenize(request.instruction)) for request in requests)
        replies = self.model.generate(
            **prompts,
            do_sample=True,
            temperature=self.temperature,
            top_p=0.95,
            max_new_tokens=_PER_REPLY * (2 * longest + 12),
            pad_token_id=self.tokenizer.pad_token_id,
        )[:, prompts["input_ids"].shape[1] :]
        return [
            parse_list_items(
                self.tokenizer.decode(reply, skip_special_tokens=True),
                finished=int(reply[-1]) in self.tokenizer.all_special_ids,
            )
            for reply in replies
        ]


def parse_list_items(reply: str, finished: bool) -> list[str]:
    """The items of the list in a reply. If it is not `finished`, its last line is left out."""
    lines = reply.split("\n")[: None if finished else -1]
    items = (found[1].strip(' \r*"“”') for line in lines if (found := _LIST_ITEM.match(line)))
    return [item for item in items if item]


def _conversation(request: Request) -> list[dict[str, str]]:
    rule, examples = TYPES[request.type]
    ask = (
        f"Reword this instruction for a robot in {_PER_REPLY} ways, in its own language. {rule} "
        "Add no detail and drop none.\n"
    )
    answer = "\n".join(f"{number}. {text}" for number, text in enumerate(examples, start=1))
    return [
        {"role": "user", "content": ask + _EXAMPLE},
        {"role": "assistant", "content": answer},
        {"role": "user", "content": ask + request.instruction},
    ]
