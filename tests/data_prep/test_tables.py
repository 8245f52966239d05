import pytest
from hypothesis import given
from hypothesis import strategies as st

from densejudge import UserError
from densejudge.data_prep.episodes.episode import Wording
from densejudge.data_prep.routing.tables import read_registry
from densejudge.data_prep.tables.labels import read_label_table
from densejudge.data_prep.tables.rows import Row
from densejudge.data_prep.tables.wordings import Wordings, read_wordings

EXPECTED = {
    "7": {"success": True, "score": 8.5, "instruction": "打开抽屉, 再关上"},
    "12": {"success": False},
}


def read(tmp_path, contents, name="labels.csv", **columns):
    path = tmp_path / name
    path.write_bytes(contents if isinstance(contents, bytes) else contents.encode())
    return read_label_table(path, ["7", "12", "70"], columns).values


@pytest.mark.parametrize(
    "text",
    [
        'episode,success,score,instruction\n7,true,8.5,"打开抽屉, 再关上"\n12,false,,\n',
        "\ufeffEpisode;Success;Score;Instruction\r\n"
        "007;TRUE;８，５;打开抽屉,\xa0再关上\r\n;;;\r\n12;no;;\r\n",
        "My labels, May\n\nepisode\tsuccess\tscore\tinstruction\n"
        "7.0\t1\t8.5\t打开抽屉, 再关上\n12\t0\tN/A\tNA",
        " episode_index , success,score,instruction,\n"
        'episode_000007, Yes , 8.50, "打开抽屉, 再关上",\n12,failure',
    ],
)
def test_a_table_as_people_save_it_reads_like_a_clean_one(tmp_path, text):
    assert read(tmp_path, text) == EXPECTED


def test_json_lines_read_the_same(tmp_path):
    text = (
        '{"episode": 7, "success": true, "score": 8.5, "instruction": "打开抽屉, 再关上"}\n\n'
        '{"episode": "12", "success": 0, "score": null}\n'
    )
    assert read(tmp_path, text, "labels.jsonl") == EXPECTED


def test_columns_may_have_other_names(tmp_path):
    text = "Run,Overall Quality,score\n7,3,99\n"
    assert read(tmp_path, text, episode="Run", score="Overall Quality") == {"7": {"score": 3}}


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ("episode,score\n7,5\n\n12,11\n", 'row 4: score is "11", but scores run from 1 to 10'),
        ("episode,success\n7,mostly successful\n", "row 2: success .* true or false"),
        ("episode,source\n7,robot\n", "row 2: source .* policy or teleop"),
        ("episode,success\n8,true\n", 'row 2: episode is "8", but the data has no such episode'),
        ("episode,success\n7,true\n07,false\n", "row 3: .* row 2 already labels it"),
        ("episode,score\n7,8,5\n", "row 2: there are more cells than columns"),
        ("episode;steps\n7;1,200\n", "thousands or decimals"),
        ("episode;done_frame\n7;1.000\n", "thousands or decimals"),
        ("episode,success\n", "it has no rows"),
        ("episode,done_frame\n7,2.5\n", "whole number"),
        ("episode,sucess\n7,false\n", "'sucess' looks like 'success'"),
        ("episode,verdict\n7,bad\n", "--columns success=YOURS"),
        ("episode,score,Score\n7,1,2\n", "two columns 'score'"),
        ('episode,task\n7,"open\n12,shut\n', "quote that is never closed"),
        ("7,true\n", "no row names a column 'episode'"),
        ("episode,task\n7,抽屉\n".encode("gbk"), "not UTF-8"),
    ],
)
def test_a_doubtful_table_is_refused_with_its_row_and_cause(tmp_path, contents, message):
    with pytest.raises(UserError, match=rf"labels\.csv.*{message}"):
        read(tmp_path, contents)


@given(st.floats(-1e6, 1e6), st.sampled_from(".,"))
def test_a_number_reads_the_same_with_either_decimal_mark(number, mark):
    assert Row("", {"x": f"{number:.4f}".replace(".", mark)}).number("x") == round(number, 4)


def test_a_wording_reserved_for_testing_is_never_trained_on(tmp_path):
    path = tmp_path / "wordings.csv"
    path.write_text(
        "instruction,wording,type,split\nOpen it.,unclose it,Lexical,test\nopen it,pull it,,\n"
    )
    wordings = Wordings([*read_wordings(path), Wording("open it", "Unclose it")])
    assert [wording.text for wording in wordings.of("OPEN IT", "train")] == ["pull it"]
    assert [wording.type for wording in wordings.of("open it", "test")] == ["lexical"]


def test_tables_joined_end_to_end_read_as_one(tmp_path):
    text = "\ufeffepisode;score\n７;8,333\n\ufeffEpisode;Score\n12\u200b;2\n"
    assert read(tmp_path, text) == {"7": {"score": 8.333}, "12": {"score": 2}}


def test_an_accent_matches_however_the_file_system_stores_it(tmp_path):
    (tmp_path / "labels.csv").write_text("episode,success\ncaf\xe9,no\n", encoding="utf-8")
    values = read_label_table(tmp_path / "labels.csv", ["cafe\u0301"], {}).values
    assert values == {"cafe\u0301": {"success": False}}


def test_a_misspelt_split_does_not_put_test_wordings_in_a_registry(tmp_path):
    (tmp_path / "registry.csv").write_text("instruction,wording,spilt\nopen it,pull it,test\n")
    with pytest.raises(UserError, match="'spilt' looks like 'split'"):
        read_registry(tmp_path / "registry.csv")
