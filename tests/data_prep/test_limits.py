import json

import numpy as np
import pytest
from PIL import Image

from densejudge import UserError, limits, read_episodes
from densejudge.data_prep.episodes.streams import decode_image
from tests.support.datasets import (
    numbered_frames,
    png,
    write_jsonl,
    write_lerobot,
    write_packed_lerobot,
    write_video,
)

TOO_WIDE = np.zeros((1, 16, limits.MAX_FRAME_SIDE + 2, 3), np.uint8)
TOO_LONG = "x" * (limits.MAX_INSTRUCTION_CHARACTERS + 1)


@pytest.mark.parametrize("dtype", ["video", "image"])
def test_a_frame_past_the_limit_skips_its_episode(tmp_path, dtype):
    episodes = [{"frames": frames, "task": "pour"} for frames in (TOO_WIDE, TOO_WIDE[:, :, 2:])]
    read = read_episodes(write_lerobot(tmp_path, episodes, dtype=dtype))
    assert [episode.id for episode in read] == ["1"]
    assert "8194×16 pixels, and the limit is 8,192" in read.skipped["0"]


def test_an_image_that_pillow_will_not_open_is_called_too_large(monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    with pytest.raises(UserError, match="past the limit"):
        decode_image(png(numbered_frames(1)[0]), "goal.png")


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])  # only the first counts its frames
def test_a_video_past_the_length_limit_is_skipped(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(limits, "MAX_EPISODE_FRAMES", 5)
    for length in (5, 6):
        write_video(tmp_path / f"{length}{suffix}", numbered_frames(length))
    read = read_episodes(tmp_path)
    assert [len(episode) for episode in read] == [5]
    assert "more frames than the limit of 5" in read.skipped["6"]


def test_the_length_limit_is_on_an_episode_not_on_the_file_it_shares(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_EPISODE_FRAMES", 5)
    read = read_episodes(write_packed_lerobot(tmp_path, [5, 6, 4], per_file=3))
    assert [len(episode) for episode in read] == [5, 4]
    assert "more frames than the limit of 5" in read.skipped["1"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("labels.csv", f"episode,instruction\na,{TOO_LONG}"),
        ("manifest.jsonl", json.dumps({"video": "a.mp4", "task": TOO_LONG})),
        ("task_instruction.json", json.dumps([TOO_LONG])),
        ("task_instruction.json", json.dumps(["pour", TOO_LONG])),
        ("wordings.csv", f"instruction,wording\na,{TOO_LONG}"),
    ],
    ids=lambda value: value[:14],
)
def test_an_instruction_past_the_limit_is_refused_from_any_file(tmp_path, name, text):
    write_video(tmp_path / "a.mp4", numbered_frames(1))
    (tmp_path / name).write_text(text)
    with pytest.raises(UserError, match="2,001 characters, and the limit is 2,000"):
        read_episodes(tmp_path)


def test_a_label_table_can_replace_a_lerobot_task_that_is_past_the_limit(tmp_path):
    write_lerobot(tmp_path, [{"frames": numbered_frames(1), "task": TOO_LONG}] * 2)
    write_jsonl(tmp_path / "labels.jsonl", [{"episode": 1, "instruction": TOO_LONG[1:]}])
    read = read_episodes(tmp_path)
    assert [episode.id for episode in read] == ["1"]
    assert "2,001 characters" in read.skipped["0"]
