"""Savings for tests of training. What they replace has tests of its own, which run without them."""

from collections import defaultdict
from contextlib import contextmanager
from functools import cache

import pytest

from densejudge.data_prep.episodes import thumbnails
from densejudge.data_prep.episodes.video import Video
from densejudge.eval.figures import bootstrap
from densejudge.eval.scorecard import baselines
from densejudge.models.backbone.feature_cache import FeatureCache

_features_by_tower = defaultdict(dict)
_frames = {}
_decode = Video.read_in_order


class SharedFeatures:
    """In place of the cache on disk: a tiny tower's features, for every run of this process."""

    def __init__(self, tower_digest):
        self._features = cache(lambda: _features_by_tower[tower_digest()])

    def get(self, key):
        return self._features().get(key)

    def put(self, key, features):
        self._features()[key] = features


def _decode_once(video, indices):
    """A file that has changed or gone is decoded again, and so fails as it should."""
    status = video.path.stat() if video.path.exists() else None
    file = (video.path, status and (status.st_mtime_ns, status.st_size))
    keys = {index: (file, video.numbers[index]) for index in indices}
    if missing := [index for index, key in keys.items() if key not in _frames]:
        _frames.update(zip(map(keys.get, missing), _decode(video, missing), strict=True))
    return (_frames[keys[index]].copy() for index in indices)


@contextmanager
def hurried():
    """Rough baselines and intervals, and no frame decoded or encoded twice."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(baselines, "TREES", 3)
        patch.setattr(bootstrap, "RESAMPLES", 40)
        # The quickest scenes to learn are plain noise, which a real run would skip as blank.
        patch.setattr(thumbnails, "_NOISE_CORRELATION", -1)
        patch.setattr(Video, "read_in_order", _decode_once)
        patch.setattr(
            FeatureCache, "from_environment", lambda digest: FeatureCache(SharedFeatures(digest))
        )
        yield
