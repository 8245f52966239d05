import numpy as np
import pytest

from densejudge.data_prep.episodes.episode import Wording
from densejudge.data_prep.language import meaning
from densejudge.data_prep.tables.wordings import Wordings
from densejudge.models.instructions import KnownInstructions
from densejudge.models.judge import UNNAMED_TASK
from tests.support.text_models import Embedding, Inference

MOVE, STOW = "move the pen", "lift the cup and stow it"


@pytest.fixture
def text_models(monkeypatch):
    monkeypatch.setattr(meaning, "text_models", lambda: (Embedding(), Inference(), Inference()))


def known(*wordings, parent=None):
    return KnownInstructions.of([MOVE, STOW], Wordings(wordings), parent)


def test_listed_texts_need_no_model(monkeypatch):
    monkeypatch.setattr(meaning, "text_models", pytest.fail)
    listed = known(Wording(MOVE, "shift it"), Wording(MOVE, "drop it", same_task=False))
    assert list(map(listed.route, ["Move the pen!", "Shift it.", "drop it"])) == [MOVE, MOVE, None]


def test_a_listed_near_miss_overrules_the_models(text_models):
    assert known().route("shove the pen") == MOVE
    assert known(Wording(MOVE, "shove the pen", same_task=False)).route("shove the pen") is None


def test_a_near_miss_of_one_task_may_be_another_task():
    assert known(Wording(MOVE, STOW, same_task=False)).route(STOW.upper()) == STOW


def test_a_wording_for_testing_is_not_listed(text_models):
    assert known(Wording(MOVE, "shift it", use="test")).route("shift it") is None


@pytest.mark.parametrize("text", ["lift the cup", "move the pen, and then wash the dish"])
def test_a_text_with_a_step_more_or_less_means_another_task(text_models, text):
    assert known().route(text) is None


def test_a_contradiction_vetoes_a_text_that_the_first_model_accepts():
    class KnowsWordOrder(Inference):
        def chances(self, text, instructions):
            is_swapped = text.index("cup") > text.index("plate")
            return super().chances(text, instructions) | {"contradiction": np.array([is_swapped])}

    task = "move the cup to the plate"
    matcher = meaning.MeaningMatcher([task], Embedding(), Inference(), KnowsWordOrder())
    assert matcher.match("push the cup to the plate") == task
    assert matcher.match("push the plate to the cup") is None


def test_the_parents_instructions_stay_known_and_an_unnamed_task_has_none():
    parent = KnownInstructions(wordings={"pour": ["tip it"]})
    assert known(parent=parent).route("tip it") == "pour"
    assert KnownInstructions.of([UNNAMED_TASK], Wordings(), None) is None
