"""Audits by tiny judges. They have learned nothing, so their verdicts are not what is tested."""

import json
import runpy
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from safetensors.torch import load_file, save_file

import densejudge
from densejudge import Grade, UserError, load_judge, opd, read_episodes
from densejudge.data_prep.episodes.splits import recording_digests
from densejudge.data_prep.readers.settings import ReadSettings
from densejudge.eval.audit import main
from densejudge.eval.rollouts import cached_judge, judges
from densejudge.eval.rollouts.cache import ResultCache
from densejudge.eval.rollouts.reading import read_rollouts
from densejudge.eval.rollouts.settings import AuditSettings
from densejudge.models.checkpoint import read_card, write_card
from densejudge.models.grader.judge import Grader
from densejudge.models.prm.judge import PrmJudge
from densejudge.train import autoeval_s
from densejudge.train import prm as train_prm
from tests.support.datasets import (
    LEFT,
    block_frames,
    change_column,
    damage_midway,
    png,
    write_blocks,
    write_graded_blocks,
    write_jsonl,
    write_video,
)

pytestmark = pytest.mark.usefixtures("in_a_hurry")


@pytest.fixture(scope="module")
def prm(flags, tmp_path_factory):
    folder = tmp_path_factory.mktemp("prm") / "run"
    train_prm.main(flags(folder))
    return folder


@pytest.fixture(scope="module")
def grader(flags, tmp_path_factory):
    folder = tmp_path_factory.mktemp("grader")
    data = write_graded_blocks(folder / "data")
    autoeval_s.main(flags(folder / "run", data=data, frames_per_example=None, key_frames=2))
    return folder / "run"


def film(path, seed):
    return write_video(path, block_frames([0.5 - step / 30 for step in range(14)], seed))


@pytest.fixture
def cases(tmp_path):
    return [
        {"case_id": n, "task": LEFT, "policy": "act", "video": film(tmp_path / f"{n}.mp4", n).name}
        for n in range(3)
    ]


@pytest.fixture
def asked(monkeypatch):
    """The episodes that the PRM has read."""
    ids, read_many = [], PrmJudge.read_many

    def counted(self, episodes, frames):
        ids.extend(episode.id for episode in episodes)
        return read_many(self, episodes, frames)

    monkeypatch.setattr(PrmJudge, "read_many", counted)
    return ids


def record_batches(monkeypatch, judge_class, method, refuse=None):
    """The ids of each batch that the method gets. It raises on the episode to `refuse`."""
    batches, original = [], getattr(judge_class, method)

    def recorded(self, episodes, *more):
        batches.append("".join(episode.id for episode in episodes))
        if refuse and refuse in batches[-1]:
            raise UserError("it cannot be read")
        return original(self, episodes, *more)

    monkeypatch.setattr(judge_class, method, recorded)
    return batches


def test_judges_get_batches_of_the_episodes_that_are_not_stored(
    audit, cases, prm, grader, monkeypatch
):
    read = record_batches(monkeypatch, PrmJudge, "read_many")
    graded = record_batches(monkeypatch, Grader, "grade_many")
    flags = ["--judge", prm, "--judge", grader, "--smoothing", 0, "--success_threshold", 1]
    audit(cases[1:2], *flags)
    resumed = audit(cases, *flags).episodes
    audit(cases, *flags)
    whole = audit(cases, *flags, into="whole").episodes
    assert read == graded == ["1", "02", "012"]
    for name in ("MP", "score"):
        values = [float(row[name]) for row in whole.values()]
        assert [float(row[name]) for row in resumed.values()] == pytest.approx(values, abs=1e-4)


def test_an_episode_that_the_grader_refuses_costs_only_its_own_grade(
    audit, cases, prm, grader, monkeypatch
):
    read = record_batches(monkeypatch, PrmJudge, "read_many")
    record_batches(monkeypatch, Grader, "grade_many", refuse="1")
    rows = audit(cases, "--judge", prm, "--judge", grader).episodes
    assert [row["grade_error"] for row in rows.values()] == ["", "it cannot be read", ""]
    assert [bool(row["score"]) for row in rows.values()] == [True, False, True]
    assert all(row["MP"] for row in rows.values())
    assert read == ["012"]

    rows = audit(cases, "--judge", grader, into="alone").episodes
    assert {id: row["left_out"] for id, row in rows.items() if not row["score"]} == {
        "1": "it cannot be read"
    }


def test_the_figures_are_those_of_each_judge(audit, cases, prm, grader, tmp_path):
    flags = ["--smoothing", 0, "--success_threshold", 1]
    row = audit(cases, "--judge", grader, "--judge", prm, *flags).episodes["1"]
    episode = read_episodes(tmp_path / "cases.jsonl")[1]
    expected = opd(load_judge(prm).progress(episode, [5, 10, 13]))
    expected["score"] = load_judge(grader).grade(episode).score
    assert {name: float(row[name]) for name in expected} == pytest.approx(expected, abs=1e-5)


