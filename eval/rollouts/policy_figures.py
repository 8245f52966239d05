"""One policy's means, and their differences from another's."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from math import inf

from densejudge.eval.figures.opd import MILESTONES
from densejudge.eval.rollouts.correction import Outcome
from densejudge.eval.rollouts.embodied_clue import adaptation
from densejudge.eval.rollouts.means import Difference, Mean, Sample, difference, mean, proportion
from densejudge.eval.rollouts.rollout import Rollout
from densejudge.eval.rollouts.rollout_metrics import RolloutMetrics
from densejudge.eval.rollouts.settings import AuditSettings
from densejudge.eval.rollouts.success_rates import SuccessRate

VERDICTS = ("success", "judged_success", "labelled_success", "grader_success")
# Every figure, in the order of the tables' columns, with its range.
FIGURES = {
    **dict.fromkeys([*VERDICTS, "p_success", "MP", *MILESTONES, "PPL", "CRA", "STR"], (0, 1)),
    **dict.fromkeys(["DRR", "FNS", "SQS"], (0, 1)),
    "seconds_to_success": (0, inf),
    "points_to_success": (1, inf),
    **dict.fromkeys(["score", "labelled_score"], (1, 10)),
    "p_teleop": (0, 1),
    **dict.fromkeys(["steps", "seconds"], (0, inf)),
    "reward": (-inf, inf),
    "capability": (0, 100),
}
_LANGUAGES = ("en", "zh", "zh_routed")


@dataclass(frozen=True)
class PolicyFigures:
    episodes: Sequence[RolloutMetrics]
    rates: dict[str, SuccessRate]  # the figures for which a missing verdict could bias the mean
    means: dict[str, Mean]

    @classmethod
    def of(
        cls,
        episodes: Sequence[RolloutMetrics],
        outcomes: Mapping[Rollout, Outcome],
        settings: AuditSettings,
    ) -> "PolicyFigures":
        rates = {"success": SuccessRate.of([outcomes[episode.rollout] for episode in episodes])}
        for name in ("judged_success", "grader_success"):
            if any(name in episode.figures for episode in episodes):
                rates[name] = SuccessRate.of([_verdict_alone(e, name) for e in episodes])
        if settings.opd_version == "1.5" and any("MP" in episode.figures for episode in episodes):
            rates["M100"] = rates["success"]  # as that version defines it
        for language in _LANGUAGES:
            runs = [e.rollout for e in episodes if e.rollout.labels.language == language]
            rates[f"success_{language}"] = SuccessRate.of([outcomes[run] for run in runs])

        means = {}
        for name in dict.fromkeys([*FIGURES, *rates]):
            if rate := rates.get(name):
                means[name] = rate.mean()
            elif name not in rates and (sample := _sample(episodes, name)):
                means[name] = _mean(name, sample)
        if chinese := adaptation(episodes, settings.native_weight):
            means["adaptation"] = chinese
        return cls(episodes, {name: rate for name, rate in rates.items() if rate}, means)

    def minus(self, other: "PolicyFigures", figure: str) -> Difference:
        if figure in self.rates:
            return self.rates[figure].minus(other.rates[figure])
        gap = difference(_sample(self.episodes, figure), _sample(other.episodes, figure))
        lacks_outcomes = any("success" not in e.figures for e in (*self.episodes, *other.episodes))
        return (
            gap._replace(doubt="not judged") if figure == "capability" and lacks_outcomes else gap
        )

    def is_earned(self, figure: str, checked: Collection[str]) -> bool:
        """Whether a figure rests on labels, on a corrected rate, or on a judge that is good at it.

        `checked` has the figures on which the judge is known to be good.
        """
        if figure == "success":
            return self.rates[figure].basis != "judge" or "judged_success" in checked
        if figure == "capability":  # it is made of each episode's success, uncorrected
            scored = [episode for episode in self.episodes if figure in episode.figures]
            is_labelled = all("labelled_success" in episode.figures for episode in scored)
            return is_labelled or "judged_success" in checked
        return figure in checked


def _verdict_alone(episode: RolloutMetrics, name: str) -> Outcome:
    rollout = episode.rollout
    verdict = False if rollout.labels.assisted else episode.verdict(name)
    return Outcome(rollout.scene or rollout, verdict, label=None, is_random=False)


def _sample(episodes: Sequence[RolloutMetrics], name: str) -> Sample:
    """Each episode's scene and its value of one figure. One with no seed is a scene of its own."""
    sample = []
    for episode in (episode for episode in episodes if name in episode.figures):
        rollout = episode.rollout
        value = 0.0 if name in VERDICTS and rollout.labels.assisted else episode.figures[name]
        sample.append((rollout.scene or rollout, value))
    return sample


def _mean(name: str, sample: Sample) -> Mean:
    if name in VERDICTS or name in MILESTONES:
        return proportion(sample)
    is_scaled = name == "reward" and all(0 <= value <= 1 for _, value in sample)
    return mean(sample, *((0, 1) if is_scaled else FIGURES[name]))
