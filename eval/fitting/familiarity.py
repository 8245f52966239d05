"""Record in a judge's card which scenes and tasks it was trained on."""

from collections.abc import Iterable, Sequence
from functools import partial
from itertools import cycle, islice
from typing import Any

import numpy as np

from densejudge.data_prep.episodes.episode import Episode, FloatArray
from densejudge.data_prep.episodes.views import has_recurring_scenes
from densejudge.eval.scorecard.section import judge_in_batches
from densejudge.models.augmentation import Augmentation, AugmentedLoader
from densejudge.models.batched import BatchedJudge
from densejudge.models.familiarity import MAX_SCENES, Familiarity
from densejudge.models.frames import FrameLoader

_AUGMENTED_STARTS = 12


def measure_familiarity(
    judge: BatchedJudge[Any, Any],
    trained_on: Sequence[Episode],
    validation: Sequence[Episode],
    texts: Iterable[str],
) -> Familiarity | None:
    """`texts` are the instructions and wordings of training. None if no image can be read."""

    def embed(episodes: Sequence[Episode], loader: FrameLoader | None = None) -> list[FloatArray]:
        scenes = partial(judge.scenes, loader=loader)
        found, _ = judge_in_batches(episodes, scenes, "Recording scenes")
        return [embedding for _, embedding in found]

    if not (train := embed(kept := _varied(trained_on))):
        return None
    # In a fixed scene all starts are alike, and a little other light must not make one unfamiliar.
    random, loader = np.random.default_rng(0), FrameLoader(judge.model.pretrained.image_size)
    augmented = [
        embedding
        for episode in islice(cycle(kept), _AUGMENTED_STARTS)
        for embedding in embed([episode], AugmentedLoader(loader, Augmentation.draw(random)))
    ]
    also_familiar = [np.reshape(s, (-1, len(train[0]))) for s in (embed(validation), augmented)]
    return Familiarity.fit(
        np.array(train),
        also_familiar,
        texts,
        has_own_scenes=has_recurring_scenes(trained_on),
    )


def _varied(episodes: Sequence[Episode]) -> list[Episode]:
    """A fixed choice of episodes, in which no dataset or task is left out while there is room."""
    groups: dict[object, list[Episode]] = {}
    for episode in episodes:
        groups.setdefault((episode.origin.path, episode.task), []).append(episode)
    places = {
        episode: (place, episode.fingerprint)
        for group in groups.values()
        for place, episode in enumerate(sorted(group, key=lambda e: e.fingerprint))
    }
    return sorted(places, key=places.__getitem__)[:MAX_SCENES]