def test_a_judged_success_completes_the_curve_only_if_asked(audit, cases, prm):
    flags = [cases, "--judge", prm, "--success_threshold", 0]
    row = audit(*flags, "--success_completes").episodes["0"]
    assert (row["M100"], row["seconds_to_success"]) == ("1.0", "0.5")
    row = audit(*flags).episodes["0"]
    assert (row["M100"], row["success"]) == ("0.0", "true")


def test_the_audit_and_the_grade_give_one_verdict(audit, cases, prm, tmp_path):
    judge = load_judge(copy := shutil.copytree(prm, tmp_path / "judge"))
    write_jsonl(tmp_path / "cases.jsonl", cases)
    episodes = read_episodes(tmp_path / "cases.jsonl")
    chances = sorted(grade.p_success for grade in judge.grade_many(episodes))
    judge.card.calibration.success_threshold = (chances[0] + chances[1]) / 2
    write_card(copy, judge.card)
    verdicts = [row["success"] == "true" for row in audit(cases, "--judge", copy).episodes.values()]
    assert verdicts == [grade.success for grade in judge.grade_many(episodes)]
    assert sum(verdicts) == 2


def test_the_judges_own_verdict_and_the_unfamiliar_share_come_first(audit, cases, prm, capsys):
    cases[0]["task"] = "bake a cake"
    output = audit(cases, "--judge", prm)
    head = capsys.readouterr().out.partition("ranked by")[0]
    verdict = json.loads((prm / "scorecard.json").read_text())["verdict"]
    for text in (head, (output.folder / "report.html").read_text()):
        assert verdict["success"]["reason"] in text
        assert "1 has an unfamiliar task" in text
    assert output.episodes["0"]["familiar"] == "false"


def test_an_interrupted_audit_goes_on_and_ends_the_same(audit, cases, prm, asked, monkeypatch):
    monkeypatch.setattr(judges, "BATCH_SIZE", 2)
    whole = audit(cases, "--judge", prm, into="whole")
    read_many = PrmJudge.read_many

    def interrupted(self, episodes, frames):
        if episodes[0].id == "2":
            raise KeyboardInterrupt
        return read_many(self, episodes, frames)

    with monkeypatch.context() as patch:
        patch.setattr(PrmJudge, "read_many", interrupted)
        with pytest.raises(KeyboardInterrupt):
            audit(cases, "--judge", prm)
    asked.clear()
    resumed = audit(cases, "--judge", prm)
    assert (asked, resumed.episodes) == (["2"], whole.episodes)

    for file in resumed.folder.glob("judgements/*"):
        file.write_bytes(file.read_bytes()[:20])
    assert audit(cases, "--judge", prm).episodes == whole.episodes


@pytest.mark.parametrize("change", ["video", "wrist_video", "goal_image", "task"])
def test_a_changed_recording_is_judged_again(audit, cases, prm, asked, tmp_path, change):
    cases[1] |= {"wrist_video": film(tmp_path / "wrist.mp4", 7).name, "goal_image": "goal.png"}
    (tmp_path / "goal.png").write_bytes(png(block_frames([0])[0]))
    audit(cases, "--judge", prm)
    if change == "task":
        cases[1]["task"] = "move the block"
    elif change == "goal_image":
        (tmp_path / "goal.png").write_bytes(png(block_frames([1])[0]))
    else:
        film(tmp_path / cases[1][change], 8)
    asked.clear()
    audit(cases, "--judge", prm)
    assert asked == ["1"]


def test_another_rate_or_other_weights_reuse_nothing(audit, cases, prm, asked, tmp_path):
    judge = shutil.copytree(prm, tmp_path / "judge")
    audit(cases, "--judge", judge)
    output = audit(cases, "--judge", judge, "--rate", 5)
    weights = load_file(judge / "model.safetensors")
    save_file({name: weight * 2 for name, weight in weights.items()}, judge / "model.safetensors")
    with pytest.raises(UserError, match="an audit by another judge"):
        audit(cases, "--judge", judge)
    for file in output.folder.glob("*.*"):  # as if it had been interrupted
        file.unlink()
    audit(cases, "--judge", judge)
    assert asked == ["0", "1", "2"] * 3


@pytest.mark.parametrize("elsewhere", [False, True])
def test_labels_recalibrate_without_loading_a_judge(
    audit, cases, prm, tmp_path, monkeypatch, elsewhere
):
    sheet = audit(cases, "--judge", prm).folder / "to_label.csv"
    sheet.write_text(sheet.read_text().replace("?", "yes", 1).replace("?", "no"))
    monkeypatch.delattr(cached_judge, "load_judge")
    folder = tmp_path / "new" if elsewhere else sheet.parent
    flags = ["--judge", prm, "--labels", sheet, *(["--output_dir", folder] if elsewhere else [])]
    main(list(map(str, [tmp_path / "cases.jsonl", *flags])))
    assert "Fitted to 3 labels" in (folder / "audit.json").read_text()


