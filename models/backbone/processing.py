"""Turn prompts into a stock model's inputs, with the model's own chat template and processor."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby
from math import isqrt
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from densejudge.data_prep.episodes.streams import Pixels
from densejudge.models.backbone.prompt import (
    SOFT_TOKEN,
    BranchIndices,
    Piece,
    Prompt,
    SoftTokens,
    is_image,
)

# The processor is given this token in place of each run of text, whose ids are put in afterwards.
# So a user's text can never be read as a special token, such as <image>.
_PLACEHOLDER = "<|densejudge_text|>"
_TILING_OPTIONS = ("do_image_splitting", "do_pan_and_scan", "crop_to_patches")


@dataclass(frozen=True)
class Batch:
    """One row for each branch of some prompts."""

    inputs: dict[str, Any]  # the stock model's keyword arguments
    soft_tokens: SoftTokens
    branches: list[BranchIndices]
    # [rows, length]: where a completion holds the image token, which sampling can produce. The
    # model would look for an image there, so `inputs` has padding in its place.
    is_stray_image_token: Tensor


@dataclass(frozen=True)
class _Message:
    chat: str
    images: list[Pixels]
    text_runs: list[list[int]]  # one for each placeholder; the last is the completion
    soft_tokens: list[Tensor]


class PromptProcessor:
    """A model's processor, set up for square images of one size."""

    def __init__(self, processor: Any, config: Any, image_size: int) -> None:
        self.processor, self.tokenizer = processor, processor.tokenizer
        self.image_token_id: int = config.image_token_id
        self.image_size = _set_image_size(processor, config, image_size)
        self.tokenizer.add_tokens([_PLACEHOLDER], special_tokens=True)
        self._placeholder_id = self.tokenizer.convert_tokens_to_ids(_PLACEHOLDER)

        # The ids that the chat template puts before a user's message, and after it.
        self.prefix_ids, self.suffix_ids = map(
            self.markup_ids, self._chat([False]).split(_PLACEHOLDER)
        )
        # The template's end-of-turn token stops an answer, if it is a special token.
        ends_turn = [id for id in self.suffix_ids[:1] if id in self.tokenizer.added_tokens_decoder]
        self.stop_token_ids: list[int] = [*ends_turn, self.tokenizer.eos_token_id]

        blank = np.zeros((self.image_size, self.image_size, 3), np.uint8)
        ids = self._process([self._message(Prompt("", [blank], [[]]), 0)])["input_ids"]
        self.tokens_per_image = int((ids == self.image_token_id).sum())
        self.image_grid = _nearest_to_square(self.tokens_per_image)

    @property
    def opens_thinking(self) -> bool:
        """Whether the template starts the answer with <think>, as a Thinking model's does."""
        return self.tokenizer.decode(self.suffix_ids).rstrip().endswith("<think>")

    def markup_ids(self, markup: str) -> list[int]:
        """The ids of our own text, in which special tokens count as such."""
        return list(_token_ids(self.tokenizer, markup, split_special_tokens=False))

    def text_ids(self, text: str) -> list[int]:
        """The ids of any text, in which the spelling of a special token stays text."""
        return list(_token_ids(self.tokenizer, text, split_special_tokens=True))

    def instruction_ids(self, instruction: str) -> list[int]:
        return self.text_ids(f" {instruction}")

    def piece_ids(self, piece: Piece) -> list[int]:
        """The ids of text or of soft tokens."""
        return self.text_ids(piece) if isinstance(piece, str) else [SOFT_TOKEN] * len(piece)

    def count_tokens(self, prompt: Prompt) -> tuple[int, list[int]]:
        """The length of the context, and of each branch, without the markers around images."""

        def count(pieces: Sequence[Piece]) -> int:
            return sum(
                self.tokens_per_image if is_image(p) else len(self.piece_ids(p)) for p in pieces
            )

        return len(self.prefix_ids) + count([prompt.instruction, *prompt.context]), [
            count(pieces) + len(self.suffix_ids) + len(prompt.completion(branch))
            for branch, pieces in enumerate(prompt.branches)
        ]

    def batch(
        self,
        prompts: Sequence[Prompt],
        device: torch.device,
        padding_side: Literal["left", "right"] = "right",
    ) -> Batch:
        rows = [(prompt, branch) for prompt in prompts for branch in range(len(prompt.branches))]
        messages = [self._message(*row) for row in rows]
        inputs = self._process(messages)
        per_token = [
            self._expand_placeholders(inputs, row, message) for row, message in enumerate(messages)
        ]
        for name in per_token[0]:
            values = [row[name] for row in per_token]
            inputs[name] = pad_sequence(values, batch_first=True, padding_side=padding_side)

        ids, is_text = inputs["input_ids"], inputs.pop("is_text")
        index, is_token = torch.arange(ids.numel()).view_as(ids), inputs["attention_mask"].bool()
        is_stray = torch.zeros_like(is_token)
        branches = []
        for row, (prompt, branch) in enumerate(rows):
            tokens, completion = index[row, is_token[row]], len(prompt.completion(branch))
            is_image_token = is_token[row] & (ids[row] == self.image_token_id)
            is_stray[row] = is_image_token & is_text[row]
            images = index[row, is_image_token & ~is_text[row]]
            has_image = any(map(is_image, prompt.branches[branch]))
            branches.append(
                BranchIndices(
                    index[row, is_text[row]][: len(self.instruction_ids(prompt.instruction))],
                    images[-self.tokens_per_image :] if has_image else None,
                    tokens[-1 - completion :],
                )
            )

        is_soft = ids == SOFT_TOKEN
        inputs["input_ids"] = ids.masked_fill(
            is_soft | is_stray | ~is_token, self.tokenizer.pad_token_id
        )
        soft_tokens = SoftTokens(
            is_soft.to(device), [tokens for message in messages for tokens in message.soft_tokens]
        )
        return Batch(dict(inputs.to(device)), soft_tokens, branches, is_stray.to(device))

    def _chat(self, parts_are_images: Sequence[bool]) -> str:
        content = [
            {"type": "image"} if image else {"type": "text", "text": _PLACEHOLDER}
            for image in parts_are_images
        ]
        chat = self.processor.apply_chat_template(
            [{"role": "user", "content": content}], add_generation_prompt=True
        )
        before, after = chat.split(_PLACEHOLDER, 1)
        return before.rstrip(" ") + _PLACEHOLDER + after  # the instruction brings its own space

    def _message(self, prompt: Prompt, branch: int) -> _Message:
        pieces = [f" {prompt.instruction}", *prompt.context, *prompt.branches[branch]]
        parts_are_images, text_runs = [], []
        for are_images, run in groupby(pieces, is_image):
            if are_images:
                parts_are_images += [True for _ in run]
            else:
                parts_are_images.append(False)
                text_runs.append([id for piece in run for id in self.piece_ids(piece)])
        return _Message(
            self._chat(parts_are_images) + _PLACEHOLDER,
            [piece for piece in pieces if isinstance(piece, np.ndarray)],
            [*text_runs, prompt.completion(branch)],
            [piece for piece in pieces if isinstance(piece, Tensor)],
        )

    def _process(self, messages: Sequence[_Message]) -> Any:
        images, bos = [message.images for message in messages], self.tokenizer.bos_token
        return self.processor(
            text=[message.chat for message in messages],
            images=images if any(images) else None,
            add_special_tokens=not (bos and messages[0].chat.startswith(bos)),
            padding=True,
            return_tensors="pt",
        )

    def _expand_placeholders(self, inputs: Any, row: int, message: _Message) -> dict[str, Tensor]:
        """One row's per-token inputs, unpadded, with each placeholder replaced by its text."""
        is_token = inputs["attention_mask"][row].bool()
        names = [n for n in inputs if n in ("input_ids", "attention_mask") or "token_type" in n]
        values = {name: inputs[name][row, is_token] for name in names}
        values["is_text"] = values["input_ids"] == self._placeholder_id
        repeats = torch.ones_like(values["input_ids"])
        repeats[values["is_text"]] = torch.tensor([len(run) for run in message.text_runs])
        values = {name: value.repeat_interleave(repeats) for name, value in values.items()}
        text = [id for run in message.text_runs for id in run]
        values["input_ids"][values["is_text"]] = torch.tensor(text)
        return values


