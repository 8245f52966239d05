"""Recognise what `score` and `curate` wrote, so that it is never read as part of a dataset."""

from pathlib import Path

PROGRESS_FILE, VERDICTS_FILE = "progress.csv", "verdicts.csv"
PLOT_FILE, ENDS_FILE, CLIPS_FOLDER = "progress.png", "ends.png", "clips"
SCORE_OUTPUTS = (PROGRESS_FILE, VERDICTS_FILE, PLOT_FILE, ENDS_FILE, CLIPS_FOLDER)
CURATION_FILE, EPISODES_FILE = "curation.csv", "episodes.json"

_HEADERS = {PROGRESS_FILE: "episode,frame,seconds", CURATION_FILE: "episode,keep,reason"}
_TABLE_BESIDE = {
    **dict.fromkeys(SCORE_OUTPUTS, PROGRESS_FILE),
    **dict.fromkeys([CURATION_FILE, EPISODES_FILE], CURATION_FILE),
}


def is_own_output(path: Path) -> bool:
    """Other programs use these names too, so the header of the command's table decides."""
    if (table := _TABLE_BESIDE.get(path.name)) is None:
        return False
    try:
        with path.with_name(table).open(encoding="utf-8-sig", errors="replace") as file:
            return file.read(len(_HEADERS[table])) == _HEADERS[table]
    except OSError:
        return False
