"""However a file is saved it reads as meant, and however it is spoilt the error is a user's."""

import csv
import io
import json
import shutil
from contextlib import suppress

import numpy as np
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from densejudge import UserError, read_episodes
from densejudge.data_prep.tables.labels import read_label_table
from densejudge.data_prep.tables.rows import read_rows, write_table
from tests.support.datasets import (
    change_column,
    change_info,
    numbered_frames,
    numbers_on,
    write_jsonl,
    write_lerobot,
    write_packed_lerobot,
    write_video,
)

IDS = [str(number) for number in range(20)]
CASES = st.sampled_from([str.lower, str.upper, str.title])
SPELLINGS = {True: ["true", "yes", "1", "success"], False: ["false", "no", "0", "unsuccessful"]}
SENTENCES = st.text("ab 抽屉é,;\t\"'\n=-", max_size=12).map(lambda text: f"pour {text}.")
LABELS = st.fixed_dictionaries(
    {"success": st.booleans()},
    optional={"score": st.integers(4, 40).map(lambda n: n / 4), "instruction": SENTENCES},
)
SCALARS = (
    st.none() | st.booleans() | st.integers(-2, 9) | st.floats() | st.text("a.{}/0", max_size=5)
)
ANY_JSON = SCALARS | st.lists(SCALARS, max_size=2) | st.dictionaries(st.just("a"), SCALARS)


@pytest.fixture(scope="module")
def new_folder(tmp_path_factory):
    return lambda: tmp_path_factory.mktemp("example")


@pytest.fixture(scope="module")
def video(new_folder):
    return write_video(new_folder() / "a.mp4", numbered_frames(4))


def assert_whole_or_refused(path):
    with suppress(UserError):
        for episode in read_episodes(path):
            assert len(episode.frames(range(len(episode)))) == len(episode) > 0
            assert 0 < episode.fps < np.inf


@given(st.dictionaries(st.sampled_from(IDS), LABELS, min_size=1, max_size=4), st.data())
def test_a_label_table_reads_the_same_however_it_is_saved(new_folder, labels, data):
    def one_of(*choices):
        return data.draw(st.sampled_from(choices))

    columns = data.draw(st.permutations(["episode", "success", "score", "instruction"]))
    text = io.StringIO()
    writer = csv.writer(
        text,
        delimiter=one_of(",", ";", "\t"),
        lineterminator=one_of("\n", "\r\n"),
        quoting=one_of(csv.QUOTE_MINIMAL, csv.QUOTE_ALL),
    )
    writer.writerows(one_of([], [["Episode labels, May"], []]))
    writer.writerow(map(data.draw(CASES), columns))
    for id, values in labels.items():
        typed = values | {
            "episode": one_of(id, id.zfill(3), f"{id}.0", f"episode_{id.zfill(6)}"),
            "success": data.draw(CASES)(one_of(*SPELLINGS[values["success"]])),
            "score": str(values.get("score", one_of("", "NA"))).replace(".", one_of(".", ",")),
        }
        writer.writerows([[typed.get(name, "") for name in columns], *one_of([], [[""] * 4])])
    path = new_folder() / "labels.csv"
    path.write_bytes(text.getvalue().encode(one_of("utf-8", "utf-8-sig")))
    assert read_label_table(path, IDS, {}).values == labels


@given(st.sampled_from(["", "=", "+", "-", "@"]), SENTENCES)
def test_text_comes_back_from_a_table_that_we_wrote(new_folder, start, sentence):
    path = new_folder() / "table.csv"
    write_table(path, [{"episode": "0", "text": start + sentence}])
    assert [row.text("text") for row in read_rows(path, "episode")] == [start + sentence]


@given(st.text('01,;."\r\n\0e-', max_size=20))
def test_any_text_under_a_header_gives_sound_labels_or_a_users_error(new_folder, text):
    path = new_folder() / "labels.csv"
    path.write_bytes(f"episode,score,done_frame\n1,{text}".encode())
    with suppress(UserError):
        for labels in read_label_table(path, IDS, {}).values.values():
            assert 1 <= labels.get("score", 1) <= 10
            assert labels.get("done_frame", 0) >= 0


