"""LeRobot's own package reads what densejudge writes, and the other way round."""

import json
import os
import shutil
import subprocess

import pyarrow.parquet as pq
import pytest

from densejudge import load_judge, read_episodes
from densejudge.data_prep.tables.rows import read_rows
from densejudge.eval import audit, curate
from tests.deploy.test_serving import serving
from tests.support.runs import ROOT

pytestmark = pytest.mark.skipif(
    "LEROBOT_PYTHON" not in os.environ,
    reason="LEROBOT_PYTHON does not name a Python that has LeRobot and the client",
)


def test_scores_episode_lists_subtasks_and_the_client(real_data, trained_on, backbones, tmp_path):
    run = str(trained_on(backbones["smolvlm"]))
    data = shutil.copytree(real_data / "stamped-v3", tmp_path / "data")
    episodes = read_episodes(data)
    common = [str(data), "--cameras", episodes[0].cameras[0], "--judge"]
    rabc = ["--rabc", "--repo_id", "lab/stamped"]
    audit.main([*common, run, *rabc, "--output_dir", str(tmp_path / "audit")])
    curate.main([*common, run, "--drop_worst", "0.4", "--output_dir", str(tmp_path / "curated")])
    shutil.copytree(tmp_path / "audit/rabc/data/scores", data / "scores")
    listing = tmp_path / "curated/episodes.json"

    with serving(load_judge(run)) as url:
        script = [os.environ["LEROBOT_PYTHON"], "-I", ROOT / "tests/support/inside_lerobot.py"]
        theirs = json.loads(subprocess.check_output([*script, data, listing, url]).splitlines()[-1])

    kept = json.loads(listing.read_text())
    assert (len(kept), theirs["kept_frames"]) == (3, sum(len(episodes[at]) for at in kept))
    written = pq.read_table(tmp_path / "audit/rabc/data.parquet")["progress_sparse"].to_pylist()
    assert theirs["progress"] == pytest.approx(written)
    assert theirs["weights_are_finite"]
    live = load_judge(run).watch("Count.")
    watched = [live.step(frame).progress for frame in episodes[0].frames([0, 20])]
    assert theirs["watched"] == pytest.approx(watched, abs=0.01)  # the decoders differ

    audit.main([*common, str(data / "scores/clock.parquet"), "--output_dir", str(tmp_path / "c")])
    rows = read_rows(tmp_path / "c/episodes.csv", "mp")
    assert [float(row.text("mp")) for row in rows] == pytest.approx([1] * 5, abs=0.05)
    stages = read_episodes(data)[1].labels.stages
    assert [(s.name, s.start) for s in stages] == [("reach", 0), ("grasp", 12), ("place", 25)]
