from math import nan

import numpy as np
import pytest

from densejudge import Grade, UserError
from densejudge.data_prep.episodes.episode import Wording
from densejudge.data_prep.tables.wordings import Wordings, text_hash
from densejudge.eval.figures import rewording
from densejudge.eval.scorecard.paired import paired_section
from densejudge.eval.scorecard.paraphrase import paired_paraphrase_figures, paraphrase_section
from densejudge.models.notes import Note, NoteKind
from tests.support.episodes import make_episode
from tests.support.judges import ScriptedJudge

WORDINGS = Wordings(
    [
        Wording("stack", "pile", "lexical", "test"),
        Wording("stack", "heap", "lexical", "test"),
        Wording("stack", "make a tower", "goal", "test"),
        Wording("stack", "do stack", "syntactic", "train"),
    ]
)


class Listener(ScriptedJudge):
    """Gives each instruction's value for each episode, and fails on any other instruction."""

    def __init__(self, table):
        super().__init__(None)
        self.table = table

    def progress(self, episode, frames=None, instruction=None):
        return np.array([self.table[instruction or episode.instruction][int(episode.id)]], float)

    def grade(self, episode, instruction=None):
        return Grade(p_success=self.progress(episode, [-1], instruction)[0], success_threshold=0.5)


def section(table, judge=None, wordings=WORDINGS):
    ends = [1.0, 1.0, 0.25]
    episodes = [
        make_episode(n, length=2, progress=[0, end], success=end == 1) for n, end in enumerate(ends)
    ]
    others = [make_episode(9, task="pour")]
    return paraphrase_section(
        judge or Listener(table), episodes, wordings, data="", trained_on=others
    )


def values(figures):
    return {name: figure["value"] for name, figure in figures.items()}


TABLE = {  # levels: 5 5 2, 5 3 2, 4 5 2, 1 1 4, and under another task 1 4
    "stack": [1.0, 1.0, 0.25],
    "pile": [1.0, 0.5, 0.25],
    "heap": [0.75, 1.0, 0.25],
    "make a tower": [0.0, 0.0, 0.75],
    "pour": [0.1, 0.8],
}


def test_the_figures_match_those_worked_by_hand():
    result = section(TABLE)
    assert values(result["scr"]) == {"lexical": 0, "goal": 1, "all": 1}
    assert values(result["fr"]) == pytest.approx({"lexical": 0, "goal": 1, "all": 1 / 3})
    assert values(result["me"]) == pytest.approx(
        {"lexical": 3 / 6, "goal": 10 / 3, "all": 13 / 9, "averaged": 5 / 3}
    )
    assert result["sensitivity"]["value"] == 0.5
    assert result["regret"]["value"] == pytest.approx(0.75 / 3)
    assert result["regret"]["baselines"] == {"random_pick": 0.25}
    assert result["scr"]["goal"]["baselines"] == {"ignores_instruction": 0}


@pytest.mark.parametrize("always", [0.0, 1.0])
def test_a_judge_that_ignores_the_instruction_is_consistent_but_not_sensitive(always):
    result = section(dict.fromkeys(TABLE, [always] * 3))
    assert (result["scr"]["all"]["value"], result["sensitivity"]["value"]) == (0, 0)
    assert result["regret"]["value"] == 0.25


def test_a_broken_answer_is_counted_and_scored_as_wrong():
    result = section(TABLE | {"pile": [nan, 0.5, 0.25], "pour": [nan, 0.8]})
    assert result["n"] == 3
    assert result["scr"]["lexical"]["value"] == pytest.approx(1 / 3)
    assert result["fr"]["lexical"]["value"] == pytest.approx(1 / 6)
    assert result["me"]["lexical"]["value"] == pytest.approx(7 / 6)
    assert result["sensitivity"]["value"] == 0
    assert result["regret"]["value"] == pytest.approx(2 * 0.75 / 3)
    assert result["me"]["averaged"]["value"] == pytest.approx(7 / 3)
    assert "2 of 14 answers could not be read" in result["notes"][-1]


