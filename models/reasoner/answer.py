"""The one definition of an answer, for the prompt, the warm-up, the rewards and the parser.

<think>The motion was smooth. The task was completed.</think>
success: yes.
score: 9.
source: teleop.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from densejudge.data_prep.tables.scores import HIGHEST_SCORE, LOWEST_SCORE
from densejudge.models.grader.verdict import CHOICES, FIELDS, field_name, field_value

OPEN, CLOSE = "<think>", "</think>"

_TAG = re.compile(f"{OPEN}|{CLOSE}", re.IGNORECASE)
_NUMBER = r"[0-9]{1,2}(?:\.[0-9]+)?"
_VALUES = {field: _NUMBER if field == "score" else "|".join(CHOICES[field]) for field in FIELDS}
_ANY_FIELD = re.compile(
    "|".join(rf"\b{field}\s*:\s*(?:{values})\b" for field, values in _VALUES.items()), re.IGNORECASE
)


@dataclass(frozen=True)
class Answer:
    """A field that the format leaves out is None."""

    reasoning: str
    success: bool | None = None
    score: float | None = None
    source: str | None = None


@dataclass(frozen=True)
class Broken:
    """A reply that is not an answer."""

    cause: str
    text: str


@dataclass(frozen=True)
class AnswerFormat:
    fields: Sequence[str] = FIELDS  # a judge gives only those that it was taught

    @property
    def request(self) -> str:
        """The part of the prompt that asks for this format."""
        hints = {field: " or ".join(CHOICES[field]) for field in FIELDS}
        hints["score"] = f"{LOWEST_SCORE:g} to {HIGHEST_SCORE:g}"
        return "\nAnswer as:\n" + "".join(self.parts("your reasoning", hints))

    def parts(self, reasoning: str, values: Mapping[str, str]) -> list[str]:
        """An answer in pieces: the reasoning, then a name and a value for each field."""
        # People's reasoning may hold the tags, or a verdict, which would then be given twice.
        plain = _ANY_FIELD.sub(lambda field: field[0].replace(":", " "), _TAG.sub(" ", reasoning))
        verdict = [(field_name(field), field_value(values[field])) for field in self.fields]
        return [
            OPEN + " ".join(plain.split()) + CLOSE,
            *(part for pair in verdict for part in pair),
        ]

    def parse(self, text: str) -> Answer | Broken:
        """Letter case, spacing and full stops are free. Nothing else is, and nothing is assumed."""
        tags = [tag.lower() for tag in _TAG.findall(text)]
        if len(tags) > 2 or len(_ANY_FIELD.findall(text)) > len(self.fields):
            return Broken("it answers more than once", text)
        if tags != [OPEN, CLOSE]:
            return Broken(f"its reasoning is not between {OPEN} and {CLOSE}", text)
        before, reasoning, verdict = (part.strip() for part in _TAG.split(text))
        if before or not reasoning:
            return Broken("it does not start with its reasoning", text)
        lines = (rf"{field}\s*:\s*(?P<{field}>{_VALUES[field]})\b\.?" for field in self.fields)
        if not (match := re.fullmatch(r"\s*".join(lines), verdict, re.IGNORECASE | re.ASCII)):
            return Broken(f"it does not end with {', '.join(self.fields)}", text)
        values = {field: value.lower() for field, value in match.groupdict().items()}
        score = float(values["score"]) if "score" in values else None
        if score is not None and not LOWEST_SCORE <= score <= HIGHEST_SCORE:
            return Broken(f"its score is {score:g}", text)
        success = values["success"] == CHOICES["success"][1] if "success" in values else None
        return Answer(reasoning, success, score, values.get("source"))