def test_training_episodes_are_left_out_under_any_name_and_counted(audit, blocks, prm, tmp_path):
    renamed = shutil.copytree(blocks, tmp_path / "renamed")
    write_jsonl(renamed / "labels.jsonl", [{"episode": n, "success": True} for n in range(16)])
    test = set(json.loads((prm / "split.json").read_text())["test"])
    flags = [renamed, "--judge", prm, "--success_threshold", 0.5]
    output = audit(*flags)
    assert set(output.episodes) == test
    assert len(output.record["seen_by_judge"]) == 16 - len(test)
    assert f"on {16 - len(test)} of the 16 episodes" in output.notes
    assert set(audit(*flags, "--held_out").episodes) == test
    assert set(densejudge.audit(renamed, judge=load_judge(prm)).episodes.episode) == test

    output = audit(*flags, "--held_out", "false")
    assert len(output.episodes) == 16
    assert {id for id, row in output.episodes.items() if not row["seen_in"]} == test
    assert output.record["agreement"]["The PRM"]["successes"] == len(test)


def test_a_clip_of_a_recording_that_the_judge_was_trained_on_is_left_out(cases, prm, tmp_path):
    rollouts = read_rollouts([str(write_jsonl(tmp_path / "cases.jsonl", cases))], ReadSettings())
    first, *others = rollouts.kept
    clip = replace(first.episode, labels=replace(first.labels, trajectory="lab/take-7"))
    rollouts = replace(rollouts, kept=[replace(first, episode=clip), *others])
    card = read_card(copy := shutil.copytree(prm, tmp_path / "judge"))
    card.training.related = recording_digests(clip)[1:]
    write_card(copy, card)
    judge = judges.AuditJudges.of([str(copy)])
    judged, _ = judge.judge(rollouts, AuditSettings(), ResultCache(None))
    assert [rollout.id for rollout in judged.seen_by_judge] == ["0"]
    with pytest.raises(UserError, match="include these with --held_out false"):
        judge.judge(replace(rollouts, kept=rollouts.kept[:1]), AuditSettings(), ResultCache(None))


def test_the_rabc_export_has_the_training_episodes_that_the_figures_leave_out(
    audit, blocks, prm, tmp_path
):
    data, first = shutil.copytree(blocks, tmp_path / "data"), 0
    for path in sorted(data.glob("data/*/*.parquet")):
        frames = pq.read_metadata(path).num_rows
        change_column(path, "index", range(first, first + frames))
        first += frames
    output = audit(data, "--judge", prm, "--rabc", "--frame_size", 0)
    assert set(output.episodes) == set(json.loads((prm / "split.json").read_text())["test"])
    progress = pq.read_table(output.folder / "rabc/data.parquet")["progress_sparse"]
    assert np.isfinite(progress.to_numpy()).all()


def test_without_the_general_judges_encoder_an_unlabelled_audit_stops(audit, cases):
    cases[0]["label"] = "success"
    with pytest.raises(UserError, match=r"general judge could not be used.*--judge none"):
        audit(cases)


def test_what_a_judge_cannot_watch_is_left_out(audit, cases, prm, tmp_path):
    damage_midway(tmp_path / "1.mp4")
    cases[2] = {"case_id": 2, "task": LEFT, "policy": "act", "progress": [0.5]}
    output = audit(cases, "--judge", prm)
    assert "the video is broken" in output.episodes["1"]["left_out"]
    assert "no video" in output.episodes["2"]["left_out"]
    assert output.overall["act"]["MP"] == output.episodes["0"]["MP"]


def test_a_grade_with_no_verdict_is_counted_and_is_in_no_mean(audit, cases, grader, monkeypatch):
    grades = {
        "0": Grade(score=8, success=True, p_success=0.9, reasoning="=it went\nwell"),
        "1": Grade(score=4, success=False, p_success=0.2),
        "2": Grade(error="the answer broke off"),
    }
    monkeypatch.setattr(Grader, "grade_many", lambda _, batch: [grades[e.id] for e in batch])
    output = audit(cases, "--judge", grader)
    act, failed = output.overall["act"], output.episodes["2"]
    assert (act["score"], act["success"], act["success_n"]) == ("6.0", "0.5", "2")
    assert (failed["success"], failed["grade_error"]) == ("", "the answer broke off")
    assert output.episodes["0"]["reasoning"] == "'=it went\nwell"
    assert "no verdict on 1 of 3" in output.notes


