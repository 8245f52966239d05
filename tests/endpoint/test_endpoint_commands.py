"""Every command takes `openai:MODEL`, says first what it will send, and pays for nothing twice."""

import json
import re

import pandas as pd
import pytest

from densejudge import UserError, audit, read_episodes
from densejudge.data_prep.episodes.episode import ModelLabels
from densejudge.eval import checkpoint, curate, label, score
from tests.support.datasets import graded_blocks, write_jsonl, write_video
from tests.support.endpoint import KEY, MODEL, completion, error

NAME = f"openai:{MODEL},image_size=64"
OUTCOMES = [True, True, False, False] * 2
REFUSAL = completion(None, refusal="I cannot help with that.")


@pytest.fixture(autouse=True)
def quick_figures(monkeypatch):
    monkeypatch.setattr("densejudge.eval.figures.bootstrap.RESAMPLES", 20)
    monkeypatch.setattr("densejudge.eval.scorecard.baselines.TREES", 2)


@pytest.fixture(scope="module")
def rollouts(tmp_path_factory):
    """`manifest.jsonl` has no outcomes, and `known.jsonl` has them."""
    root, rows, known = tmp_path_factory.mktemp("rollouts"), [], []
    for number, (frames, task, _, labels) in enumerate(graded_blocks(8)):
        write_video(root / f"{number}.mp4", frames)
        rows.append({"video": f"{number}.mp4", "task": task, "policy": "ab"[number % 2]})
        known.append(rows[-1] | labels)
    write_jsonl(root / "manifest.jsonl", rows)
    write_jsonl(root / "known.jsonl", known)
    return root


def run(command, *words):
    command.main(list(map(str, words)))


def run_score(data, folder):
    run(score, data, "--judge", NAME, "--output_dir", folder)
    return pd.read_csv(folder / "verdicts.csv")["success"].tolist()


def run_audit(data, folder):
    return audit(data, NAME, output_dir=folder).episodes["judged_success"].tolist()


def run_scorecard(data, folder):
    run(
        checkpoint,
        NAME,
        "--data",
        data / "known.jsonl",
        "--robopulse",
        "none",
        "--output_dir",
        folder,
    )
    scorecard = json.loads((folder / "scorecard.json").read_text())
    assert scorecard["progress"]["success"]["auc"]["value"] == 1
    assert scorecard["eval_actions"]["parsed"]["value"] == 1
    return pd.read_csv(folder / "predictions.csv")["success"].tolist()


def run_label(data, folder, name=NAME):
    folder.mkdir(exist_ok=True)
    run(label, data, "--judge", name, "--output", folder / "taught.csv")
    return pd.read_csv(folder / "taught.csv")["model_success"].tolist()


@pytest.mark.parametrize("command", [run_score, run_audit, run_scorecard, run_label])
def test_a_command_says_first_what_it_sends_and_a_second_run_sends_nothing(
    endpoint, rollouts, tmp_path, caplog, capsys, command
):
    was_said = []
    endpoint.interfere = lambda asked: was_said.append(asked.is_probe or "Sending" in caplog.text)
    assert command(rollouts, tmp_path / "first") == OUTCOMES
    sent = endpoint.with_frames
    assert all(was_said)
    assert re.findall(
        r"Sending (\d+) request\(s\) with (\d+) image\(s\) to (.*)\.", caplog.text
    ) == [
        (
            str(len(sent)),
            str(sum(len(asked.images) for asked in sent)),
            f"openai:{MODEL} at 127.0.0.1:{endpoint.server_port}",
        )
    ]
    endpoint.asked.clear()
    assert (command(rollouts, tmp_path / "second"), endpoint.asked) == (OUTCOMES, [])
    written = b"".join(file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())
    assert KEY not in written.decode(errors="replace") + caplog.text + capsys.readouterr().out


def test_it_can_be_the_other_judge_of_a_comparison(endpoint, rollouts, tmp_path):
    flags = ["--data", rollouts / "known.jsonl", "--sections", "progress", "--scored_frames", 4]
    run(
        checkpoint,
        NAME,
        "--against",
        f"{NAME},probabilities=false",
        *flags,
        "--output_dir",
        tmp_path / "out",
    )
    against = json.loads((tmp_path / "out/scorecard.json").read_text())["against"]
    assert against["success_accuracy"]["baselines"] == {"this": 1, "other": 1}
    assert {"percentage" in asked.text for asked in endpoint.with_frames} == {True, False}


def test_curation_drops_failures_and_keeps_an_episode_with_a_refused_frame(
    endpoint, rollouts, tmp_path
):
    def refuse_the_start(asked):
        return "left" in asked.text and len(asked.images) == 2 and REFUSAL

    endpoint.interfere = refuse_the_start
    run(curate, rollouts, "--judge", NAME, "--output_dir", tmp_path / "out")
    kept = json.loads((tmp_path / "out/episodes.json").read_text())
    assert kept == ["0", "1", "2", "4", "5", "6"]  # 2 and 6 fail too, but have gaps


