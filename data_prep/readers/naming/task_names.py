"""Whether a name states a task, as `lift_the_cup` does, or something else, as `act_v2` does.

A wrong instruction misleads a judge in silence, and a missing one is reported. So a name is taken
as an instruction only if it reads like one.
"""

import re
from functools import lru_cache
from itertools import pairwise

from densejudge.data_prep.episodes.cameras import words
from densejudge.data_prep.readers.naming.names import (
    has_task_field,
    hints_at_outcome,
    is_generic,
    parse_name,
)

_VERBS = """
    adjust align arrange assemble attach bend bounce bring brush carry catch chop click close
    connect crack cram cut deliver deposit detach dip disassemble dispense dispose drag draw drop
    dump dunk erase extract fasten feed fetch fill flatten flick flip fold give grab grasp hammer
    handover hang hit hoist hold hook insert invert iron juggle kick knock lay lift lock mix mop
    move nudge open organise organize pack peel pick pickup pinch place plug poke pound pour press
    pull push put raise reach rearrange remove reorient replace restock retrieve rinse roll rotate
    scoop screw scrub serve shake shove shut slice slide sort spin spray spread sprinkle squeeze
    stack staple steer stir stow straighten stretch strike sweep swipe tap tear throw tidy tie
    tighten tilt toggle topple toss touch transfer transport turn twist unbox uncap uncover unfold
    unhook unload unlock unpack unplug unroll unscrew unstack untie unwrap unzip wash whisk wipe
    wrap
"""
# These are verbs only before an object: `demo_clean` and `test_set` are no tasks.
_VERBS_WITH_AN_OBJECT = """
    add apply approach balance beat boil build change choose classify clean clear collect cook cover
    drive dry dust empty find follow gather get go hand heat inspect install keep load locate lower
    make match mount navigate operate paint park pass play prepare return scan seal search select
    separate set shift shoot show stamp store swap switch take thread track use walk water wave
    weigh write zip
"""
_ALWAYS_VERBS = frozenset(_VERBS.split())
_SOMETIMES_VERBS = frozenset(_VERBS_WITH_AN_OBJECT.split())
_NO_OBJECTS = frozenset(
    {"data", "dataset", "demo", "demos", "test", "train", "val", "v", "cam", "camera", "view"}
)
_TASK_NOUNS = frozenset({"insertion", "assembly"})
# Between two other words, one of these shows a sentence: in English, German, French or Spanish.
_LINKING_WORDS = frozenset(
    {"the", "an", "into", "onto", "on", "in"}
    | {"der", "die", "das", "den", "le", "la", "les", "el", "los", "las"}
)
_POLICY = (
    r"(?:act|bc|crl|dp|diffusion|gr00t|groot|octo|openvla|oft|pi|rdt|rt|smolvla|vqbet|ppo|sac"
    r"|policy|model|baseline|checkpoint|ckpt)(?: ?n?\d+(?:\.\d+)?x?)*"
)
_POLICY_AT_AN_END = re.compile(rf"^(?:{_POLICY}(?: |$))+|(?: {_POLICY})+$", re.IGNORECASE)
_MEASUREMENT = re.compile(r"\S+=\S*|(?<!\S)s\d+$")  # such as reward=0.5, or s1 for a seed
_GYM_ID = re.compile(r"([A-Z][A-Za-z0-9]*?)(?:Custom)?(?:InScene)?-v\d+(?![^_])")


@lru_cache(maxsize=1024)  # the episodes of a dataset share their folders
def instruction_in_name(name: str) -> str:
    """The instruction that a file's or folder's name states. Empty if it may be anything else."""
    if gym_id := _GYM_ID.match(name):
        name = " ".join(words(gym_id[1]))
    text = parse_name(name)[0]
    if has_task_field(name):
        return text
    text = _POLICY_AT_AN_END.sub("", " ".join(_MEASUREMENT.sub("", text).split()))
    text = parse_name(text)[0]  # without the counters that stood beside what was removed
    # A judge that reads the outcome in its instruction has no need to look.
    leaks_outcome = hints_at_outcome(text) or not {"true", "false"}.isdisjoint(words(text))
    return text if _reads_as_a_task(text) and not leaks_outcome else ""


def is_gym_id(name: str) -> bool:
    """Whether it is like `PutCarrotOnPlate-v0`, as simulators name their tasks."""
    return _GYM_ID.match(name) is not None


def _reads_as_a_task(text: str) -> bool:
    if any(letter.isalpha() and not letter.isascii() for letter in text):
        return not is_generic(text)  # the words of other languages are not listed here
    parts = [word for word in words(text) if not word.isdigit()]
    return (
        any(word in _TASK_NOUNS or _stems(word) & _ALWAYS_VERBS for word in parts)
        or any(
            word in _SOMETIMES_VERBS and after not in _NO_OBJECTS for word, after in pairwise(parts)
        )
        or not _LINKING_WORDS.isdisjoint(parts[1:-1])
    )


def _stems(word: str) -> set[str]:
    """The word, and the verbs that it could be a form of: `wiping` gives `wipe`."""
    stem = word.removesuffix("ing")
    return {word} if stem == word else {stem, f"{stem}e", stem[:-1]}
