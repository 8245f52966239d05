"""Does the reasoning contradict its own verdict? A checker of plain English, by phrases.

It reads clause by clause, and the last claim stands, since a robot may drop a cup and recover. It
knows the phrases below and no others, so it misses contradictions that are put in other words.
"""

import re
from dataclasses import dataclass

from densejudge.models.reasoner.answer import Answer

_GOOD_FROM, _POOR_UP_TO = 8, 3  # scores

_CLAUSE_END = re.compile(r"[.;,!?\n]|\b(?:but|however|yet|then|so|and|although|because|while)\b")
_NEGATION = re.compile(  # at most two words before a phrase
    r"(?:(?:\b(?:not|no|never|nothing|neither|nor|cannot|unable|hardly|almost|nearly|unlike"
    r"|fail\w* to|(?:rather|other) than|instead of|short of)|n['’]t)(?: \w+){0,2}"
    r"|\b(?:without|avoid\w*)) $"
)
_DOUBT = re.compile(r"\b(?:if|whether|would|should|must|might|needs? to|has to|tries to)\b")

_ENDED_AT = re.compile(r"\bended at ([0-9]+)%")
_FAULT = re.compile(r"\bFault: ([^,.]+)")


@dataclass(frozen=True)
class _Question:
    """The phrases that answer a question with yes, and with no."""

    yes: str
    no: str

    def claim(self, reasoning: str) -> bool | None:
        last = None
        for clause in _CLAUSE_END.split(reasoning.lower()):
            for phrase in re.finditer(rf"\b(?:(?P<yes>{self.yes})|{self.no})\b", clause):
                before = clause[: phrase.start()]
                if _DOUBT.search(before):
                    continue
                if not _NEGATION.search(before):
                    last = phrase["yes"] is not None
                elif phrase["yes"]:  # "not completed" is a failure; "not dropped" says nothing
                    last = False
        return last


_SUCCEEDED = _Question(
    # The episode finishing, or a grasp being completed, is not the task.
    yes=r"succe(?:ss|ssful|eds?|eded)|recover(?:s|ed)?|(?<!episode )(?<!video )(?<!recording )"
    r"(?:complet|finish|accomplish|achiev)(?:e|es|ed|ing)?(?! (?:the|an?|its) (?!task|job|goal))",
    no=r"fail(?:s|ed|ure)?|unsuccessful(?:ly)?|incomplete|unfinished|miss(?:es|ed)|fell|falls"
    r"|drop(?:s|ped)?(?!(?: \w+){0,3} (?:in|into|inside)\b)"
    r"|spill(?:s|ed)|g[ai]ves? up|stop(?:s|ped) short|ran out of time|no progress",
)
_BY_A_PERSON = _Question(
    yes=r"teleop\w*|(?:by|like) an? (?:human|person|operator)",
    no=r"policy|autonomous(?:ly)?|scripted",
)
_WELL_DONE = _Question(
    yes=r"(?:flawless|excellent|perfect) (?:execution|attempt|run|performance)",
    no=r"(?:poor|terrible|awful) (?:execution|attempt|run|performance)",
)


def agreement(answer: Answer) -> bool | None:
    """Whether all that the reasoning claims fits the verdict. None if it claims nothing."""
    checks = []
    if answer.success is not None and (ended := _ENDED_AT.findall(answer.reasoning)):
        checks.append((ended[-1] == "100") == answer.success)
    if answer.cause is not None and (faults := _FAULT.findall(answer.reasoning)):
        checks.append(faults[-1] == answer.cause)
    if answer.success is not None and (claim := _SUCCEEDED.claim(answer.reasoning)) is not None:
        checks.append(claim == answer.success)
    if answer.source is not None and (claim := _BY_A_PERSON.claim(answer.reasoning)) is not None:
        checks.append(claim == (answer.source == "teleop"))
    if answer.score is not None and (claim := _WELL_DONE.claim(answer.reasoning)) is not None:
        checks.append(answer.score > _POOR_UP_TO if claim else answer.score < _GOOD_FROM)
    return all(checks) if checks else None
