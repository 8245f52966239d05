"""Labelling in the report, by keyboard, through to the table's readers."""

import json

import numpy as np
import pytest

from densejudge import read_episodes
from densejudge.train.prm import main as train
from tests.support.datasets import LEFT, block_frames, write_jsonl, write_video
from tests.support.report import open_view, press

AWKWARD = '=cmd(), "x"; 掉了'


@pytest.fixture
def manifest(tmp_path):
    """Episode n ends at progress n / 12, so the later ones are nearer to the threshold."""
    cases = []
    for n in range(12):
        write_video(tmp_path / f"{n}.mp4", block_frames(np.linspace(0.9, 0.1, 11), n))
        cases.append({"case_id": n, "task": LEFT, "video": f"{n}.mp4", "progress": [0.05, n / 12]})
    return write_jsonl(tmp_path / "cases.jsonl", cases)


def on_show(page):
    return page.inner_text("#to-label .which").rpartition("episode ")[2]


@pytest.mark.slow
def test_marks_survive_a_reload_and_train_a_judge(audit, opened, saved, manifest, flags, tmp_path):
    (table := tmp_path / "given.csv").write_text("episode,robot,success\n0,arm,no\n1,arm,\n")
    page = opened(audit(manifest, "--labels", table).folder)
    open_view(page, "label")
    assert page.locator("#to-label .facts, #to-label .chart").count() == 0
    at_random = [on_show(page)]
    press(page, "ArrowLeft", "d", "0", "Enter")
    at_random.append(on_show(page))
    press(page, "n", "3", "c")
    page.keyboard.type(AWKWARD)
    press(page, "Enter")
    page.reload()
    assert (on_show(page), page.input_value("#to-label .marks input")) == (at_random[1], AWKWARD)

    page.select_option("#order", "doubtful")
    doubtful = []
    for _ in range(8):
        doubtful.append(on_show(page))
        press(page, "y", "Enter")
    assert doubtful == [str(n) for n in range(11, 0, -1) if str(n) not in at_random][:8]

    table = saved(page.locator("#save-labels"))
    labels = {episode.id: episode.labels for episode in read_episodes(manifest, table)}
    first, second = (labels[id] for id in at_random)
    assert (first.success, first.done_frame, first.score, first.label_order) == (
        True,
        5,
        10,
        "random",
    )
    assert (second.success, second.score, second.cause) == (False, 3, AWKWARD)
    assert {labels[id].label_order for id in doubtful} == {"doubtful"}
    assert (labels["0"].success, labels["1"].robot) == (False, "arm")
    assert "\"'=cmd()" in table.read_text()

    train(flags(tmp_path / "run", data=manifest, labels=table))
    split = json.loads((tmp_path / "run/split.json").read_text())
    used = {id for part in ("train", "validation", "test") for id in split[part]}
    assert used == {"0", *at_random, *doubtful}


def test_a_correction_from_the_list_is_no_random_label_and_can_be_undone(
    audit, opened, saved, manifest
):
    page = opened(audit(manifest).folder)
    page.locator("#episodes tbody tr").first.click()
    press(page, "y", "ArrowDown", "y", "x")
    episodes = read_episodes(manifest, saved(page.locator("#save-labels")))
    assert [(e.labels.success, e.labels.label_order) for e in episodes] == [
        (True, "chosen"),
        *[(None, None)] * 11,
    ]
