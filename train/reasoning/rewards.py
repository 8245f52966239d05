"""AutoEval-P's rewards. Each is a pure function, and NaN where there is no label to earn it by."""

from collections.abc import Mapping, Sequence
from math import exp, isnan, nan

import numpy as np

from densejudge.data_prep.episodes.episode import FloatArray
from densejudge.data_prep.tables.scores import HIGHEST_SCORE, LOWEST_SCORE
from densejudge.models.reasoner.answer import Answer, Broken
from densejudge.models.reasoner.consistency import agreement
from densejudge.train.grading.examples import Targets
from densejudge.train.reasoning.recipe import RewardSettings

MIN_SAMPLES = 3  # for the paraphrase reward: with two, its gradient is zero
_BROKEN_MARGIN = 0.1


def score_reward(answer: Answer | Broken, label: float, sigma: float) -> float:
    if isinstance(answer, Broken) or answer.score is None:
        return _zero_if_labelled(label)
    return exp(-((answer.score - label) ** 2) / (2 * sigma**2))


def success_reward(answer: Answer | Broken, label: float) -> float:
    if isinstance(answer, Broken) or answer.success is None or isnan(label):
        return _zero_if_labelled(label)
    return float(answer.success == label)


def source_reward(answer: Answer | Broken, teleop: float) -> float:
    if isinstance(answer, Broken) or answer.source is None or isnan(teleop):
        return _zero_if_labelled(teleop)
    return float((answer.source == "teleop") == teleop)


def cause_reward(answer: Answer | Broken, label: str | None) -> float:
    if label is None:
        return nan
    return float(isinstance(answer, Answer) and answer.cause == label)


def format_reward(answer: Answer | Broken) -> float:
    return float(isinstance(answer, Answer))


def consistency_reward(answer: Answer | Broken) -> float:
    """Reasoning that claims nothing earns half, so that silence is not the safest way."""
    if isinstance(answer, Broken):
        return 0.0
    return {True: 1.0, None: 0.5, False: 0.0}[agreement(answer)]


def paraphrase_reward(values: FloatArray) -> FloatArray:
    """For [wordings, samples] values of one episode, NaN where broken: each sample's reward.

    Its policy gradient is that of minus the variance, over wordings, of the expected value; once
    centred in a group of G, times (G − 2) / G. The variance itself would be the same for a whole
    group, and so teach nothing. Distance to the mean would also punish the spread of sampling.
    """
    gaps = values[:, None] - values[None, :]  # [wording, other wording, sample]
    known, gaps = np.isfinite(gaps), np.nan_to_num(gaps)
    # The mean gap of the other samples, which is independent of this one.
    others = known.sum(axis=2, keepdims=True) - known
    mean_gaps = (gaps.sum(axis=2, keepdims=True) - gaps) / np.maximum(others, 1)
    return -2 / len(values) ** 2 * (gaps * mean_gaps).sum(axis=1)


def episode_rewards(
    answers: Sequence[Sequence[Answer | Broken]],
    targets: Targets,
    sigma: float,
    cause: str | None = None,
) -> dict[str, FloatArray]:
    """Each reward by name, for the [wordings, samples] answers about one episode."""
    per_answer = {
        "score": lambda answer: score_reward(answer, targets.score, sigma),
        "success": lambda answer: success_reward(answer, targets.success),
        "source": lambda answer: source_reward(answer, targets.teleop),
        "cause": lambda answer: cause_reward(answer, cause),
        "format": format_reward,
        "consistency": consistency_reward,
    }
    rewards = {
        name: np.array([[reward(answer) for answer in group] for group in answers])
        for name, reward in per_answer.items()
    }
    scaled = np.array([list(map(_scaled, group)) for group in answers])
    scores, successes = scaled[..., 0], scaled[..., 1]
    return rewards | {"paraphrase": paraphrase_reward(scores) + paraphrase_reward(successes)}


def total_reward(
    rewards: Mapping[str, FloatArray], settings: RewardSettings, extra: Sequence[FloatArray] = ()
) -> FloatArray:
    """[wordings, samples]. With any weights, a broken answer is below its group's valid ones."""
    weighted = [getattr(settings, f"{name}_weight") * values for name, values in rewards.items()]
    total, valid = np.nansum([*weighted, *extra], axis=0), rewards["format"] == 1
    lowest_valid = total.min(axis=1, where=valid, initial=np.inf, keepdims=True)
    return np.where(valid, total, np.minimum(0, lowest_valid - _BROKEN_MARGIN))


def _scaled(answer: Answer | Broken) -> tuple[float, float]:
    """The score and success from 0 to 1, so that their variance does not swamp the rest."""
    if isinstance(answer, Broken):
        return nan, nan
    score = nan if answer.score is None else answer.score
    return (score - LOWEST_SCORE) / (HIGHEST_SCORE - LOWEST_SCORE), float(bool(answer.success))


def _zero_if_labelled(label: float) -> float:
    return nan if isnan(label) else 0.0
