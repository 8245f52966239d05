import pytest
from hypothesis import given
from hypothesis import strategies as st

from densejudge.models.grader.verdict import CHOICES, FIELDS
from densejudge.models.reasoner.answer import Answer, AnswerFormat, Broken
from densejudge.models.reasoner.consistency import agreement

GOOD = "<think>It went well.</think>\nsuccess: yes.\nscore: 10.\nsource: teleop."
PIECES = [
    "<think>",
    "</THINK>",
    "score: 7",
    "Success:yes",
    "source",
    ":",
    " ",
    "\n",
    "好",
    "7",
    "a",
]
tricky_text = st.lists(st.sampled_from(PIECES) | st.text(max_size=3)).map("".join)


@given(
    reasoning=tricky_text,
    fields=st.sets(st.sampled_from(FIELDS), min_size=1),
    values=st.fixed_dictionaries({field: st.sampled_from(CHOICES[field]) for field in FIELDS}),
)
@pytest.mark.slow
def test_whatever_the_reasoning_a_warm_up_target_parses_to_its_labels(reasoning, fields, values):
    format = AnswerFormat([field for field in FIELDS if field in fields])
    answer = format.parse("".join(format.parts(f"So {reasoning}", values)))
    assert answer.success == (values["success"] == "yes" if "success" in fields else None)
    assert answer.score == (int(values["score"]) if "score" in fields else None)
    assert answer.source == (values["source"] if "source" in fields else None)


@given(tricky_text.filter(lambda text: text.strip()), st.booleans())
def test_anything_before_or_after_an_answer_breaks_it(text, before):
    assert isinstance(AnswerFormat().parse(text + GOOD if before else GOOD + text), Broken)


@given(st.integers(0, len(GOOD)), st.integers(0, 8), tricky_text)
def test_a_damaged_answer_is_broken_or_still_says_what_it_is_read_as(start, length, insert):
    text = GOOD[:start] + insert + GOOD[start + length :]
    answer = AnswerFormat().parse(text)
    if isinstance(answer, Broken):
        assert answer.text == text
    else:
        verdict = "".join(text.lower().partition("</think>")[2].split())
        assert answer.reasoning in text
        assert verdict.startswith("success:yes" if answer.success else "success:no")
        assert f"score:{answer.score:g}" in verdict
        assert f"source:{answer.source}" in verdict


def test_an_answer_cut_off_before_its_last_word_ends_is_broken():
    assert all(isinstance(AnswerFormat().parse(GOOD[:end]), Broken) for end in range(len(GOOD) - 1))


@given(st.data(), st.booleans(), st.integers(0, 199), st.sampled_from(CHOICES["source"]))
def test_any_case_and_spacing_give_the_same_verdict_if_the_score_is_on_the_scale(
    data, success, tenths, source
):
    def typed(*words):
        cases, gaps = st.sampled_from([str.lower, str.upper, str.title]), st.text(" \t\r\n")
        return "".join(data.draw(gaps) + data.draw(cases)(word) for word in words)

    values = {"success": CHOICES["success"][success], "score": f"{tenths / 10:g}", "source": source}
    text = typed("<think>") + " So. " + typed("</think>")
    for field, value in values.items():
        text += typed(field, ":", value + data.draw(st.sampled_from([".", " ", "\n"])))
    on_scale = 10 <= tenths <= 100
    assert AnswerFormat().parse(text) == (
        Answer("So.", success, tenths / 10, source)
        if on_scale
        else Broken(f"its score is {values['score']}", text)
    )


def test_case_spacing_and_full_stops_are_free():
    typed = " <Think>\nIt went well.\n</Think> Success : YES\r\nScore:7.5 source: Teleop \n"
    assert AnswerFormat().parse(typed) == Answer("It went well.", True, 7.5, "teleop")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (GOOD + GOOD, "more than once"),
        (GOOD + "\nscore: 3.", "more than once"),
        (GOOD.replace("It went well.", "Maybe score: 3."), "more than once"),
        (GOOD.replace("</think>", ""), "not between"),
        ("", "not between"),
        (GOOD.replace("It went well.", " "), "start with its reasoning"),
        (GOOD.replace("\nsource: teleop.", ""), "does not end with"),
        (GOOD.replace("yes", "yes or no"), "does not end with"),
        (GOOD.replace("yes", "nothing"), "does not end with"),
        (GOOD.replace("10", "100"), "does not end with"),
        (GOOD.replace("10", "11"), "score is 11"),
        (GOOD.replace("10", "0"), "score is 0"),
        (AnswerFormat().request, "start with its reasoning"),
    ],
)
def test_a_broken_answer_says_why_and_keeps_its_text(text, cause):
    broken = AnswerFormat().parse(text)
    assert cause in broken.cause
    assert broken.text == text


@pytest.mark.parametrize(
    ("reasoning", "succeeded"),
    [
        ("The cup was dropped.", False),
        ("The attempt was unsuccessful.", False),
        ("The robot didn't complete the task.", False),
        ("It fails to finish.", False),
        ("It almost succeeded.", False),
        ("It completed the grasp, but then the cup fell.", False),
        ("The task was completed without dropping the cup.", True),
        ("The task was completed and the cup was not dropped.", True),
        ("The cup was dropped, but the arm recovered and finished.", True),
        ("With no hesitation, it completes the task.", True),
        ("The cup was dropped before the episode finished.", False),
        ("Without hesitation the robot completed the task.", True),
        ("It was not able to complete the task.", False),
        ("It drops the block into the bin.", None),
        ("It successfully grasped the cup.", None),
        ("The cup was never dropped.", None),
        ("It would fail if the cup were dropped.", None),
        ("The arm needs to complete a turn.", None),
        ("The arm is completely still.", None),
    ],
)
def test_reasoning_agrees_with_one_outcome_only(reasoning, succeeded):
    for verdict in (True, False):
        expected = None if succeeded is None else verdict == succeeded
        assert agreement(Answer(reasoning, success=verdict)) is expected


def test_the_source_and_the_score_can_be_contradicted_too():
    assert agreement(Answer("It hands the cup to the person.", source="policy")) is None
    text = "A flawless run, by a person rather than a policy. It finished."
    assert agreement(Answer(text, True, 9, "teleop")) is True
    assert agreement(Answer(text, True, 9, "policy")) is False
    assert agreement(Answer(text, True, 2, "teleop")) is False


@pytest.mark.parametrize("cause", ["stopped", "stopped short", "掉落", "none"])
def test_a_cause_is_one_of_the_judges_own_classes(cause):
    format = AnswerFormat(["success", "score"], ["stopped", "stopped short", "掉落"])
    text = "".join(format.parts("So", {"success": "no", "cause": cause, "score": "2"}))
    assert format.parse(text).cause == cause
    assert isinstance(format.parse(text.replace(f"{cause}.", "melted.")), Broken)


@pytest.mark.parametrize(
    ("reasoning", "success", "cause", "fits"),
    [
        (
            "Progress peaked at 100% and ended at 40%. Fault: undone, about 50% in.",
            False,
            "undone",
            True,
        ),
        ("Progress peaked at 100% and ended at 40%.", True, "none", False),
        ("Progress peaked at 100% and ended at 100%. Fault: none.", True, "none", True),
        ("Fault: stalled.", False, "undone", False),
    ],
)
def test_observations_are_checked_against_the_verdict(reasoning, success, cause, fits):
    assert agreement(Answer(reasoning, success, cause=cause)) is fits
