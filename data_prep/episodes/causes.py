"""Why episodes failed: the label table's `cause` column, as classes."""

import re
from collections import Counter
from collections.abc import Iterable

from densejudge.data_prep.episodes.episode import Episode
from densejudge.data_prep.language.normalisation import normalise_text

NO_CAUSE = "none"
KNOWN_CAUSES = (
    "never reached",
    "missed the grasp",
    "dropped",
    "undone",
    "stalled",
    "stopped short",
    "wrong place",
)


def cause_of(episode: Episode) -> str | None:
    """A failure's cause, the same however it was typed: `Stopped_short.` is `stopped short`."""
    labels = episode.labels
    if labels.success is not False or labels.cause is None:
        return None
    words = " ".join(re.findall(r"[^\W_]+", normalise_text(labels.cause)))
    return None if words in ("", NO_CAUSE, "unknown", "n a") else words


def count_causes(episodes: Iterable[Episode]) -> Counter[str]:
    return Counter(filter(None, map(cause_of, episodes)))


def describe_causes(episodes: Iterable[Episode]) -> str | None:
    """How many failures have a cause, and how many of those causes are the user's own classes."""
    episodes = list(episodes)
    if not (counts := count_causes(episodes)):
        return None
    failures = sum(episode.labels.success is False for episode in episodes)
    text = f"Causes: {counts.total()} of {failures} failures have one, in {len(counts)} classes."
    if new := [(cause, n) for cause, n in counts.most_common() if cause not in KNOWN_CAUSES]:
        listed = ", ".join(f"{cause} ({count})" for cause, count in new[:8])
        more = ", ..." if len(new) > 8 else ""
        text += f" {len(new)} of the classes are new: {listed}{more}."
    if unused := sum(bool(e.labels.cause) and e.labels.success is not False for e in episodes):
        text += f" {unused} more are left out, since their episodes are not labelled as failures."
    return text
