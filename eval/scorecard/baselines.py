"""What can be guessed about an episode without a judge: the bar that a grader has to clear."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from cachetools import LRUCache, cached
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from densejudge.data_prep.episodes.episode import Episode, FloatArray
from densejudge.data_prep.episodes.kinematics import JointSettings, arm_angles, kinematic_features
from densejudge.data_prep.episodes.splits import group_numbers
from densejudge.data_prep.episodes.targets import without_assumptions
from densejudge.eval.figures.thresholds import best_threshold
from densejudge.eval.scorecard.start_distance import start_distance
from densejudge.models.frames import resize

TARGETS: dict[str, Callable[[Episode], float | None]] = {
    "score": lambda episode: episode.labels.score,
    "success": lambda episode: episode.labels.success,
    "source": lambda episode: episode.labels.source and episode.labels.source == "teleop",
}
TREES = 100
_FOLDS = 5
# For success and source, these are read as the `progress` section reads them: by their best cut on
# the scored episodes. A model that is fitted on other episodes would understate them.
_SINGLE_NUMBERS = ("length_only", "start_distance")
_THUMBNAIL = 12  # pixels a side: enough for lighting and layout


@dataclass(frozen=True)
class Baselines:
    how: str
    # target -> baseline -> [models, episodes]; a figure takes whichever model suits it best
    predictions: dict[str, dict[str, FloatArray]]


def labels_of(episodes: Sequence[Episode], target: str) -> FloatArray:
    """NaN where unknown. For `source`, 1 is teleop."""
    return np.array([TARGETS[target](episode) for episode in episodes], float)


# Every checkpoint of a run is scored on the same episodes: the validation's, and --eval_actions.
@cached(LRUCache(2), key=lambda scored, trained_on, joints: (*scored, repr(joints), *trained_on))
def fit_baselines(
    scored: Sequence[Episode], trained_on: Sequence[Episode], joints: JointSettings
) -> Baselines:
    """Fitted on the judge's own training episodes, or without their labels by cross-validation."""
    episodes, groups = [*map(without_assumptions, scored), *trained_on], group_numbers(scored)
    inputs = _inputs(episodes, joints)
    how: dict[str, list[str]] = {}
    predictions: dict[str, dict[str, FloatArray]] = {target: {} for target in TARGETS}
    for target in TARGETS:
        labels = labels_of(episodes, target)
        known = np.isfinite(labels)
        if not known[: len(scored)].any():
            continue
        fitted_on = np.flatnonzero(known & (np.arange(len(episodes)) >= len(scored)))
        if len(set(labels[fitted_on])) > 1:
            folds = [(fitted_on, np.arange(len(scored)))]
            method = f"fitted on {len(fitted_on)} of the judge's training episodes"
        else:
            fitted_on, count = np.flatnonzero(known[: len(scored)]), min(_FOLDS, len(set(groups)))
            splits = GroupKFold(count).split(groups, groups=groups) if count > 1 else ()
            folds = [(train[known[train]], test) for train, test in splits]
            method = "cross-validated on the scored episodes"
        # One constant for all folds: each fold's own mean would correlate with its labels.
        predictions[target]["majority"] = np.full((1, len(scored)), labels[fitted_on].mean())
        if folds and all(len(train) > 1 for train, _ in folds):
            how.setdefault(method, []).append(target)
            for name, features in inputs.items():
                if target == "score" or name not in _SINGLE_NUMBERS:
                    predicted = _predict(features, labels, folds)
                    predictions[target][name] = predicted[:, : len(scored)]
        if target != "score":
            for name in _SINGLE_NUMBERS:
                predictions[target][name] = _best_cuts(
                    inputs[name][: len(scored), 0], labels[: len(scored)]
                )
    methods = "; ".join(f"{method} ({', '.join(targets)})" for method, targets in how.items())
    return Baselines(methods or "left out, with too little to fit them on", predictions)


def _inputs(episodes: Sequence[Episode], joints: JointSettings) -> dict[str, FloatArray]:
    inputs = {
        "length_only": np.log([[len(episode)] for episode in episodes]),
        "start_distance": np.array([start_distance(episode, [-1]) for episode in episodes]),
        "first_frame": np.array(
            [resize(e.frames([0])[0], _THUMBNAIL).ravel() for e in episodes], float
        ),
    }
    fps = float(np.median([episode.fps for episode in episodes]))
    motions = [arm_angles(episode, joints, fps) for episode in episodes]
    features = {at: kinematic_features(m) for at, m in enumerate(motions) if m is not None}
    if features:
        absent = np.full_like(next(iter(features.values())), np.nan)
        inputs["kinematics"] = np.array([features.get(at, absent) for at in range(len(episodes))])
    return inputs


def _best_cuts(feature: FloatArray, labels: FloatArray) -> FloatArray:
    """[4, episodes]: guesses that reach 0.5 at the feature's best cut.

    They are the feature read in each direction, and each of the two constant answers.
    """
    guesses = [np.zeros_like(feature), np.ones_like(feature)]
    for scores in (feature, -feature):
        cut = best_threshold(scores[labels == 1], scores[labels == 0], balanced=False)
        guesses.append(scores - cut + 0.5)
    return np.array(guesses)


def _predict(
    features: FloatArray, labels: FloatArray, folds: Sequence[tuple[np.ndarray, ...]]
) -> FloatArray:
    models = [
        RidgeCV(np.logspace(-2, 4, 13)),
        ExtraTreesRegressor(TREES, max_features=0.5, random_state=0),
    ]
    predicted = np.zeros((len(models), len(labels)))
    for at, model in enumerate(models):
        pipeline = make_pipeline(SimpleImputer(keep_empty_features=True), StandardScaler(), model)
        for train, test in folds:
            predicted[at, test] = pipeline.fit(features[train], labels[train]).predict(
                features[test]
            )
    return predicted