def test_a_wording_that_was_trained_on_is_left_out_whatever_the_file_says():
    judge = Listener(TABLE)
    judge.card.training.wordings = [text_hash("Make a tower.")]
    result = section(None, judge)
    assert list(result["scr"]) == ["lexical", "all"]
    assert "1 wordings are left out" in result["notes"][1]


def test_a_file_with_no_split_is_all_tested_and_with_no_wordings_the_section_says_how():
    assert section(TABLE, wordings=Wordings([Wording("stack", "pile")]))["wordings"] == 1
    assert "densejudge data paraphrase" in section(TABLE, wordings=Wordings())["status"]


def test_levels_change_halfway_between_them():
    assert rewording.level(np.array([0, 0.37, 0.375, 0.62, 0.625, 1])).tolist() == [
        1,
        2,
        3,
        3,
        4,
        5,
    ]


def test_regret_is_over_sets_of_at_most_twenty_candidates():
    episodes = [make_episode(n, length=2, progress=[0, n / 41]) for n in range(41)]
    judge = Listener(dict.fromkeys(TABLE, np.linspace(0, 1, 41)))
    regret = paraphrase_section(judge, episodes, WORDINGS, data="")["regret"]
    assert (regret["n"], regret["value"]) == (3, 0)


def test_two_judges_are_compared_on_the_wordings_that_neither_was_trained_on():
    episodes = [make_episode(n, length=2, progress=[0, 1], success=True) for n in range(3)]
    steady = Listener(dict.fromkeys(["stack", "pile", "heap", "make a tower"], (1, 1, 1)))
    fickle = Listener(steady.table | {"pile": (0, 1, 1), "heap": (0, 0, 0)})
    steady.card.training.wordings = [text_hash("heap")]
    scr = paired_paraphrase_figures((fickle, steady), episodes, WORDINGS)[0]["scr"]
    assert scr["value"] == pytest.approx(1 / 3)
    assert scr["baselines"] == pytest.approx({"this": 1 / 3, "other": 0})


def test_an_episode_that_fails_only_when_reworded_is_counted_in_a_comparison():
    def progress(episode, frames=None, instruction=None):
        if (episode.id, instruction) == ("1", "pile"):
            raise UserError("it is too long")
        return np.ones(len(frames or [0]))

    episodes = [make_episode(n, length=2, progress=[0, 1], success=True) for n in range(3)]
    judge = ScriptedJudge(None)
    judge.progress = progress
    both = paired_section(judge, judge, episodes, name="", frames_per_episode=2, wordings=WORDINGS)
    assert both["n"] == 3
    assert both["notes"][-1] == "SCR and sensitivity leave out 1 more episode(s): it is too long"


class Literal(ScriptedJudge):
    """Passes, fails or does not know each instruction, for each episode."""

    def __init__(self, verdicts):
        super().__init__(None)
        self.verdicts = verdicts

    def progress(self, episode, frames=None, instruction=None):
        return np.ones(1)

    def grade(self, episode, instruction=None):
        verdict = self.verdicts[instruction or episode.instruction][int(episode.id)]
        notes = [Note(NoteKind.UNFAMILIAR_TASK, "")] * (verdict is None)
        return Grade(p_success=float(verdict is not False), success_threshold=0.5, notes=notes)


def test_no_verdict_is_a_change_and_near_misses_are_tried_on_the_successes_that_pass():
    near_misses = [Wording("stack", text, "reverse", "test", False) for text in ("undo", "topple")]
    judge = Literal(
        {
            "stack": [True, False, False],  # the first two are true successes
            "pile": [True, False, False],
            "heap": [None, None, None],
            "make a tower": [False, False, True],
            "undo": [True, True, True],
            "topple": [None, True, True],
        }
    )
    result = section(None, judge, Wordings([*WORDINGS, *near_misses]))
    kept = {"lexical": 3 / 6, "goal": 1 / 3, "all": 4 / 9}
    assert values(result["verdicts_kept"]) == pytest.approx(kept)
    passed = result["near_misses_passed"]["all"]
    assert (passed["value"], passed["n"], passed["baselines"]) == (
        0.5,
        2,
        {"ignores_instruction": 1},
    )
