import numpy as np
import pytest

from densejudge.train.progress.calibration import calibrate, towards_the_successes
from tests.eval.test_verdict import episodes, truth
from tests.support.judges import ScriptedJudge


@pytest.mark.parametrize(
    ("positives", "threshold"),
    [([0.9, 1], 0.75), ([1, 1], 0.95), ([0.4, 1], 0), ([0.1, *[0.9] * 30], 0.75)],
)
def test_halfway_to_the_least_sure_successes(positives, threshold):
    assert towards_the_successes(positives) == pytest.approx(threshold)


@pytest.mark.parametrize(("failures", "threshold"), [(0, 0.75), (5, 0.5)])
def test_the_threshold_is_stricter_without_real_failures(failures, threshold):
    judge = ScriptedJudge(lambda episode: np.where(truth(episode) > 0.99, 0.9, 0.1))
    calibrate(judge, episodes(6, failures))
    assert judge.card.calibration.success_threshold == pytest.approx(threshold)