def test_a_fault_of_the_judges_is_not_blamed_on_the_episodes(audit, cases, prm, tmp_path):
    with pytest.raises(UserError, match="both PRMs"):
        audit(cases, "--judge", prm, "--judge", prm)
    broken = shutil.copytree(prm, tmp_path / "broken")
    (broken / "model.safetensors").write_text("cut")
    with pytest.raises(UserError, match=r"^\S+safetensors: the weights are missing or broken"):
        audit(cases, "--judge", broken)


def test_the_comparison_with_true_progress_runs_on_unseen_episodes(prm, tmp_path, capsys):
    script = runpy.run_path(Path(__file__).parents[3] / "scripts/audit_against_truth.py")
    data = write_blocks(tmp_path / "fresh", count=3, seed=5)
    script["main"](list(map(str, [data, "--judge", prm, "--output_dir", tmp_path / "out"])))
    assert "fresh, with idle tails: 3 episodes" in capsys.readouterr().out


def test_the_rabc_export_with_only_a_grader_is_refused_before_any_grading(blocks, grader, tmp_path):
    with pytest.raises(UserError, match="Give a PRM"):
        main([str(blocks), "--judge", str(grader), "--rabc", "--output_dir", str(tmp_path / "out")])
    assert not (tmp_path / "out").exists()


def test_a_labelled_failure_that_the_judge_passes_is_neither_completed_nor_cut(audit, cases, prm):
    cases[0]["label"] = "failure"
    flags = ["--judge", prm, "--success_completes", "--success_threshold", 0]
    row = audit(cases, *flags).episodes["0"]
    strict = audit(cases, "--judge", prm, "--success_threshold", 1).episodes["0"]
    assert (row["judged_success"], strict["judged_success"], row["M100"]) == (
        "true",
        "false",
        "0.0",
    )
    assert all(row[name] == strict[name] for name in ("MP", "PPL", "STR"))


def test_episodes_that_the_judge_was_trained_on_neither_fit_a_threshold_nor_are_offered(
    audit, blocks, prm, tmp_path
):
    test = set(json.loads((prm / "split.json").read_text())["test"])
    assert {
        row["episode"]
        for row in audit(blocks, "--judge", prm, "--held_out", "false").table("to_label.csv")
    } == test
    rows = [{"episode": n, "success": str(n) in test} for n in range(16)]
    labels = write_jsonl(tmp_path / "known.jsonl", rows)
    assert (
        "threshold stays"
        in audit(
            blocks, "--judge", prm, "--labels", labels, "--recalibrate", "--held_out", "false"
        ).notes
    )


def test_an_untuned_backbone_gives_curves_alone_and_only_grades_beside_a_prm(
    audit, cases, backbones, prm, tmp_path
):
    alone = audit(cases[:1], "--judge", backbones["smolvlm"], "--smoothing", 0).episodes["0"]
    [episode] = read_episodes(tmp_path / "cases.jsonl")
    curve = load_judge(backbones["smolvlm"]).progress(episode, [5, 10, 13])
    assert float(alone["MP"]) == pytest.approx(curve.max(), abs=1e-5)
    assert "the answer is broken" in alone["grade_notes"]
    both = audit(cases[:1], "--judge", backbones["smolvlm"], "--judge", prm, into="both")
    assert both.episodes["0"]["score"] == alone["score"]
    assert both.episodes["0"]["MP"] != alone["MP"]


def test_a_reasoners_broken_answer_disagrees_with_its_label(audit, cases, grader, monkeypatch):
    broken = Grade(error="the answer is broken", reasoning="<think>")
    monkeypatch.setattr(Grader, "grade_many", lambda _, batch: [broken] * len(batch))
    output = audit([cases[0] | {"label": "success"}], "--judge", grader)
    [agreement] = output.record["agreement"].values()
    assert (agreement["successes"], agreement["missed_successes"]) == (1, 1)


def test_numbered_videos_are_audited_under_the_instruction_that_is_given(prm, audit, tmp_path):
    for number in range(2):
        film(tmp_path / f"act/ep{number}.mp4", number)
    with pytest.raises(UserError, match=r"no instruction\. Give the task as --instruction"):
        audit(tmp_path / "act", "--judge", prm)
    left, right = (
        audit(tmp_path / "act", "--judge", prm, "--instruction", text).episodes["ep0"]
        for text in (LEFT, "stack the cups")
    )
    assert (left["task"], right["task"]) == (LEFT, "stack the cups")
    assert left["MP"] != right["MP"]


def test_a_to_label_file_that_was_never_written_is_explained(cases, audit, tmp_path):
    with pytest.raises(UserError, match="writes it only if its episodes have no outcomes"):
        audit(cases, "--labels", tmp_path / "to_label.csv")
