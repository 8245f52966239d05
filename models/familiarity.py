"""Whether an episode's scene and task are like those that a judge was trained on."""

import base64
from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np
import torch
from pydantic import BaseModel
from scipy.spatial.distance import cdist
from torch.nn import functional

from densejudge.data_prep.episodes.episode import FloatArray
from densejudge.data_prep.episodes.streams import Pixels
from densejudge.data_prep.language.normalisation import content_words
from densejudge.data_prep.tables.wordings import text_hash
from densejudge.models.backbone.backbone import Backbone

MAX_SCENES = 128  # of training, that a checkpoint keeps
_WIDTH = 96
_RADIUS_QUANTILE, _RADIUS_MARGIN = 0.95, 1.25


@torch.no_grad()
def scene_embeddings(backbone: Backbone, images: Sequence[Pixels]) -> FloatArray:
    """[images, width]: the mean of each image's tokens, shortened and scaled to length 1."""
    mean = backbone.image_features(images).float().mean(dim=(1, 2))
    return functional.normalize(functional.adaptive_avg_pool1d(mean, _WIDTH), dim=1).cpu().numpy()


class Familiarity(BaseModel):
    """The training scenes and words. It holds no image and no text of the training data."""

    scenes: str  # `scene_embeddings` of start images, as float16 in base 64
    radius: float  # a start image further than this from all of those is unfamiliar
    words: list[str]  # a hash of each content word of the instructions and their wordings

    @classmethod
    def fit(
        cls, train: FloatArray, also_familiar: Sequence[FloatArray], texts: Iterable[str]
    ) -> "Familiarity":
        """The radius covers each kept scene, were it left out, and each set of `also_familiar`."""
        among_train = cdist(train, train)
        np.fill_diagonal(among_train, np.inf)
        # Validation may be another site or robot, and then sets the radius however small it is.
        nearest = [
            own.min(axis=1) for own in (among_train, *(cdist(s, train) for s in also_familiar))
        ]
        parts = [part[np.isfinite(part)] for part in nearest]
        usual = max((np.quantile(p, _RADIUS_QUANTILE) for p in parts if len(p)), default=0)
        return cls(
            scenes=base64.b64encode(train.astype("<f2").tobytes()).decode(),
            radius=round(max(_RADIUS_MARGIN * float(usual), 0.01), 4),  # float16 rounds by less
            words=sorted({text_hash(word) for text in texts for word in content_words(text)}),
        )

    def notes(self, scene: FloatArray, instructions: Sequence[str]) -> list[str]:
        """The ways in which an episode is unfamiliar. `scene` is its start image's embedding."""
        notes, distance = [], float(cdist(scene[None], self._scenes).min())
        if distance > self.radius:
            notes.append(
                f"unfamiliar scene: its start image is {distance / self.radius:.2f} times as far "
                "from the training images as a familiar one can be"
            )
        if instructions and not any(map(self._knows_most_words, instructions)):
            notes.append("unfamiliar task: half or more of its words are in no training task")
        return notes

    def _knows_most_words(self, instruction: str) -> bool:
        words = content_words(instruction)
        return not words or 2 * sum(text_hash(word) in self._words for word in words) > len(words)

    @cached_property
    def _scenes(self) -> FloatArray:
        return np.frombuffer(base64.b64decode(self.scenes), "<f2").reshape(-1, _WIDTH)

    @cached_property
    def _words(self) -> frozenset[str]:
        return frozenset(self.words)
