import json
import shutil
import zipfile
from collections import Counter

import huggingface_hub
import numpy as np
import pytest

from densejudge import UserError, load_judge, read_episodes
from densejudge.data_prep.readers.benchmarks.robopulse import HOPS, PUBLISHED_ID, read_robopulse
from densejudge.data_prep.tables.wordings import text_hash
from densejudge.eval.scorecard.render import model_card
from densejudge.eval.scorecard.robopulse import predicted_hops, robopulse_section
from densejudge.eval.scorecard.scorer import SUBSET_ROWS, HeldOut, Scorer
from densejudge.eval.scorecard.settings import ScorecardSettings
from densejudge.models.checkpoint import Training
from tests.support.datasets import numbered_frames, numbers_on, png, write_jsonl
from tests.support.judges import ScriptedJudge

READS_THE_NUMBER = ScriptedJudge(lambda episode: numbers_on(episode.frames([0, 1])))


@pytest.fixture
def layout(tmp_path):
    """216 rows from 9 sources. Each image shows a number, and further along is higher."""
    with zipfile.ZipFile(tmp_path / "images.zip", "w") as archive:
        for number, frame in enumerate(numbered_frames(10)):
            archive.writestr(f"images/{number}.png", png(frame))
    rows = []
    for n in range(216):
        forward = n % 2 == 0
        numbers = [0, 9, *([1, 2, 3, 4, 5, 6] if forward else [4, 5, 6, 1, 2, 3])]
        rows.append(
            {
                "id": f"row{n}",
                "task": "count",
                "image_dataset": f"source{n // 24}",
                "image": [f"images/{number}.png" for number in numbers],
                "conversations": [{}, {"value": f"<score>{'+1' if forward else '-1'}</score>"}],
                "hop_category": HOPS[n // 2 % 3],
            }
        )
    (tmp_path / "RoboPulse.json").write_text(json.dumps(rows))
    return tmp_path


def edit_rows(folder, edit):
    rows = json.loads((folder / "RoboPulse.json").read_text())
    edit(rows)
    (folder / "RoboPulse.json").write_text(json.dumps(rows))
    return read_robopulse(str(folder))


def test_each_of_a_rows_eight_images_has_its_place(layout):
    pair = read_robopulse(str(layout)).pairs[0]
    assert numbers_on(np.stack([pair.after.frames([0])[0], pair.before.goal])) == [0, 9]
    states = [e.frames([1], camera)[0] for e in (pair.before, pair.after) for camera in e.cameras]
    assert numbers_on(np.stack(states)) == [1, 2, 3, 4, 5, 6]


def test_swapping_before_and_after_flips_every_prediction(trained, real_data, tmp_path):
    def swap(rows):
        for row in rows:
            row["image"][2:] = row["image"][5:] + row["image"][2:5]

    for file in (real_data / "robopulse-layout").iterdir():
        shutil.copyfile(file, tmp_path / file.name)
    judge = load_judge(trained)
    straight = predicted_hops(judge, read_robopulse(str(tmp_path)).pairs)
    swapped = predicted_hops(judge, edit_rows(tmp_path, swap).pairs)
    assert (np.sign(straight) * np.sign(swapped)).tolist() == [-1] * 12


@pytest.mark.parametrize("constant", [0.5, np.nan])
def test_a_tie_or_no_answer_is_wrong(layout, constant):
    section = robopulse_section(
        ScriptedJudge(lambda _: [constant] * 2), read_robopulse(str(layout)), 6
    )
    assert (section["accuracy"]["all"], section["n"]) == (0, 6)


def test_the_subset_is_stratified_and_does_not_depend_on_row_order(layout):
    subset = read_robopulse(str(layout)).subset(SUBSET_ROWS)
    assert set(Counter((p.source, p.hop, p.forward) for p in subset).values()) == {2}
    assert [p.id for p in edit_rows(layout, list.reverse).subset(SUBSET_ROWS)] == [
        p.id for p in subset
    ]


@pytest.mark.slow
def test_published_figures_stand_only_beside_the_whole_published_benchmark(layout, monkeypatch):
    monkeypatch.setattr(huggingface_hub, "snapshot_download", lambda *_, **__: layout)
    published, other = read_robopulse(PUBLISHED_ID), read_robopulse(str(layout))
    whole = robopulse_section(READS_THE_NUMBER, published, None)
    assert whole["accuracy"] == {"small": 1, "medium": 1, "large": 1, "all": 1}
    assert (len(whole["by_source"]), whole["published"]["Robo-Dopamine"]) == (9, 0.83)
    for benchmark, rows, note in [(published, 12, "fixed subset"), (other, None, "other data")]:
        section = robopulse_section(READS_THE_NUMBER, benchmark, rows)
        assert "published" not in section
        assert note in section["notes"][0]


def test_bad_rows_are_counted_and_a_row_with_no_hop_size_counts_overall(layout):
    def spoil(rows):
        del rows[4:], rows[0]["hop_category"]
        rows[1]["image"][2] = "images/gone.png"
        rows[2]["image"][2] = "../outside.png"
        rows[3]["conversations"] = []

    section = robopulse_section(READS_THE_NUMBER, edit_rows(layout, spoil), None)
    assert (section["n"], section["dropped"]) == (1, 3)
    assert section["accuracy"] == {"small": None, "medium": None, "large": None, "all": 1}


def test_only_the_default_benchmark_may_be_missing(tmp_path):
    status = Scorer(ScorecardSettings()).scorecard(READS_THE_NUMBER, HeldOut("", []), {})[
        "robopulse"
    ]["status"]
    assert status.startswith(f"not run: {PUBLISHED_ID} could not be downloaded")
    assert "--robopulse" in status
    with pytest.raises(UserError, match="typo"):
        Scorer(ScorecardSettings(robopulse=str(tmp_path / "typo")))


@pytest.mark.slow
def test_rows_that_overlap_training_are_counted_and_the_rest_scored_apart(layout):
    def vary(rows):
        for row in rows[:24]:
            row["image_dataset"] = "droid_oxe"
        for row in rows[20:30]:
            row["task"] = "Stack the cups."
        for row in rows[30:36]:
            row["image"][1] = "images/8.png"
        for row in rows[:36]:  # so the judge is wrong on just these
            row["image"][2:] = row["image"][5:] + row["image"][2:5]

    benchmark, judge = edit_rows(layout, vary), ScriptedJudge(READS_THE_NUMBER.curve)
    untouched = robopulse_section(judge, benchmark, 12)
    assert (untouched["overlap"]["rows"], "without_overlap" in untouched) == (0, False)

    record = json.loads((layout / "RoboPulse.json").read_text())[30]
    record["conversations"][1]["value"] = "<score>-50%</score>"
    [trajectory] = read_episodes(write_jsonl(layout / "training.jsonl", [record]))
    judge.card.training = Training(
        datasets=["lerobot/droid_100"], wordings=[text_hash("stack the cups")]
    )
    scorer = Scorer(ScorecardSettings(robopulse=str(layout)))
    scorecard = scorer.scorecard(judge, HeldOut("", []), {trajectory.fingerprint: "train"})
    section = scorecard["robopulse"]
    assert section["overlap"] == {
        "rows": 36,
        "by_cause": {"trajectory": 6, "instruction": 10, "source": 24},
        "sources": ["droid_oxe"],
    }
    assert section["accuracy"]["all"] == pytest.approx(180 / 216)
    assert "| without overlap, all | 1.000 | none | 180 |" in model_card(scorecard)

    judge.card.training.wordings.append(text_hash("count"))
    section = robopulse_section(judge, benchmark, 12)
    assert "without_overlap" not in section
    assert "No row is left" in section["notes"][-1]
