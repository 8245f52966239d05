"""Label tables as TSV, JSON and Excel workbooks."""

import json
import zipfile

import openpyxl
import pytest

from densejudge import UserError, read_episodes
from densejudge.data_prep.tables.labels import read_label_table
from densejudge.data_prep.tables.workbook import MAX_UNPACKED_BYTES
from tests.support.datasets import numbered_frames, write_video

ROWS = [["episode", "success"], [7, True], [12, False]]
EXPECTED = {"7": {"success": True}, "12": {"success": False}}


def read(path):
    return read_label_table(path, ["7", "12"], {}).values


def workbook(path, *sheets, merged=None):
    book = openpyxl.Workbook()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
        if merged:
            sheet.merge_cells(merged)
    book.save(path)
    return path


@pytest.mark.parametrize("name", ["labels.tsv", "labels.json", "Labels.XLSX"])
def test_each_form_is_found_beside_the_recordings(tmp_path, name):
    for id in ("7", "12"):
        write_video(tmp_path / f"{id}.mp4", numbered_frames(3))
    if name.endswith("XLSX"):
        workbook(tmp_path / name, ROWS)
    else:
        text = "episode\tsuccess\n7\t1\n12\t0" if "tsv" in name else '{"7": 1, "12": 0}'
        (tmp_path / name).write_text(text)
    assert {e.id: e.labels.success for e in read_episodes(tmp_path)} == {"7": True, "12": False}


def test_a_csv_is_read_in_place_of_the_workbook_beside_it(tmp_path):
    write_video(tmp_path / "7.mp4", numbered_frames(3))
    workbook(tmp_path / "labels.xlsx", ROWS)
    (tmp_path / "labels.csv").write_text("episode,success\n7,no\n")
    episodes = read_episodes(tmp_path)
    assert episodes[0].labels.success is False
    assert "labels.xlsx may hold outcomes, and is not read" in episodes.notes[-1]


@pytest.mark.parametrize(
    "contents",
    [
        [{"episode": 7, "success": True}, {"episode": 12, "success": False}],
        {"episodes": [{"episode": 7, "success": True}, {"episode": 12, "success": False}]},
        {"7": "success", "12": "failure"},
        {"7": {"success": True}, "12": {"success": False}},
        {"episode": [7, 12], "success": [True, False]},
        {"episode": {"0": 7, "1": 12}, "success": {"1": False, "0": True}},
    ],
)
def test_json_is_read_in_its_usual_shapes(tmp_path, contents):
    (tmp_path / "labels.json").write_text(json.dumps(contents, indent=1))
    assert read(tmp_path / "labels.json") == EXPECTED


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"7": true, "7": false}', "'7' twice"),
        ('{"7": 8.5}', "true or false"),
        ('[{"episode": 7, "success": false, "success": true}]', "'success' twice"),
    ],
)
def test_doubtful_json_is_refused(tmp_path, text, message):
    (tmp_path / "labels.json").write_text(text)
    with pytest.raises(UserError, match=message):
        read(tmp_path / "labels.json")


def test_a_workbook_may_have_a_title_other_sheets_and_merged_cells(tmp_path):
    rows = [["May"], [], ["Episode", "Policy", "Seconds"], [7.0, "act", 1.125], [12, None, 2]]
    path = workbook(tmp_path / "labels.xlsx", [["Read me"]], rows, merged="B4:B5")
    assert read(path) == {
        "7": {"policy": "act", "seconds": 1.125},
        "12": {"policy": "act", "seconds": 2},
    }


@pytest.mark.parametrize(
    ("sheets", "message"),
    [
        ([ROWS, ROWS], "each have a column 'episode'"),
        ([[ROWS[0], [7, "=1>2"]]], "formula in B2 has no stored value"),
        ([[ROWS[0], [7, "maybe"]]], "row 2: success"),
        ([ROWS[1:]], "no row of any sheet"),
    ],
)
def test_a_doubtful_workbook_is_refused(tmp_path, sheets, message):
    with pytest.raises(UserError, match=message):
        read(workbook(tmp_path / "labels.xlsx", *sheets))


def test_a_damaged_or_huge_workbook_is_refused(tmp_path):
    (path := tmp_path / "labels.xlsx").write_text("episode,success\n")
    with pytest.raises(UserError, match="not a workbook"):
        read(path)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", bytes(MAX_UNPACKED_BYTES + 1))
    with pytest.raises(UserError, match="the limit is 64 MiB"):
        read(path)


def with_sheet_edited(path, old, new):
    """openpyxl itself would build every cell of a huge range, so the XML is changed instead."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    assert any(old in data for data in members.values())
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data.replace(old, new))
    return path


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b"D1:D2", b"D1:Z1048576", "of its cells are merged"),
        (
            b"</sheetData>",
            b'<row r="9000"><c r="XFD9000"><v>1</v></c></row></sheetData>',
            "nearly all empty",
        ),
    ],
)
def test_a_small_workbook_that_describes_millions_of_cells_is_refused(tmp_path, old, new, message):
    path = workbook(tmp_path / "labels.xlsx", ROWS, merged="D1:D2")
    with pytest.raises(UserError, match=message):
        read(with_sheet_edited(path, old, new))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b"D1:D2", b"D1:D1048576"),
        (b"</sheetData>", b'<row r="1048576"><c r="Z1048576" s="0"/></row></sheetData>'),
        (b'<dimension ref="A1:D3"', b'<dimension ref="A1:A1"'),
        (
            b"</mergeCells>",
            b'</mergeCells><hyperlinks><hyperlink ref="E1:Z1048576" location="A1"/></hyperlinks>',
        ),
    ],
    ids=["a merged column", "a formatted cell", "a wrong size", "a link over the sheet"],
)
def test_ranges_beyond_the_table_do_not_change_it(tmp_path, old, new):
    path = workbook(tmp_path / "labels.xlsx", ROWS, merged="D1:D2")
    assert read(with_sheet_edited(path, old, new)) == EXPECTED


@pytest.mark.parametrize("last", ["Total,1", "-,", "```"])
def test_a_row_of_a_results_table_that_is_no_episode_is_refused(tmp_path, last):
    (tmp_path / "results.csv").write_text(f"episode,success\n1,1\n2,0\n{last}\n")
    with pytest.raises(UserError, match=r"row 4: .* names no episode"):
        read_episodes(tmp_path / "results.csv", need_video=False)


def test_an_accent_typed_in_two_ways_is_one_name(tmp_path):
    path = tmp_path / "labels.csv"
    path.write_text("episode,robot\n7,caf\xe9\n12,cafe\u0301\n", encoding="utf-8")
    assert read(path)["7"] == read(path)["12"]
