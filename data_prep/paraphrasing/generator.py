"""Ask a chat model for rewordings and near misses of an instruction."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    AutoProcessor,
)

from densejudge.data_prep.language.loading import load_model, model_folder
from densejudge.data_prep.paraphrasing.types import EXAMPLE, TYPES
from densejudge.errors import UserError
from densejudge.pretrained import loading

_LIST_ITEM = re.compile(r"\s*(?:\d+[.)、](?!\d)|[-*•]\s)\s*(.+)")


class Request(NamedTuple):
    instruction: str
    type: str


class WordingGenerator:
    def __init__(
        self, name: str, device: torch.device, temperature: float, dtype: str = "auto"
    ) -> None:
        """The model reads text alone, or images too, as a judge's backbone does."""
        folder = model_folder(name)
        with loading(name):
            sees_images = hasattr(AutoConfig.from_pretrained(folder), "vision_config")
            processor = AutoProcessor.from_pretrained(folder) if sees_images else None
        auto_class = AutoModelForImageTextToText if sees_images else AutoModelForCausalLM
        self.model, self.tokenizer = load_model(name, auto_class, device, dtype)
        self._sees_images = sees_images
        if processor is not None:
            self.tokenizer.chat_template = processor.chat_template
        if not self.tokenizer.chat_template:
            raise UserError(f"{name}: it has no chat template. Give --model a chat model.")
        self.tokenizer.pad_token = self.tokenizer.pad_token or self.tokenizer.eos_token
        self.temperature = temperature

    def generate(self, requests: Sequence[Request]) -> list[list[str]]:
        """A few candidates for each request. A reply that holds no list gives none."""
        chats = list(map(_conversation, requests))
        prompts = self.tokenizer.apply_chat_template(
            list(map(_in_parts, chats)) if self._sees_images else chats,
            add_generation_prompt=True,
            enable_thinking=False,
            return_tensors="pt",
            return_dict=True,
            padding=True,
            tokenizer_kwargs={"padding_side": "left"},
        ).to(self.model.device)
        longest = max(len(self.tokenizer.tokenize(request.instruction)) for request in requests)
        most_items = max(len(TYPES[request.type].examples) for request in requests)
        replies = self.model.generate(
            **prompts,
            do_sample=True,
            temperature=self.temperature,
            top_p=0.95,
            max_new_tokens=most_items * (2 * longest + 12),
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
    rule, examples, same_task = TYPES[request.type]
    ways = f"this instruction for a robot in {len(examples)} ways, in its own language. {rule}"
    ask = f"Reword {ways} Add no detail and drop none.\n" if same_task else f"Change {ways}\n"
    answer = "\n".join(f"{number}. {text}" for number, text in enumerate(examples, start=1))
    return [
        {"role": "user", "content": ask + EXAMPLE},
        {"role": "assistant", "content": answer},
        {"role": "user", "content": ask + request.instruction},
    ]


def _in_parts(chat: Sequence[dict[str, str]]) -> list[dict[str, Any]]:
    """The chat template of an image-text model takes each message as a list of parts."""
    return [{**turn, "content": [{"type": "text", "text": turn["content"]}]} for turn in chat]
