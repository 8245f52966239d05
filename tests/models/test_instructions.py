import numpy as np
import pytest

from densejudge.data_prep.episodes.episode import Wording
from densejudge.data_prep.language import meaning
from densejudge.data_prep.tables.wordings import Wordings
from densejudge.models.instructions import KnownInstructions
from densejudge.models.judge import UNNAMED_TASK
from tests.support.text_models import Inference, script_routing

MOVE, STOW = "move the pen", "lift the cup and stow it"


@pytest.fixture
def text_models(monkeypatch):
    script_routing(monkeypatch)


def known(*wordings, parent=None):
    return KnownInstructions.of([MOVE, STOW], Wordings(wordings), parent)


def test_listed_texts_need_no_model(monkeypatch):
    monkeypatch.setattr(meaning, "embedding_model", pytest.fail)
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


def test_a_text_with_all_the_right_words_is_refused_if_it_contradicts(monkeypatch):
    class KnowsWordOrder(Inference):
        def chances(self, text, instructions):
            is_swapped = text.index("cup") > text.index("plate")
            return super().chances(text, instructions) | {"contradiction": np.array([is_swapped])}

    script_routing(monkeypatch, KnowsWordOrder)
    task = "move the cup to the plate"
    route = KnownInstructions(wordings={task: []}).route
    assert (route("push the cup to the plate"), route("push the plate to the cup")) == (task, None)


@pytest.mark.parametrize(
    ("instruction", "text", "model"),
    [
        (MOVE, "Let’s shove the pen.", meaning.ENGLISH_MODEL),
        (MOVE, "移动笔", meaning.MULTILINGUAL_MODEL),
        ("移动笔", MOVE, meaning.MULTILINGUAL_MODEL),
    ],
)
def test_only_the_model_for_the_language_is_loaded_and_without_it_nothing_is_routed(
    monkeypatch, instruction, text, model
):
    loaded = []
    script_routing(monkeypatch, loaded.append)
    assert KnownInstructions(wordings={instruction: []}).route(text) is None
    assert loaded == [model]


def test_the_parents_instructions_stay_known_and_an_unnamed_task_has_none():
    parent = KnownInstructions(wordings={"pour": ["tip it"]})
    assert known(parent=parent).route("tip it") == "pour"
    assert KnownInstructions.of([UNNAMED_TASK], Wordings(), None) is None
