"""A user's own rewards, each a function in a Python file that the recipe names."""

import inspect
import runpy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import isinf, isnan, nan
from numbers import Real
from pathlib import Path

import numpy as np

from densejudge.errors import UserError
from densejudge.models.reasoner.answer import Answer, Broken
from densejudge.train.reasoning.questions import Question
from densejudge.train.reasoning.recipe import RewardSettings

_BUILT_IN = {key.removesuffix("_weight") for key in RewardSettings.model_fields} | {"total"}


@dataclass(frozen=True)
class Labels:
    """What is known of the attempt that an answer is about. None is unlabelled."""

    episode: str
    instruction: str
    success: bool | None
    score: float | None
    source: str | None
    cause: str | None
    reasoning: str | None

    @classmethod
    def of(cls, question: Question) -> "Labels":
        success, score, teleop, _ = question.targets
        return cls(
            question.episode,
            question.wording,
            None if isnan(success) else bool(success),
            None if isnan(score) else float(score),
            None if isnan(teleop) else "teleop" if teleop else "policy",
            question.cause,
            question.reasoning,
        )


@dataclass(frozen=True)
class ExtraReward:
    given: str  # FILE.py:FUNCTION
    name: str
    function: Callable[[Answer, Labels], object]

    def __call__(self, answer: Answer | Broken, question: Question) -> float:
        """NaN where it gives nothing. A broken answer already ranks below every valid one."""
        if isinstance(answer, Broken):
            return nan
        try:
            value = self.function(answer, Labels.of(question))
        except Exception as error:
            raise UserError(
                f"{self.given}: it raised {error!r} on episode {question.episode}, for {answer}. "
                "Correct it, and go on with --resume_from_checkpoint latest."
            ) from error
        if value is None:
            return nan
        if not isinstance(value, Real | np.bool_) or isinf(value):
            raise UserError(
                f"{self.given}: it returned {value!r} on episode {question.episode}. Return a "
                "finite number, or None where the reward does not apply."
            )
        return float(value)


def load_extra_rewards(given: Sequence[str]) -> list[ExtraReward]:
    rewards = list(map(_load, given))
    taken = set(_BUILT_IN)
    for reward in rewards:
        if reward.name in taken:
            raise UserError(
                f"{reward.given}: another reward is already called {reward.name}. Rename this one."
            )
        taken.add(reward.name)
    return rewards


def _load(given: str) -> ExtraReward:
    file, _, name = given.rpartition(":")
    path = Path(file).expanduser()
    if path.suffix != ".py" or not name.isidentifier():
        raise UserError(f"extra_rewards has {given!r}. Write it as FILE.py:FUNCTION.")
    if not path.is_file():
        raise UserError(f"{path}: there is no such file. Check the path in extra_rewards.")
    try:
        defined = runpy.run_path(str(path))
    except Exception as error:
        raise UserError(f"{path}: running it raised {error!r}. Correct the file.") from error
    if not callable(function := defined.get(name)):
        names = [key for key, value in defined.items() if inspect.isfunction(value)]
        raise UserError(
            f"{path}: it has no function {name}. Its functions: {', '.join(names) or 'none'}."
        )
    try:
        inspect.signature(function).bind("answer", "labels")
    except TypeError:
        raise UserError(f"{given}: write it as `def {name}(answer, labels)`.") from None
    return ExtraReward(given, name, function)