@given(st.booleans(), SENTENCES, st.data())
def test_a_manifest_reads_the_same_however_it_is_saved(new_folder, video, success, task, data):
    def one_of(*choices):
        return data.draw(st.sampled_from(choices))

    row = {
        "case_id": one_of(7, 7.0, "7"),
        one_of("task", "instruction"): task,
        one_of("label", "success"): one_of(success, int(success), *SPELLINGS[success]),
        "video": one_of(str(video), f"..\\{video.parent.name}\\a.mp4"),
        "wrist_video": one_of(None, "", float("nan")),
    }
    line = json.dumps({data.draw(CASES)(k): v for k, v in row.items()}, ensure_ascii=one_of(0, 1))
    path = new_folder() / "manifest.jsonl"
    path.write_bytes(one_of("{}", "\ufeff{}\r\n", "\n{}\n\n", "[{}]").format(line).encode())
    [episode] = read_episodes(path)
    assert (episode.id, episode.instruction, episode.labels.success) == ("7", task, success)
    assert episode.cameras == ("main",)


@settings(max_examples=100)
@given(
    st.sampled_from(
        ["case_id", "task", "video", "goal_image", "label", "progress", "progress_path"]
    ),
    ANY_JSON,
)
def test_any_value_in_a_manifest_is_read_or_refused(new_folder, video, key, value):
    assert_whole_or_refused(
        write_jsonl(new_folder() / "m.jsonl", [{"video": str(video), key: value}])
    )


@settings(max_examples=25)
@given(
    suffix=st.sampled_from([".mp4", ".MOV", ".mkv", ".avi"]),
    gaps=st.lists(st.integers(10, 500), min_size=1, max_size=16),
    group=st.integers(1, 8),
    b_frames=st.integers(0, 3),
    margin=st.integers(0, 3),
    data=st.data(),
)
def test_any_video_gives_the_frames_asked_for(
    new_folder, suffix, gaps, group, b_frames, margin, data
):
    frames = np.pad(numbered_frames(len(gaps)), [(0, 0), (0, margin), (0, margin), (0, 0)])
    path = write_video(
        new_folder() / f"a{suffix}",
        frames,
        options={"g": str(group), "bf": str(b_frames)},
        milliseconds=np.cumsum(gaps) - gaps[0],
        pixel_format="yuv444p",  # which allows odd sizes
    )
    [episode] = read_episodes(path)
    asked = data.draw(st.lists(st.integers(0, len(gaps) - 1), min_size=1))
    read = episode.frames(asked)
    assert (len(episode), *read.shape[1:]) == frames.shape
    assert numbers_on(read) == asked


@given(st.floats(0, 1, exclude_max=True), st.binary(min_size=1, max_size=8))
def test_a_damaged_video_is_read_or_refused(new_folder, video, place, junk):
    contents = video.read_bytes()
    at, path = int(place * len(contents)), new_folder() / "a.mp4"
    path.write_bytes(contents[:at] + junk + contents[at + len(junk) :])
    assert_whole_or_refused(path)


@settings(max_examples=15)
@given(st.lists(st.integers(1, 9), min_size=1, max_size=5), st.integers(1, 4))
def test_packed_episodes_get_exactly_their_own_frames(new_folder, lengths, per_file):
    read = read_episodes(write_packed_lerobot(new_folder(), lengths, per_file))
    assert [len(episode) for episode in read] == lengths
    numbers = [number for e in read for number in numbers_on(e.frames(range(len(e))))]
    assert numbers == list(range(sum(lengths)))


@pytest.fixture(scope="module")
def datasets(new_folder):
    columns = {"state": np.zeros((2, 2)), "progress": [0, 1], "next.success": [False, True]}
    episodes = [{"frames": numbered_frames(2), "task": "pour", **columns}]
    return [
        write_lerobot(new_folder(), episodes, dtype="image"),
        write_packed_lerobot(new_folder(), [2]),
    ]


@settings(max_examples=150)
@given(ANY_JSON, st.data())
@pytest.mark.slow
def test_any_value_in_a_lerobot_dataset_is_read_or_refused(new_folder, datasets, value, data):
    root = shutil.copytree(data.draw(st.sampled_from(datasets)), new_folder() / "copy")
    file = data.draw(st.sampled_from([root / "meta/info.json", *sorted(root.rglob("*.parquet"))]))
    if file.suffix == ".json":
        change_info(root, **{data.draw(st.sampled_from([*json.loads(file.read_text())])): value})
    else:
        table = pq.read_table(file)
        cell = (
            value[:1] if isinstance(value, list) else value or None
        )  # parquet has one type a column
        change_column(file, data.draw(st.sampled_from(table.column_names)), [cell] * len(table))
    assert_whole_or_refused(root)
