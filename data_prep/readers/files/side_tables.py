"""Find the label and wording tables beside a dataset, and other files that may hold outcomes."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path

from densejudge.data_prep.episodes.cameras import words
from densejudge.data_prep.episodes.video import VIDEO_SUFFIXES
from densejudge.data_prep.readers.files.instructions import INSTRUCTION_FILES
from densejudge.data_prep.readers.files.listing import files_in
from densejudge.data_prep.readers.folders.videos import CURVE_FILE, STAGES_FILE
from densejudge.data_prep.readers.naming.names import hints_at_outcome
from densejudge.data_prep.tables.labels import LABEL_FILES
from densejudge.data_prep.tables.wordings import WORDING_FILES
from densejudge.errors import UserError

_MAX_BYTES_SEARCHED = 1 << 16
_SPREADSHEETS = frozenset({".xlsx", ".xlsm", ".xls", ".ods", ".numbers"})
_TEXT_TABLES = frozenset({".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".txt", ".yaml", ".yml"})
_OTHER_TABLES = frozenset({"", ".parquet", ".npy", ".pkl"})  # judged by their names alone
# Files that a reader understands, or that describe a format and not an episode.
_KNOWN_FILES = frozenset(
    {*WORDING_FILES, CURVE_FILE, *INSTRUCTION_FILES, STAGES_FILE, "_success"}
    | {"info.json", "stats.json", "episodes_stats.jsonl", "tasks.jsonl", "modality.json"}
    | {"features.json", "dataset_info.json", "zarr.json", "license.txt", "readme.txt"}
)
# A folder with one of these was written by densejudge, and its tables hold a judge's verdicts.
_OUTPUT_MARKS = frozenset({"recipe.yaml", "scorecard.json", "audit.json"})
_TABLE_NAME = re.compile(r"\b(?:labels?|results?|outcomes?|eval)\b|标签|标注|结果")
_OUTCOME_TEXT = re.compile(
    r"(?<![a-z])(?:(?:un)?success(?:es|ful)?|succeeded|succ|fail(?:s|ed|ures?)?|outcome)(?![a-z])"
    r"|成功|失败|失敗"
)
_ID_HEADER = re.compile(r"(?:^|[,;\t\ufeff])\W*(?:episode|ep|video|file|trial|run)(?![a-z])")
_TIME_HEADER = re.compile(r"frame|time|step")


def label_table_of(path: Path) -> Path | None:
    if path.suffix.lower() in (*VIDEO_SUFFIXES, ".gif"):
        return None  # a table beside one video is about the whole folder
    tables = _tables_named(path, LABEL_FILES)
    # labels.csv is often saved from a labels.xlsx that stays beside it.
    tables = [t for t in tables if t.suffix.lower() in (".csv", ".jsonl")] or tables
    if len(tables) > 1:
        raise UserError(
            f"{path}: it has two label tables, {tables[0].name} and {tables[1].name}. Choose one "
            "with --labels."
        )
    return tables[0] if tables else None


def wordings_table_of(path: Path) -> Path | None:
    return next(iter(_tables_named(path, WORDING_FILES)), None)


def unread_outcome_files(files: Sequence[Path], read: Collection[Path]) -> list[Path]:
    """The files that may say how episodes ended, other than those that were `read`."""
    outputs = {file.parent for file in files if file.name in _OUTPUT_MARKS}
    resolved = {path.resolve() for path in read}
    return [
        file
        for file in files
        if _may_hold_outcomes(file)
        and outputs.isdisjoint(file.parents)
        and file.resolve() not in resolved
    ]


def is_named_like_labels(name: str) -> bool:
    """Whether a file's name alone, such as `results.csv`, suggests that it holds outcomes."""
    path = Path(name)
    is_table = path.suffix.lower() in _SPREADSHEETS | {".csv", ".tsv"}
    return is_table and (hints_at_outcome(path.stem) or _has_table_name(path))


def _has_table_name(file: Path) -> bool:
    return bool(_TABLE_NAME.search(" ".join(words(file.stem))))


def _tables_named(path: Path, names: Sequence[str]) -> list[Path]:
    """The tables in the folder of `path`, in any letter case, in the order of `names`."""
    files = files_in(path if path.is_dir() else path.parent)
    tables = [file for file in files if file.name.lower() in names]
    return sorted(tables, key=lambda file: names.index(file.name.lower()))


def _may_hold_outcomes(file: Path) -> bool:
    name, suffix = file.name.lower(), file.suffix.lower()
    if name in _KNOWN_FILES or suffix not in _SPREADSHEETS | _TEXT_TABLES | _OTHER_TABLES:
        return False
    if suffix in _SPREADSHEETS or hints_at_outcome(file.stem):
        return True
    if name not in LABEL_FILES and _has_table_name(file):
        return True
    if suffix not in _TEXT_TABLES:
        return False
    try:
        with file.open("rb") as opened:
            head = opened.read(_MAX_BYTES_SEARCHED)
    except OSError:
        return True
    # Without its zero bytes, English text in UTF-16 is found too.
    text = head.replace(b"\0", b"").decode(errors="replace").lower()
    if _OUTCOME_TEXT.search(text):
        return True
    header = text.partition("\n")[0]
    has_row_per_episode = _ID_HEADER.search(header) and not _TIME_HEADER.search(header)
    return suffix in (".csv", ".tsv") and bool(has_row_per_episode)
