"""The three parts of a verdict, as numbers and as the text that the paper's form writes."""

from dataclasses import dataclass

# Success comes first. After `score: unknown`, the model could tell that a case is a negative.
FIELDS = ("success", "score", "source")
CHOICES = {
    "score": [str(score) for score in range(1, 11)],
    "success": ["no", "yes"],
    "source": ["policy", "teleop"],
}
UNLABELLED = "unknown"  # holds a field's place in training, and is never a target


@dataclass(frozen=True)
class Verdict:
    """A model's answer before calibration. One with an error has NaN for its numbers."""

    score: float
    success_logit: float
    teleop_logit: float
    reasoning: str | None = None
    error: str | None = None
    cause: str | None = None


def field_name(field: str) -> str:
    return f"\n{field}:"


def field_value(choice: str) -> str:
    """With a full stop, so that 1 is not the start of 10."""
    return f" {choice}."
