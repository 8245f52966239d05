"""Find the episode that each row of a label table is about.

An id can change: a spreadsheet turns 002 into 2, a second path puts a folder before it, and files
are renamed. The recording behind an id can change too. So the tables that densejudge writes have a
`fingerprint` column, which names the recording by its content, and is trusted over the id.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from densejudge.data_prep.episodes.episode import FloatArray
from densejudge.data_prep.episodes.streams import digest
from densejudge.data_prep.episodes.video import VIDEO_SUFFIXES
from densejudge.data_prep.tables.rows import Row, plain_number

FINGERPRINT_COLUMN = "fingerprint"
_FINGERPRINT_CELL = re.compile(r"fp[0-9a-z]{12}")


@dataclass(frozen=True, eq=False)
class Candidate:
    """An episode that a row may be about."""

    id: str
    other_ids: Sequence[str] = ()  # such as the name of each camera's file, the main one first
    find_fingerprint: Callable[[], str | None] = lambda: None  # it may have to read a video

    @cached_property
    def fingerprint(self) -> str | None:
        """As a table holds it. None if the episode has no recording that can be read."""
        return fingerprint_cell(self.find_fingerprint())


@dataclass(frozen=True)
class Match:
    row: Row
    id: str
    view: int = 0  # 0 if the row names the episode; from 1, the place of its name in `other_ids`
    is_replaced: bool = False  # the row was written for another recording with this id


@dataclass
class Matches:
    found: list[Match] = field(default_factory=list)
    moved: list[Match] = field(default_factory=list)  # found, but their id names another episode
    absent: list[Row] = field(default_factory=list)  # their recordings are no longer in the data


def fingerprint_cell(fingerprint: str | None) -> str | None:
    """It starts with letters, so that a spreadsheet never takes it for a number."""
    return fingerprint and f"fp{fingerprint[:12]}"


def curve_fingerprint(curve: FloatArray | None) -> str | None:
    """The fingerprint of an episode that has a curve and no video."""
    return None if curve is None else digest(np.asarray(curve, np.float32).tobytes())


def episode_key(id: str) -> str:
    """A key that is equal for all ways of typing one id: 7, 007, 7.0, Episode_000007.mp4."""
    # NFKC, because macOS stores the é of a file's name as two characters, and people type one.
    folder, _, name = unicodedata.normalize("NFKC", id).lower().replace("\\", "/").rpartition("/")
    if Path(name).suffix in VIDEO_SUFFIXES:
        name = Path(name).stem
    name = re.sub(r"^(?:episode|ep)[ _-]?(?=\d)", "", name)
    return f"{folder}/{plain_number(name)}"


def match_rows(
    rows: Iterable[Row],
    candidates: Sequence[Candidate],
    is_likelier: Callable[[Row, str], bool] = lambda row, id: False,
) -> Matches:
    """Each row's episode. `is_likelier` chooses among ids that fit a row equally well."""
    index, matches = _Index(candidates), Matches()

    def only(row: Row, options: Sequence[Candidate]) -> Candidate:
        if len(options) > 1:
            options = [option for option in options if is_likelier(row, option.id)] or options
        if len(options) > 1:
            ids = " or ".join(option.id for option in options[:5])
            raise row.refuse("episode", f"that could be {ids}. Write it in full")
        if not options:
            example = candidates[0].id
            raise row.refuse("episode", f"the data has no such episode. Its ids are like {example}")
        return options[0]

    not_under_their_id = []
    for row in rows:
        typed, fingerprint = row.text("episode") or "", _fingerprint_in(row)
        named = index.named(typed)
        if fingerprint is None:
            episode = only(row, named)
            matches.found.append(Match(row, episode.id, _view(typed, episode)))
        elif same := [episode for episode in named if episode.fingerprint == fingerprint]:
            matches.found.append(Match(row, only(row, same).id))
        else:
            not_under_their_id.append((row, fingerprint, named))

    # An episode that has a row already is a copy of the recording, and not its new name.
    labelled, not_in_data = {match.id for match in matches.found}, []
    for row, fingerprint, named in not_under_their_id:
        if renamed := [e for e in index.by_fingerprint[fingerprint] if e.id not in labelled]:
            matches.found.append(Match(row, only(row, renamed).id))
            if named:
                matches.moved.append(matches.found[-1])
        else:
            not_in_data.append((row, named))

    labelled = {match.id for match in matches.found}
    for row, named in not_in_data:
        if len(named) == 1 and named[0].id not in labelled:
            is_replaced = named[0].fingerprint is not None
            matches.found.append(Match(row, named[0].id, is_replaced=is_replaced))
        else:
            matches.absent.append(row)
    return matches


class _Index:
    def __init__(self, candidates: Sequence[Candidate]) -> None:
        self._candidates = candidates
        self._by_id = {candidate.id: candidate for candidate in candidates}
        self._by_key = self._group_by(lambda episode: [episode_key(episode.id)])

    def named(self, typed: str) -> list[Candidate]:
        """The episodes that this text may name, by the strictest rule that finds any."""
        if typed in self._by_id:
            return [self._by_id[typed]]
        key = episode_key(typed)
        return self._by_key[key] or self._by_other_id[key] or self._by_id_without_folders[key]

    @cached_property
    def by_fingerprint(self) -> dict[str, list[Candidate]]:
        return self._group_by(lambda episode: [episode.fingerprint or ""])

    @cached_property
    def _by_other_id(self) -> dict[str, list[Candidate]]:
        return self._group_by(lambda episode: map(episode_key, episode.other_ids))

    @cached_property
    def _by_id_without_folders(self) -> dict[str, list[Candidate]]:
        """A table that was written for one path lacks the folder that a second path adds."""

        def keys(episode: Candidate) -> list[str]:
            parts = episode.id.split("/")
            return [episode_key("/".join(parts[start:])) for start in range(1, len(parts))]

        return self._group_by(keys)

    def _group_by(self, keys: Callable[[Candidate], Iterable[str]]) -> dict[str, list[Candidate]]:
        groups = defaultdict(list)
        for candidate in self._candidates:
            for key in set(keys(candidate)):
                groups[key].append(candidate)
        return groups


def _fingerprint_in(row: Row) -> str | None:
    """A user's table may have a column of this name for another purpose, which is not read."""
    cell = str(row.cells.get(FINGERPRINT_COLUMN)).strip().lower()
    return cell if _FINGERPRINT_CELL.fullmatch(cell) else None


def _view(typed: str, episode: Candidate) -> int:
    if not episode.other_ids:
        return 0
    keys, key = [episode_key(id) for id in (episode.id, *episode.other_ids)], episode_key(typed)
    return keys.index(key) if key in keys else 0