def test_in_an_audit_a_refusal_is_no_verdict_and_a_rate_limit_is_asked_again(
    endpoint, rollouts, tmp_path, caplog
):
    def fail_at_the_end_of_successes(asked):
        if not asked.is_probe and asked.progress > 0.95:
            return REFUSAL if "left" in asked.text else error(429, "Slow down.")
        return None

    endpoint.interfere = fail_at_the_end_of_successes
    assert run_audit(rollouts, tmp_path / "out") == [pd.NA, pd.NA, False, False] * 2
    assert "2 answer(s) of" in caplog.text
    endpoint.interfere = lambda _: None
    assert run_audit(rollouts, tmp_path / "out") == [pd.NA, True, False, False] * 2


def test_a_run_stops_when_the_server_goes_down_and_then_goes_on(
    endpoint, rollouts, tmp_path, monkeypatch
):
    monkeypatch.setattr("densejudge.models.prompted.endpoint.session.MAX_UNANSWERED_IN_A_ROW", 3)
    name = f"{NAME},retries=0,concurrency=1"
    endpoint.interfere = lambda _: len(endpoint.with_frames) > 10 and error(503, "Down.")
    with pytest.raises(UserError, match=r"3 requests in a row failed.*go on where it stopped"):
        run_label(rollouts, tmp_path, name)
    assert (len(endpoint.with_frames), (tmp_path / "taught.csv").exists()) == (13, False)
    endpoint.interfere = lambda _: None
    assert run_label(rollouts, tmp_path, name) == OUTCOMES
    assert len(endpoint.with_frames) == 13 + 6


def test_labels_are_marked_and_stand_beside_all_that_people_wrote(
    endpoint, rollouts, tmp_path, capsys
):
    mine, table = tmp_path / "mine.csv", tmp_path / "taught.csv"
    mine.write_text(
        "episode,success,score,reasoning,Operator\n0,no,,,=Ann\n1,yes,100,Neat.,Bo\n2,,0,,\n"
    )
    run(
        label,
        rollouts,
        "--judge",
        NAME,
        "--labels",
        mine,
        "--score_scale",
        "0-100",
        "--output",
        table,
    )
    first, second, third, *_ = (
        e.labels for e in read_episodes(rollouts, table, score_scale="0-100")
    )
    assert (first.success, first.by_model.success) == (False, True)
    assert first.other_columns == {"Operator": "=Ann"}
    assert (second.score, second.reasoning, second.by_model) == (10, "Neat.", None)
    assert (third.success, third.score) == (None, 1)
    assert third.by_model == ModelLabels(
        NAME, False, 2, "wrong place", "The block went the other way."
    )
    assert "agrees with 0 of the 1 known outcomes" in capsys.readouterr().out
    with pytest.raises(UserError, match="it exists, and is left as it is"):
        run(label, rollouts, "--judge", NAME, "--output", table)


def test_reasons_for_the_other_outcome_are_not_written_as_labels(endpoint, rollouts, tmp_path):
    text = "<reasoning>Fine.</reasoning>\nsuccess: yes.\ncause: none.\nscore: 9.\nsource: policy."
    endpoint.interfere = lambda asked: asked.is_grade and completion(text)
    assert run_label(rollouts, tmp_path) == OUTCOMES
    table = pd.read_csv(tmp_path / "taught.csv")
    assert table["model_score"].notna().tolist() == OUTCOMES
    assert table["model_reasoning"].notna().tolist() == OUTCOMES


def test_a_judge_that_gives_no_verdict_writes_no_table(endpoint, rollouts, tmp_path):
    endpoint.interfere = lambda asked: not asked.is_probe and REFUSAL
    with pytest.raises(UserError, match=r"labelled no episode.*the model refused"):
        run_label(rollouts, tmp_path / "out")
    assert list((tmp_path / "out").iterdir()) == []


@pytest.mark.slow
@pytest.mark.parametrize("backbone", ["smolvlm"], indirect=True)
def test_a_checkpoint_labels_too_and_goes_on_after_an_interruption(
    trained, blocks, tmp_path, monkeypatch
):
    words = [blocks, "--judge", trained, "--success_threshold", 0.5, "--output", tmp_path / "t.csv"]
    with monkeypatch.context() as patch:
        patch.setattr(label, "write_table", lambda *_, **__: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            run(label, *words)
    monkeypatch.setattr("densejudge.eval.rollouts.cached_judge.load_judge", None)
    run(label, *words)
    table = pd.read_csv(tmp_path / "t.csv")
    assert (table["model_success"].all(), table["success"].isna().all()) == (True, True)
    assert set(table["labelled_by_model"]) == {trained.name}
    assert not list(tmp_path.glob(".t.csv*"))
