"""Apply the label table and the table of wordings to what a reader found."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from densejudge.data_prep.episodes.episode import Wording
from densejudge.data_prep.language.normalisation import normalise_text
from densejudge.data_prep.readers.files.listing import printable
from densejudge.data_prep.readers.files.side_tables import unread_outcome_files
from densejudge.data_prep.readers.naming.names import column_doubt
from densejudge.data_prep.readers.recording import Found, Recording
from densejudge.data_prep.tables.labels import read_label_table
from densejudge.data_prep.tables.matching import Candidate
from densejudge.data_prep.tables.scores import Scale
from densejudge.data_prep.tables.wordings import read_wordings, unmatched_notes


def note_unread_tables(
    found: Found, files: Sequence[Path], read: Sequence[Path], *, has_labels_flag: bool
) -> None:
    if unread := unread_outcome_files(files, read):
        first = printable(str(unread[0]))
        more = f" The same goes for {len(unread) - 1:,} more file(s)." if unread[1:] else ""
        remedy = "To read it, give it as --labels."
        if has_labels_flag:
            remedy = "--labels takes its place, so copy any columns that you need, such as policy."
        found.notes.append(f"{first} may hold outcomes, and is not read. {remedy}{more}")
        found.doubt = found.doubt or f"{first} may hold outcomes, and is not read"


def apply_labels(
    path: Path, datasets: Sequence[Found], columns: Mapping[str, str], scale: Scale
) -> list[str]:
    """Label the recordings from the table at `path`. Returns the notes on that table."""
    candidates = [
        Candidate(recording.id, recording.other_ids, recording.fingerprint)
        for found in datasets
        for recording in found.recordings
    ]
    table = read_label_table(path, candidates, columns, scale)
    doubt = column_doubt(table.unused_columns, path.name)
    by_model = [values["by_model"] for values in table.values.values() if "by_model" in values]
    if not doubt and by_model:
        doubt = f"{path.name} has only a model's word on them"
    if not doubt and table.has_success_column:
        doubt = f"{path.name} gives them no outcome"
    for found in datasets:
        for recording in found.recordings:
            if values := table.values.get(recording.id):
                reason = {"success_reason": path.name} if "success" in values else {}
                recording.label(values | reason)
            if cells := table.other_columns.get(recording.id):
                recording.labels["other_columns"] = cells
            if values is not None:
                found.doubt = found.doubt or doubt
    listed = {"are not used": table.unused_columns, "are averaged as raters": table.rater_columns}
    notes = [
        f"These columns of {path.name} {how}: {', '.join(c)}." for how, c in listed.items() if c
    ]
    if by_model:
        notes.append(
            f"{len(by_model):,} row(s) of {path.name} are model-labelled, by {by_model[0].judge}. "
            "Training can learn from those labels. No figure counts them as true."
        )
    return table.notes + notes


def attach_wordings(path: Path, recordings: list[Recording]) -> list[str]:
    """Give each recording its instruction's wordings. Returns notes on rows that match none."""
    every_wording = read_wordings(path)
    listed: dict[str, list[Wording]] = defaultdict(list)
    for wording in every_wording:
        listed[normalise_text(wording.instruction)].append(wording)
    by_instruction = {text: tuple(wordings) for text, wordings in listed.items()}
    for recording in recordings:
        recording.wordings += by_instruction.get(normalise_text(recording.instruction), ())
    return unmatched_notes(path, every_wording, [r.instruction for r in recordings])
