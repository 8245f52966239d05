"""The one definition of an answer, for the prompt, the warm-up, the rewards and the parser.

<think>Progress peaked at 70% and ended at 30%. Fault: dropped, about 40% in.</think>
success: no.
cause: dropped.
score: 3.
source: teleop.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from densejudge.data_prep.episodes.causes import NO_CAUSE
from densejudge.data_prep.tables.scores import HIGHEST_SCORE, LOWEST_SCORE
from densejudge.models.grader.verdict import CHOICES, FIELDS, field_name, field_value

_TAG = re.compile("</?(?:think|reasoning)>", re.IGNORECASE)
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
    cause: str | None = None


@dataclass(frozen=True)
class Broken:
    """A reply that is not an answer."""

    cause: str
    text: str


@dataclass(frozen=True)
class AnswerFormat:
    taught: Sequence[str] = FIELDS  # a judge gives only those fields that it had labels for
    causes: Sequence[str] = ()
    tag: str = "think"
    is_opened: bool = False  # the backbone's template has written the opening tag already

    @property
    def fields(self) -> list[str]:
        fields = list(self.taught)
        if self.causes:
            fields.insert(1, "cause")  # after success
        return fields

    @property
    def cause_choices(self) -> list[str]:
        return [*self.causes, NO_CAUSE] if self.causes else []

    @property
    def request(self) -> str:
        """The part of the prompt that asks for this format."""
        hints = {field: " or ".join(CHOICES[field]) for field in FIELDS}
        hints |= {"score": f"{LOWEST_SCORE:g} to {HIGHEST_SCORE:g}", "cause": "the fault"}
        return (
            "\nAnswer as:\n"
            + self._written_by_template
            + "".join(self.parts("your reasoning", hints))
        )

    def parts(self, reasoning: str, values: Mapping[str, str]) -> list[str]:
        """An answer in pieces: the reasoning, then a name and a value for each field."""
        verdict = [(field_name(field), field_value(values[field])) for field in self.fields]
        return [self.opening(reasoning), *(part for pair in verdict for part in pair)]

    def opening(self, reasoning: str) -> str:
        """The reasoning with its tags."""
        # People's reasoning may hold the tags, or a verdict, which would then be given twice.
        plain = _ANY_FIELD.sub(lambda field: field[0].replace(":", " "), _TAG.sub(" ", reasoning))
        whole = f"<{self.tag}>{' '.join(plain.split())}</{self.tag}>"
        return whole.removeprefix(self._written_by_template)

    def parse(self, text: str) -> Answer | Broken:
        """Letter case, spacing and full stops are free. Nothing else is, and nothing is assumed."""
        text = self._written_by_template + text
        tags = [tag.lower() for tag in _TAG.findall(text)]
        if len(tags) > 2 or len(_ANY_FIELD.findall(text)) > len(self.taught):
            return Broken("it answers more than once", text)
        if tags != [f"<{self.tag}>", f"</{self.tag}>"]:
            return Broken(f"its reasoning is not between <{self.tag}> and </{self.tag}>", text)
        before, reasoning, verdict = (part.strip() for part in _TAG.split(text))
        if before or not reasoning:
            return Broken("it does not start with its reasoning", text)
        allowed = _VALUES | {"cause": "|".join(map(re.escape, self.cause_choices))}
        lines = (rf"{field}\s*:\s*(?P<{field}>{allowed[field]})(?!\w)\.?" for field in self.fields)
        if not (match := re.fullmatch(r"\s*".join(lines), verdict, re.IGNORECASE | re.ASCII)):
            return Broken(f"it does not end with {', '.join(self.fields)}", text)
        values = {field: value.lower() for field, value in match.groupdict().items()}
        score = float(values["score"]) if "score" in values else None
        if score is not None and not LOWEST_SCORE <= score <= HIGHEST_SCORE:
            return Broken(f"its score is {score:g}", text)
        success = values["success"] == CHOICES["success"][1] if "success" in values else None
        return Answer(reasoning, success, score, values.get("source"), values.get("cause"))

    @property
    def _written_by_template(self) -> str:
        return f"<{self.tag}>" if self.is_opened else ""
