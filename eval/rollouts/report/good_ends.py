"""Each rollout's end beside the nearest good end, to embed in the report."""

import base64
import io
from dataclasses import replace

from densejudge.eval.fitting.tasks import with_task_named
from densejudge.eval.rollouts.cache import ResultCache
from densejudge.eval.rollouts.cached_judge import CachedJudge
from densejudge.eval.rollouts.rollout import Rollout, Rollouts
from densejudge.models.explanation import Explanation

_WIDTH = 192  # of each of the two frames


def with_good_ends(rollouts: Rollouts, judge: CachedJudge, cache: ResultCache) -> Rollouts:
    def explained(rollout: Rollout) -> Rollout:
        assert rollout.episode is not None  # the judge has watched it
        picture = judge.explained(with_task_named(rollout.episode), _as_webp, cache)
        return replace(rollout, good_end=picture or None)

    return rollouts.map(explained, "Finding the nearest good ends")


def _as_webp(explanation: Explanation) -> str:
    explanation.picture(_WIDTH).save(file := io.BytesIO(), "webp", quality=75)
    return base64.b64encode(file.getvalue()).decode()
