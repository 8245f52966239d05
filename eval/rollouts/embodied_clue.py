"""EmbodiedCLUE's two scores, from 0 to 100. Their scaling and the Chinese weights are ours."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from densejudge.errors import UserError
from densejudge.eval.figures.bootstrap import Items, estimate, pooled_mean
from densejudge.eval.rollouts.means import Mean
from densejudge.eval.rollouts.rollout_metrics import RolloutMetrics

STEP_CAP = 60
_CAPABILITY_INPUTS = {"success", "steps", "reward"}


def with_capability(
    episodes: Sequence[RolloutMetrics], step_cap: int | None
) -> tuple[list[RolloutMetrics], list[str]]:
    """The episodes with a `capability` figure added, and notes for the report.

    Capability is linear in success, steps and reward, so a policy's is the mean of its episodes'.
    """
    english = [e for e in episodes if e.rollout.labels.language in ("en", None)] or episodes
    complete = [episode for episode in english if episode.figures.keys() >= _CAPABILITY_INPUTS]
    if not complete:
        return list(episodes), []
    if out_of_range := next((e for e in complete if not 0 <= e.figures["reward"] <= 1), None):
        return list(episodes), [
            f"There is no capability score: episode {out_of_range.rollout.id} has reward "
            f"{out_of_range.figures['reward']:g}. Scale the rewards to run from 0 to 1."
        ]
    longest = max(complete, key=lambda episode: episode.figures["steps"])
    cap = step_cap or max(STEP_CAP, longest.figures["steps"])
    if longest.figures["steps"] > cap:
        raise UserError(
            f"--step_cap is {cap}, but episode {longest.rollout.id} took "
            f"{longest.figures['steps']:g} steps. Give the limit that the policies ran under."
        )

    def scored(episode: RolloutMetrics) -> RolloutMetrics:
        success, steps, reward = (episode.figures[name] for name in ("success", "steps", "reward"))
        capability = 100 * (0.7 * success + 0.2 * (1 - steps / cap) + 0.1 * reward)
        return replace(episode, figures=episode.figures | {"capability": capability})

    changed = {episode: scored(episode) for episode in complete}
    note = f"The tables' capability score takes the limit on steps to be {cap:g} (--step_cap)."
    if len(complete) < len(english):
        note += f" It leaves out {len(english) - len(complete)} episode(s) that lack a label."
    return [changed.get(episode, episode) for episode in episodes], [note]


def adaptation(episodes: Sequence[RolloutMetrics], native_weight: float) -> Mean | None:
    """The weighted success rate in plain and routed Chinese, or None if either has no outcome."""
    weights = {"zh": native_weight, "zh_routed": 1 - native_weight}
    runs = [e for e in episodes if e.rollout.labels.language in weights and "success" in e.figures]
    if {episode.rollout.labels.language for episode in runs} != weights.keys():
        return None
    success = np.array([episode.figures["success"] for episode in runs])
    in_language = {
        language: np.array([e.rollout.labels.language == language for e in runs])
        for language in weights
    }
    rates = {
        language: pooled_mean(
            (success * in_language[language]).tolist(),
            in_language[language].tolist(),
            f"no {language} episode",
        )
        for language in weights
    }

    def score(items: Items) -> float:
        return 100 * sum(weight * rates[language](items) for language, weight in weights.items())

    figure = estimate(score, [episode.rollout.scene or episode for episode in runs])
    low, high = figure["interval"] or (None, None)
    return Mean(score(np.arange(len(runs))), low, high, len(runs))
