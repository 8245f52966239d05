import pytest

from densejudge.data_prep.episodes.episode import Wording
from densejudge.data_prep.language.details import Details
from densejudge.data_prep.language.normalisation import alphanumeric
from densejudge.data_prep.paraphrasing.checkers import DetailsChecker

OPEN, BLUE = "Open the drawer.", "Put the red block on the blue mat."


@pytest.mark.parametrize(
    ("instruction", "wording", "reason"),
    [
        (OPEN, "Shut the drawer.", "state is closed"),
        (OPEN, "Close the open drawer.", "state is closed"),
        (OPEN, "Make sure the drawer is closed.", "state is closed"),
        (OPEN, "The drawer is still open.", "state is closed"),
        (OPEN, "把打开的抽屉关上", "state is closed"),
        (OPEN, "Open the drawer and close it.", "state is closed"),
        (OPEN, "Don’t open the drawer.", "adds a negation"),
        (OPEN, "别开抽屉", "adds a negation"),
        (OPEN, "Is the drawer open?", "question"),
        (OPEN, "抽屉打开了吗？", "question"),
        (OPEN, "Open the top drawer.", "adds the height top"),
        (BLUE, "Put the red block on the yellow mat.", "colour is yellow"),
        (BLUE, "Put the blue block on the red mat.", "colour of block is blue"),
        ("把红方块放到蓝垫子上", "把蓝色的方块放到红色垫子上", "colour of 垫 is red"),
        (BLUE, "Put the block on the blue mat.", "drops the colour red"),
        (BLUE, "Put the red block next to the blue mat.", "place is beside"),
        (BLUE, "Take the red block off the blue mat.", "move is take away"),
        ("Stack 3 cups.", "Stack two cups.", "number is 2"),
        ("Slide it from left to right.", "Slide it from right to left.", "side is left"),
        ("Turn on the stove.", "Switch the stove off.", "switch off"),
        ("Turn the knob clockwise.", "Turn the knob counter-clockwise.", "anticlockwise"),
    ],
)
def test_a_changed_detail_is_named(instruction, wording, reason):
    assert reason in DetailsChecker().rejection_reason(Wording(instruction, wording))


@pytest.mark.parametrize(
    ("instruction", "wording"),
    [
        (OPEN, "Slide the drawer out."),
        ("Put the cup on the plate.", "Put the cup onto the top of the plate."),
        ("Push the puck to the goal.", "Push the puck right to the goal."),
        (OPEN, "Open the closed drawer right now."),
        (OPEN, "Don't forget to open the drawer."),
        (OPEN, "Are you able to open the drawer?"),
        (OPEN, "能不能使抽屉由关闭变为打开？"),
        ("Push the door shut.", "Pull the door closed."),
        (BLUE, "On the mat that is blue, set the crimson cube."),
        (BLUE, "把红色方块放到蓝色方形垫子上"),
        ("Stack 3 cups.", "Make a stack of three cups."),
    ],
)
def test_the_same_details_in_other_words_pass(instruction, wording):
    assert DetailsChecker().rejection_reason(Wording(instruction, wording)) is None


def test_what_a_text_denies_rules_out_that_task_only():
    text = Details.of("不是黄的，把红色方块放到垫子上")
    assert text.conflict_with(Details.of(BLUE)) is None
    assert text.conflict_with(Details.of(BLUE.replace("blue", "yellow"))) == "it says not yellow"


def test_spelling_is_ignored_but_a_numbers_sign_and_point_are_not():
    assert alphanumeric("ＯＰＥＮ,  the drawer！") == alphanumeric(OPEN)
    assert len({alphanumeric(f"turn by {angle}") for angle in ("15", "1.5", "-15")}) == 3
