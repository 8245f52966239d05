"""What the manual promises of the bundled sample. None of this needs the simulator."""

import csv
from collections import Counter, defaultdict
from importlib.resources import files
from pathlib import Path

import av
import numpy as np
import pyarrow.parquet as pq
import pytest
from rich.console import Console
from sklearn.metrics import roc_auc_score

from densejudge import read_episodes
from densejudge.data_prep.simulation.summary import summary_table
from densejudge.data_prep.simulation.tasks import FPS, STEP_CAP, TASKS
from densejudge.data_prep.simulation.wordings import wording_rows

SAMPLE = Path(str(files("densejudge.data_prep"))) / "sample"


def read_table(name):
    with (SAMPLE / name).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def labels():
    rows = read_table("labels.csv")
    return {column: np.array([row[column] for row in rows]) for column in rows[0]}


@pytest.fixture(scope="module")
def success(labels):
    return labels["success"] == "true"


@pytest.fixture(scope="module")
def curves():
    return [np.asarray(episode.labels.progress) for episode in read_episodes(SAMPLE)]


@pytest.mark.slow
def test_it_has_200_episodes_in_10_megabytes(curves, success):
    assert len(curves) == len(success) >= 200
    assert sum(path.stat().st_size for path in SAMPLE.rglob("*") if path.is_file()) <= 10_000_000


def test_about_a_third_fail_and_both_sources_succeed_and_fail(labels, success):
    assert 0.25 < np.mean(~success) < 0.42
    outcomes = Counter(zip(labels["source"], success, strict=True))
    assert len(outcomes) == 4
    assert min(outcomes.values()) >= 15


def test_length_gives_away_neither_success_nor_source(labels, success, curves):
    lengths = [len(curve) for curve in curves]
    assert max(lengths) <= STEP_CAP
    assert 0.3 < roc_auc_score(success, lengths) < 0.7
    assert 0.3 < roc_auc_score(labels["source"] == "teleop", lengths) < 0.7


def test_every_actor_meets_every_scene(labels):
    actors = defaultdict(list)
    for task, seed, actor in zip(labels["task"], labels["seed"], labels["policy"], strict=True):
        actors[task, seed].append(actor)
    assert len(actors) >= 40
    assert all(sorted(met) == sorted(set(labels["policy"])) for met in actors.values())


def test_the_policies_succeed_in_the_order_of_their_names(labels, success):
    rates = [success[labels["policy"] == f"bc-{s}"].mean() for s in ("weak", "medium", "strong")]
    assert min(np.diff(rates)) > 0.1


def test_progress_starts_at_0_and_stays_at_1_from_the_done_frame(labels, curves):
    for curve, done_frame in zip(curves, labels["done_frame"], strict=True):
        assert curve[0] == 0
        assert curve.min() >= 0
        if done_frame:
            assert curve[int(done_frame) - 1] < 1
            assert np.all(curve[int(done_frame) :] == 1)
        else:
            assert curve[-1] < 1


def test_progress_seldom_jumps_between_neighbouring_frames(curves):
    changes = np.abs(np.concatenate([np.diff(curve) for curve in curves]))
    assert np.mean(changes > 0.1) < 0.005


def test_some_episodes_regress_and_recover(success, curves):
    regressed = np.array([np.max(np.maximum.accumulate(c) - c) > 0.1 for c in curves])
    assert np.mean(regressed & success) > 0.15


def test_failures_end_at_every_level_of_progress(success, curves):
    last = np.array([curve[-1] for curve in curves])[~success]
    assert np.histogram(last, bins=4, range=(0, 1))[0].min() >= 3


def test_a_disturbed_carton_costs_successes_of_both_sources_points(labels, success):
    scores, collided = labels["score"].astype(int), labels["collision"] == "true"
    for source in ("teleop", "policy"):
        among = success & (labels["source"] == source)
        assert scores[among & collided].mean() < scores[among & ~collided].mean() - 1


def test_the_manual_shows_the_make_up_as_measured():
    console = Console(width=100, record=True)
    console.print(summary_table(SAMPLE))
    manual = (Path(__file__).parents[3] / "docs/simulator.md").read_text(encoding="utf-8")
    assert " ".join(console.export_text().split()) in " ".join(manual.split())


def test_every_episode_starts_on_a_key_frame(curves):
    (video,) = SAMPLE.glob("videos/*/*/*.mp4")
    with av.open(video) as container:
        packets = [packet for packet in container.demux() if packet.size]
        key_frames = {round(p.pts * p.time_base * FPS) for p in packets if p.is_keyframe}
    episodes = pq.read_table(SAMPLE / "meta/episodes/chunk-000/file-000.parquet")
    assert len(packets) == sum(map(len, curves))
    assert set(episodes["dataset_from_index"].to_pylist()) <= key_frames


def test_each_task_has_wordings_of_each_type_with_some_kept_for_testing():
    rows = read_table("wordings.csv")
    assert rows == wording_rows()
    assert len({row["wording"] for row in rows} | {t.instruction for t in TASKS}) == len(rows) + 4
    assert {row["author"] for row in rows} == {"model-written"}
    near_misses = {(r["instruction"], r["split"]) for r in rows if r["same_task"] == "no"}
    assert len(near_misses) == 2 * len(TASKS)
    rows = [row for row in rows if row["same_task"] == "yes"]
    assert Counter((row["instruction"], row["type"], row["split"]) for row in rows) == {
        (task.instruction, wording_type, split): count
        for task in TASKS
        for wording_type in ("lexical", "syntactic", "goal", "chinese")
        for split, count in (("train", 12 if wording_type == "chinese" else 4), ("test", 2))
    }
