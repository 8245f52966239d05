"""Decide each recording's outcome, and whether those without one may be demonstrations.

In order of trust, an outcome comes from a label that a person typed, from --outcomes, from the
recording's own data, and from the names in its path. These rules are the same for every format.
"""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from densejudge.data_prep.readers.benchmarks import roboreward
from densejudge.data_prep.readers.naming.names import (
    counts_successes,
    hints_at_outcome,
    hints_at_policy,
    is_generic,
    may_be_outcome_flags,
    parse_name,
    without_success_count,
)
from densejudge.data_prep.readers.options.per_path import values_by_path
from densejudge.data_prep.readers.recording import Found, Recording
from densejudge.data_prep.readers.tables import manifest
from densejudge.hub import split_hub_path

MAX_FOLDERS_ABOVE = 3  # how many of the folders that hold a dataset are looked at
_OVERRIDES = {"success": True, "failure": False, "unknown": None}
_FROM_FLAG = "--outcomes"
# The outcomes in these formats are labels, which --outcomes leaves as they are.
_LABELLED_FORMATS = {manifest.FORMAT: "the manifest", roboreward.FORMAT: "RoboReward's rewards"}


def parse_overrides(
    outcomes: str | Mapping[str, str] | None, paths: Sequence[str]
) -> dict[str, bool | None]:
    """--outcomes by path. It is one word for all paths, or a list such as `demos=success`."""
    expected = "success, failure or unknown, or name each folder, as in demos=success,tests=unknown"
    return values_by_path(_FROM_FLAG, outcomes, paths, _OVERRIDES.__getitem__, expected)


def dataset_path_names(given: str, place: Path) -> list[str]:
    """The dataset's own name, then those of the folders above it that sort data by its kind."""
    if not Path(given).expanduser().exists() and (on_hub := split_hub_path(given)):
        return "/".join(filter(None, on_hub)).split("/")[:0:-1]
    path = Path(os.path.normpath(place.absolute()))
    dataset = [path.stem, path.parent.name] if path.is_file() else [path.name]
    above = [folder.name for folder in path.parents][len(dataset) - 1 :][:MAX_FOLDERS_ABOVE]
    return dataset + [
        name
        for name in above
        if is_generic(name) or name.lower().startswith(("rollout_", "rollouts_", "eval_"))
    ]


def default_policy(name: str, place: Path) -> str:
    """The dataset's name. For `act/failure` it is `act`, since `failure` is no policy."""
    last_part = name.rpartition("/")[2]
    if not (is_generic(last_part) and hints_at_outcome(last_part)):
        return name
    return name.rpartition("/")[0] or place.resolve().parent.name or name


def label_from_names(found: Found, path_names: Sequence[str]) -> None:
    """Give an outcome to each recording that has none, if the names in its path agree on one."""
    names = {recording.id: _names_of(recording, found) for recording in found.recordings}
    if counts_successes(name for parts in names.values() for name in parts):
        names = {id: list(map(without_success_count, parts)) for id, parts in names.items()}
    of_recordings = {id: _outcomes_in(parts) for id, parts in names.items()}
    of_dataset = _outcomes_in(path_names)
    reason_of_reader = _LABELLED_FORMATS.get(found.format, "the recordings")
    known = {r.labels.get("success") for r in found.recordings}.union(*of_recordings.values())
    # A dataset with a failure in it is not all successes, and `eval_act_success_85` need not be.
    if False in known or any(hints_at_policy(n) and _is_named_success(n) for n in path_names):
        of_dataset.discard(True)
    for recording in found.recordings:
        if "success" in recording.labels:
            recording.labels.setdefault("success_reason", reason_of_reader)
            continue
        outcomes = of_recordings[recording.id] | of_dataset
        if outcomes in ({True}, {False}):
            recording.labels |= {"success": outcomes.pop(), "success_reason": "names"}


def override_outcomes(found: Found, success: bool | None) -> None:
    for recording in found.recordings:
        if recording.labels.get("success_reason") not in _LABELLED_FORMATS.values():
            recording.labels |= {"success": success, "success_reason": _FROM_FLAG}


def doubt_about(found: Found, path_names: Sequence[str]) -> str:
    """What suggests that an episode with no outcome may have failed. Empty if nothing does."""
    return next(filter(None, _doubts(found, path_names)), "")


def _doubts(found: Found, path_names: Sequence[str]) -> Iterator[str]:
    recordings = found.recordings
    if any(r.labels.get("success_reason") == _FROM_FLAG for r in recordings):
        yield f"{_FROM_FLAG} says so"
    yield found.doubt
    if any(r.labels.get("success") is not None for r in recordings):
        yield "other episodes of the dataset have outcomes"
    of_recordings = (name for r in recordings for name in (*_names_of(r, found), *r.cameras))
    names = list(dict.fromkeys([*path_names, *of_recordings]))
    yield from (f"the name {n!r} hints at an outcome" for n in names if hints_at_outcome(n))
    if flags := may_be_outcome_flags(names):
        yield f"the end of the name {flags[0]!r} may be an outcome"
    if all(recording.labels.get("source") == "teleop" for recording in recordings):
        return
    yield from (f"the name {n!r} suggests policy rollouts" for n in names if hints_at_policy(n))
    if found.holds_rollouts:
        yield "its files suggest policy rollouts"
    if any(map(_is_by_a_policy, recordings)):
        yield "its labels say that a policy was driving"


def _is_by_a_policy(recording: Recording) -> bool:
    source = recording.labels.get("source")
    return source == "policy" or (source is None and "policy" in recording.labels)


def _names_of(recording: Recording, found: Found) -> list[str]:
    paths = (recording.id, found.file_names.get(recording.id, ""))
    return [name for path in paths for name in path.split("/") if name and not name.isdigit()]


def _outcomes_in(names: Sequence[str]) -> set[bool | None]:
    """The outcomes that these names give. None is among them if a name hedges its outcome."""
    outcomes: set[bool | None] = set()
    for name in filter(hints_at_outcome, names):
        instruction, outcome = parse_name(name)
        if outcome is not None or not hints_at_outcome(instruction):
            outcomes.add(outcome)
    return outcomes


def _is_named_success(name: str) -> bool:
    """Whether it has the outcome success, and also names a policy or a task."""
    return parse_name(name)[1] is True and not is_generic(name)
