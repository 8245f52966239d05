"""Name the public datasets that episodes come from, to detect overlap with a benchmark."""

import re
from collections.abc import Iterable
from pathlib import Path

from densejudge.data_prep.episodes.episode import Episode
from densejudge.hub import split_hub_path

# Public sets that progress benchmarks draw on, and that go by many names: droid_oxe, droid_100.
_FAMILY = re.compile(r"(?<![a-z])(?:agibot|droid|egodex|galaxea|libero|robocasa|robotwin)")


def public_family(name: str) -> str | None:
    found = _FAMILY.search(name.lower())
    return found[0] if found else None


def dataset_key(name: str) -> str:
    """A key that is equal for two names of one dataset."""
    return public_family(name) or re.sub(r"[\W_]+", "", name.rpartition("/")[2].lower())


def public_datasets(episodes: Iterable[Episode]) -> frozenset[str]:
    """The episodes' Hub ids, and the source datasets that their labels name.

    A published checkpoint lists these, so a local path is never included. It contributes only the
    public family, such as droid, that its folder is named for.
    """
    paths, declared = set(), set()
    for episode in episodes:
        paths.add(episode.origin.path)
        declared.add(episode.labels.dataset or "")
    names = {
        name if re.fullmatch(r"\w[\w .-]*", name) else public_family(name) for name in declared
    }
    for path in paths:
        id, part = split_hub_path(path) or (None, Path(path).name)
        names |= {id, public_family(part)}
    return frozenset(filter(None, names))
