"""`to_label.csv` keeps its labels through what spreadsheets, full disks and new data do to it."""

import csv
import shutil

import numpy as np
import pytest

from densejudge import UserError, read_episodes
from densejudge.data_prep.readers.settings import ReadSettings
from densejudge.data_prep.tables.rows import write_table
from densejudge.eval.rollouts.reading import read_rollouts
from densejudge.eval.rollouts.to_label import ToLabelFile, saved_row, write_to_label_file
from tests.support.datasets import block_frames, write_jsonl, write_video

CASES = [{"case_id": f"{n:03}", "task": "stack", "progress": [0.0, n / 60]} for n in range(60)]


def rows_of(sheet):
    with sheet.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def save(sheet, rows):
    with sheet.open("w", newline="") as file:
        csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])


def rollouts_in(*paths):
    return read_rollouts(list(map(str, paths)), ReadSettings())


def labels_from(sheet, *paths):
    rollouts = ToLabelFile.from_labels_flag(str(sheet), None).apply(rollouts_in(*paths))
    labelled = [rollout for rollout in rollouts.kept if rollout.labels.success is not None]
    return {r.id: (r.labels.success, r.labels.label_order) for r in labelled}


@pytest.fixture
def sheet(audit):
    """Filled in: the even episodes succeed."""
    path = audit(CASES).folder / "to_label.csv"
    save(path, [row | {"success": int(row["episode"]) % 2 == 0} for row in rows_of(path)])
    return path


@pytest.fixture
def expected(sheet):
    labels = {r["episode"]: (r["success"] == "True", r["label_order"]) for r in rows_of(sheet)}
    assert sum(order == "random" for _, order in labels.values()) == 20 < len(labels)
    return labels


EDITS = {
    "zeros lost": lambda row: row | {"episode": int(row["episode"])},
    "zeros lost, and no fingerprint": lambda row: (
        row | {"episode": int(row["episode"]), "fingerprint": ""}
    ),
    "capitals": lambda row: {name.title(): cell.upper() for name, cell in row.items()},
    "random cleared": lambda row: row | {"label_order": row["label_order"].replace("random", "")},
    "order cleared": lambda row: row | {"label_order": ""},
    "two columns left": lambda row: {"episode": row["episode"], "success": row["success"]},
}


@pytest.mark.parametrize("edit", EDITS)
def test_an_edited_sheet_gives_the_same_labels(sheet, expected, tmp_path, edit):
    save(sheet, list(map(EDITS[edit], rows_of(sheet)))[::-1])
    assert labels_from(sheet, tmp_path / "cases.jsonl") == expected


def test_a_second_path_with_the_same_ids_takes_none_of_the_labels(audit, sheet, expected, tmp_path):
    twin = write_jsonl(tmp_path / "twin.jsonl", CASES)
    labels = labels_from(sheet, twin, tmp_path / "cases.jsonl")
    assert labels == {f"cases/{id}": label for id, label in expected.items()}
    assert audit(CASES, twin, "--labels", sheet).overall["cases"]["random_labels"] == "20"


@pytest.fixture
def videos(tmp_path):
    """Three videos, and a sheet that calls them all successes."""
    for number in range(3):
        write_video(tmp_path / f"act/ep{number}.mp4", block_frames(np.linspace(0, 1, 4), number))
    picks = dict.fromkeys(rollouts_in(tmp_path / "act").kept, "random")
    write_to_label_file(path := tmp_path / "to_label.csv", picks, None, list(picks))
    save(path, [row | {"success": "yes"} for row in rows_of(path)])
    return tmp_path / "act", path


def test_the_label_of_a_replaced_video_is_not_used(videos):
    folder, sheet = videos
    write_video(folder / "ep1.mp4", block_frames([0] * 4, 9))
    (folder / "ep2.mp4").rename(folder / "ep7.mp4")
    assert labels_from(sheet, folder).keys() == {"ep0", "ep7"}