@lru_cache(maxsize=4096)  # every prompt repeats the same few pieces of text
def _token_ids(tokenizer: Any, text: str, **options: bool) -> tuple[int, ...]:
    return tuple(tokenizer.encode(text, add_special_tokens=False, **options))


def _set_image_size(processor: Any, config: Any, wanted: int) -> int:
    """Make the processor keep images at the nearest size that the model takes, and return that.

    A model with one fixed size, such as Gemma 3, is left to resize them itself.
    """
    images, vision = processor.image_processor, config.vision_config
    for option in _TILING_OPTIONS:
        if getattr(images, option, None):
            setattr(images, option, False)
    # How many patches a side make one token, under the names that Qwen and SmolVLM give it.
    merged = getattr(vision, "spatial_merge_size", None) or getattr(config, "scale_factor", None)
    if merged is None:
        return wanted
    tokens_a_side = max(1, round(wanted / (vision.patch_size * merged)))
    size = tokens_a_side * vision.patch_size * merged
    if hasattr(images, "max_image_size"):
        edge = {"longest_edge": size}
        images.size, images.max_image_size = type(images.size)(**edge), edge
        processor.image_seq_len = tokens_a_side**2
    else:
        images.do_resize = False
    return size


def _nearest_to_square(count: int) -> tuple[int, int]:
    rows = max((n for n in range(1, isqrt(count) + 1) if count % n == 0), default=1)
    return rows, count // rows
