"""The answers as JSON, for a server that holds its model to a schema.

Even a small model then keeps the format. Each answer is turned back into the text that a model
would have written, so one parser reads both.
"""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from densejudge.data_prep.episodes.causes import KNOWN_CAUSES, NO_CAUSE
from densejudge.models.grader.verdict import CHOICES
from densejudge.models.prompted.endpoint.messages import Reply
from densejudge.models.reasoner.answer import AnswerFormat, Broken

T = TypeVar("T")

# Servers take a model's <think> block out of its answer, so the reasoning has another tag.
FORMAT = AnswerFormat(causes=KNOWN_CAUSES, tag="reasoning")


def _one_of(*values: int | str) -> Any:
    """Every server takes a list of values, and only some take a range."""
    return Field(json_schema_extra={"enum": list(values)})


class JsonAnswer(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    @classmethod
    def request(cls) -> str:
        return f"\nAnswer in JSON, with the keys {', '.join(cls.model_fields)}."

    @classmethod
    def read_by(cls, parse: Callable[[Reply], T | Broken], reply: Reply) -> T | Broken:
        try:
            text = cls.model_validate_json(reply.text).text()
        except ValidationError:
            return Broken("it is not the JSON that was asked for", reply.text)
        return parse(Reply(text=text))

    @abstractmethod
    def text(self) -> str: ...


class CompletionJson(JsonAnswer):
    complete: str = _one_of("Yes", "No")
    percentage_done: int = _one_of(*range(0, 101, 5))

    def text(self) -> str:
        return f"{self.complete}: {self.percentage_done}%"


class GradeJson(JsonAnswer):
    reasoning: str
    success: str = _one_of(*CHOICES["success"])
    cause: str = _one_of(*KNOWN_CAUSES, NO_CAUSE)
    score: int = _one_of(*map(int, CHOICES["score"]))
    source: str = _one_of(*CHOICES["source"])

    def text(self) -> str:
        values = {name: str(value) for name, value in self}
        return "".join(FORMAT.parts(self.reasoning, values))
