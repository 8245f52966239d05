"""Rough baselines and intervals, for tests of training that read neither."""

from densejudge.eval.figures import bootstrap
from densejudge.eval.scorecard import baselines


def hurry_scorecards(set_attribute=setattr):
    set_attribute(baselines, "TREES", 3)
    set_attribute(bootstrap, "RESAMPLES", 40)
