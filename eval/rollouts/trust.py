"""How far to trust an audit's judges: their verdicts on themselves, and what is new to them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from densejudge.eval.rollouts.rollout import Rollout
from densejudge.eval.scorecard.verdict import verdict_lines


@dataclass(frozen=True)
class JudgeTrust:
    name: str
    verdict: Mapping[str, Mapping[str, str]]  # from its scorecard, on what the audit takes from it

    def lines(self) -> list[str]:
        return verdict_lines(self.verdict) or [
            "It has no verdict on itself. For one on your data, run `densejudge eval checkpoint`."
        ]


def familiarity_sentence(rollouts: Sequence[Rollout]) -> str:
    known = [rollout.unfamiliar for rollout in rollouts if rollout.unfamiliar is not None]
    if not known:
        return "It cannot tell whether these episodes are like its training data."
    count = sum(map(bool, known))
    sentence = f"Unfamiliar episodes: {count} of {len(known)} ({count / len(known):.0%})."
    kinds = Counter(kind for notes in known for kind in {n.partition(":")[0] for n in notes})
    listed = ", and ".join(
        f"{number} {'has' if number == 1 else 'have'} an {kind}"
        for kind, number in sorted(kinds.items())
    )
    return (
        f"{sentence} Of those, {listed}, so their figures may mean nothing." if count else sentence
    )
