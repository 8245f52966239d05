"""The one place where a model's labels stand in for a person's, so that a judge can learn them.

It is in `train/`, which `eval/` may not import. So no scorecard or audit can count them as truth.
"""

from dataclasses import replace

from densejudge.data_prep.episodes.episode import Episode, Labels
from densejudge.data_prep.episodes.targets import DONE

_FIELDS = ("success", "score", "cause", "reasoning")


def with_model_labels(episode: Episode) -> Episode:
    """The episode with its blank labels filled in by the model's. Itself, if none is filled.

    A model that has the outcome wrong gives nothing, since its score and reasons follow from that.
    """
    labels, by_model = episode.labels, episode.labels.by_model
    if by_model is None:
        return episode
    if {_known_outcome(labels), by_model.success} == {True, False}:
        return episode
    filled = {
        name: value
        for name in _FIELDS
        if getattr(labels, name) is None and (value := getattr(by_model, name)) is not None
    }
    if "success" in filled:
        filled["success_reason"] = f"the model {by_model.judge}"
    if not filled:
        return episode
    return replace(episode, labels=replace(labels, **filled))


def _known_outcome(labels: Labels) -> bool | None:
    if labels.success is not None:
        return labels.success
    if labels.progress is not None:
        return bool(labels.progress[-1] >= DONE)
    return True if labels.done_frame is not None else None
