"""A question as a chat message, and a server's reply as far as it is kept."""

import base64
import io
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import groupby
from math import ceil, sqrt
from typing import Any

import numpy as np
from einops import rearrange
from PIL import Image
from pydantic import BaseModel

from densejudge.data_prep.episodes.streams import Pixels, digest
from densejudge.models.backbone.prompt import Piece

_JPEG_QUALITY = 90
_IN_ONE_PICTURE = "\nThey are all in this one picture, in reading order."


class Reply(BaseModel):
    text: str = ""
    fault: str | None = None  # why the text is no answer, such as a refusal
    # At the answer's first word, the log-probability of each of the likeliest tokens.
    first_word: list[tuple[str, float]] = []


@dataclass(frozen=True, eq=False)
class Question:
    pieces: Sequence[Piece]  # text and images, in order
    top_tokens: int = 0  # how many of the likeliest tokens to ask for
    schema: type[BaseModel] | None = None  # of the JSON that the server is to hold its model to

    @cached_property
    def images(self) -> list[Pixels]:
        return [piece for piece in self.pieces if isinstance(piece, np.ndarray)]

    @cached_property
    def digest(self) -> str:
        layout = [piece if isinstance(piece, str) else piece.shape for piece in self.pieces]
        pixels = (image.tobytes() for image in self.images)
        return digest(json.dumps([layout, self.options()]).encode(), *pixels)

    def options(self) -> dict[str, Any]:
        if self.schema is not None:
            schema = {"name": "answer", "strict": True, "schema": _json_schema(self.schema)}
            return {"response_format": {"type": "json_schema", "json_schema": schema}}
        return {"logprobs": True, "top_logprobs": self.top_tokens} if self.top_tokens else {}

    def content(self) -> list[dict[str, Any]]:
        parts: list[dict[str, Any]] = []
        for is_text, run in groupby(self.pieces, lambda piece: isinstance(piece, str)):
            if is_text:
                parts.append({"type": "text", "text": "".join(map(str, run))})
            else:
                urls = (_data_url(np.asarray(image)) for image in run)
                parts += [{"type": "image_url", "image_url": {"url": url}} for url in urls]
        return parts

    def in_one_picture(self) -> "Question":
        """The question for a server that takes fewer images than it has."""
        columns = ceil(sqrt(len(self.images)))
        blanks = [np.zeros_like(self.images[0])] * (-len(self.images) % columns)
        sheet = rearrange(
            [*self.images, *blanks], "(row column) h w c -> (row h) (column w) c", column=columns
        )
        first = next(at for at, piece in enumerate(self.pieces) if not isinstance(piece, str))
        later_text = [piece for piece in self.pieces[first:] if isinstance(piece, str)]
        return replace(self, pieces=[*self.pieces[:first], _IN_ONE_PICTURE, sheet, *later_text])


@cache
def _json_schema(answer: type[BaseModel]) -> dict[str, Any]:
    return answer.model_json_schema()


def _data_url(image: Pixels) -> str:
    file = io.BytesIO()
    Image.fromarray(image).save(file, "jpeg", quality=_JPEG_QUALITY)
    return f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"


class _Token(BaseModel):
    token: str
    logprob: float | None = None  # llama.cpp writes minus infinity as null
    top_logprobs: list["_Token"] | None = None


class _Logprobs(BaseModel):
    content: list[_Token] | None = None


class _Message(BaseModel):
    content: str | None = None
    refusal: str | None = None


class _Choice(BaseModel):
    message: _Message = _Message()
    finish_reason: str | None = None
    logprobs: _Logprobs | None = None


class _Usage(BaseModel):
    total_tokens: int | None = None


class ChatCompletion(BaseModel):
    """The parts of a response that are read. The `openai` package does not check any."""

    choices: list[_Choice]
    usage: _Usage | None = None

    def reply(self) -> Reply:
        choice = self.choices[0] if self.choices else _Choice(finish_reason="content_filter")
        if choice.message.refusal or choice.finish_reason == "content_filter":
            return Reply(fault="the model refused")
        if choice.finish_reason == "length":
            return Reply(fault="it is cut off at max_tokens")
        if choice.finish_reason in ("abort", "error"):
            raise ValueError("the server gave up on its answer")
        tokens = (choice.logprobs and choice.logprobs.content) or []
        word = next((token for token in tokens if any(map(str.isalnum, token.token))), None)
        likeliest = (word and word.top_logprobs) or []
        return Reply(
            # A server that does not take a model's thinking apart leaves it before the answer.
            text=(choice.message.content or "").rpartition("</think>")[2].strip(),
            first_word=[(top.token, top.logprob) for top in likeliest if top.logprob is not None],
        )
