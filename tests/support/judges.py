"""A judge whose answers are known, for checking the figures that are made from them."""

import numpy as np

from densejudge import Grade, Judge
from densejudge.models.checkpoint import JudgeCard


class ScriptedJudge(Judge):
    kind, native = "prm", "progress"

    def __init__(self, curve):
        self.curve = curve
        self.card = JudgeCard(kind="prm", settings={"model": "lab/tiny"}, cameras=[["main"]])

    def progress(self, episode, frames=None, instruction=None):
        return np.asarray(self.curve(episode), float)[episode.resolve(frames)]

    def grade(self, episode, instruction=None):
        last = float(self.progress(episode)[-1])
        return Grade(score=1 + 9 * last, success=last > 0.9, p_success=last)