def test_a_stored_sheet_with_no_fingerprints_is_matched_by_its_videos(videos):
    folder, sheet = videos
    newer = ("fingerprint", "data")
    save(sheet, [{n: cell for n, cell in row.items() if n not in newer} for row in rows_of(sheet)])
    other = shutil.copytree(folder, folder.with_name("pi"))
    assert labels_from(sheet, other, folder).keys() == {"act/ep0", "act/ep1", "act/ep2"}


def test_the_table_that_the_report_saves_reads_back_and_knows_its_videos(videos, tmp_path):
    folder, _ = videos
    rows = [f"ep{number},yes,4,7,20k,dim" for number in range(3)]
    header = "episode,success,score_ann,score_bo,step,Lab Notes"
    (folder / "labels.csv").write_text("\n".join([header, *rows]))
    write_table(saved := tmp_path / "saved.csv", list(map(saved_row, rollouts_in(folder).kept)))
    write_video(folder / "ep1.mp4", block_frames([0] * 4, 9))
    kept, replaced, _ = (episode.labels for episode in read_episodes(folder, saved))
    assert (kept.success, kept.score, kept.ratings) == (True, 5.5, {"ann": 4, "bo": 7})
    assert (replaced.success, replaced.score, replaced.step) == (None, None, 20_000)
    assert rows_of(saved)[0]["Lab Notes"] == "dim"


@pytest.mark.parametrize("length", [0, 9, 300])
def test_a_sheet_that_was_cut_short_is_written_again(audit, length):
    path = audit(CASES).folder / "to_label.csv"
    whole = path.read_bytes()
    path.write_bytes(whole[:length])
    audit(CASES)
    assert path.read_bytes() == whole


def test_a_sheet_that_cannot_be_read_is_kept_and_blocks_no_audit(audit, sheet):
    sheet.write_bytes(damaged := "épisode,success\n1,yes".encode("cp1252"))
    assert len(audit(CASES).episodes) == len(CASES)
    assert sheet.read_bytes() == damaged
    with pytest.raises(UserError, match="not UTF-8"):
        audit(CASES, "--labels", sheet)


@pytest.fixture
def many_policies():
    """Eight policies, and a rare task of which the judge is sure."""
    common = [
        {"case_id": f"{n:03}", "task": "stack", "policy": f"p{n % 8}", "progress": [0.0, 0.98]}
        for n in range(192)
    ]
    rare = [
        case | {"case_id": f"r{n}", "task": "pour", "progress": [0.0, 0.1]}
        for n, case in enumerate(common[:8])
    ]
    return [*common, *rare]


def test_the_sheet_is_enough_to_correct_every_policy_and_learn_every_task(audit, many_policies):
    path = audit(many_policies).folder / "to_label.csv"
    rows = rows_of(path)
    assert len(rows) <= 55
    assert sum(row["instruction"] == "pour" for row in rows) == 8
    save(path, [row | {"success": row["instruction"] == "stack"} for row in rows])
    overall = audit(many_policies, "--labels", path).overall
    assert [row["success_from"] for row in overall.values()] == ["corrected"] * 8


def test_a_longer_sheets_cleared_order_is_worked_out_again(audit, many_policies, tmp_path):
    path = audit(many_policies).folder / "to_label.csv"
    rows = rows_of(path)
    save(path, [row | {"success": "yes", "label_order": ""} for row in rows])
    expected = {row["episode"]: (True, row["label_order"]) for row in rows}
    assert labels_from(path, tmp_path / "cases.jsonl") == expected


def test_a_row_that_is_added_to_the_sheet_is_a_random_label(sheet, expected, tmp_path):
    added = next(case["case_id"] for case in CASES if case["case_id"] not in expected)
    with sheet.open("a") as file:
        file.write(f"{added},yes\n")
    assert labels_from(sheet, tmp_path / "cases.jsonl") == expected | {added: (True, "random")}
