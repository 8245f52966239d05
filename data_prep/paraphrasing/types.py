"""The types of rewording and of near miss, with the rule and examples that a writer is shown."""

from typing import NamedTuple


class WordingType(NamedTuple):
    rule: str
    examples: tuple[str, ...]  # of EXAMPLE
    same_task: bool = True


EXAMPLE = "Hang the green mug on the left hook."
TYPES = {
    "lexical": WordingType(
        "Replace one or two words with synonyms, and keep the structure of the sentence.",
        (
            "Hang the green cup on the left hook.",
            "Suspend the green mug from the left hook.",
            "Hang up the green mug on the left peg.",
            "Hook the green cup onto the left hook.",
            "Hang the green mug on the left-hand hook.",
        ),
    ),
    "syntactic": WordingType(
        "Change the structure of the sentence, and keep its words.",
        (
            "On the left hook, hang the green mug.",
            "The green mug is to be hung on the left hook.",
            "Can you hang the green mug on the left hook?",
            "It is the green mug that you must hang on the left hook.",
            "Your job is to hang the green mug on the left hook.",
        ),
    ),
    "goal": WordingType(
        "Describe how things must be at the end, and not the action.",
        (
            "The green mug should be hanging on the left hook.",
            "Make sure that the green mug is on the left hook.",
            "In the end, the green mug must be on the left hook.",
            "I need the green mug hanging from the left hook.",
            "The goal is for the green mug to be on the left hook.",
        ),
    ),
    "object": WordingType(
        "Replace the object that is handled by a very different object, and keep the rest.",
        (
            "Hang the green hat on the left hook.",
            "Hang the keys on the left hook.",
            "Hang the green towel on the left hook.",
        ),
        same_task=False,
    ),
    "place": WordingType(
        "Replace the place where the object must end up by a very different place.",
        (
            "Hang the green mug on the door.",
            "Put the green mug under the left hook.",
            "Put the green mug next to the left hook.",
        ),
        same_task=False,
    ),
    "reverse": WordingType(
        "Ask for the opposite action, which undoes it.",
        (
            "Take the green mug off the left hook.",
            "Unhook the green mug from the left hook.",
            "Remove the green mug from the left hook.",
        ),
        same_task=False,
    ),
    "roles": WordingType(
        "Swap the two things that it names.",
        (
            "Hang the left hook on the green mug.",
            "Put the left hook onto the green mug.",
            "The left hook should hang on the green mug.",
        ),
        same_task=False,
    ),
    "negation": WordingType(
        "Forbid it.",
        (
            "Do not hang the green mug on the left hook.",
            "Never hang the green mug on the left hook.",
            "The green mug must not be hung on the left hook.",
        ),
        same_task=False,
    ),
}
