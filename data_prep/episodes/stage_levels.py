"""The progress at which each named stage of a task begins."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

import numpy as np

from densejudge.data_prep.episodes.episode import FloatArray, Stage

StageLevels = dict[str, float]  # by name, in order

_NEARLY = 0.04  # a stage counts as finished this near its end, since a judge's progress is noisy


def stage_levels(examples: Iterable[tuple[tuple[Stage, ...], FloatArray | None]]) -> StageLevels:
    """The median progress at which each stage begins, from one task's stages and progress labels.

    Without labels, or without the stages' frames, the stages share the progress equally.
    """
    levels: dict[str, list[float]] = defaultdict(list)
    for stages, progress in examples:
        for name in dict.fromkeys(stage.name for stage in stages):
            stage = next(stage for stage in stages if stage.name == name)
            known = levels[name]  # this also lists a stage whose level is unknown
            if progress is not None and stage.stop and np.isfinite(progress[stage.start]):
                known.append(float(progress[stage.start]))
    if not all(levels.values()):
        return {name: place / len(levels) for place, name in enumerate(levels)}
    medians = {name: round(float(np.median(known)), 3) for name, known in levels.items()}
    return dict(sorted(medians.items(), key=lambda item: item[1]))


def stage_at(levels: Mapping[str, float], progress: float) -> str:
    first, *later = levels
    return [first, *(name for name in later if levels[name] <= progress + _NEARLY)][-1]
