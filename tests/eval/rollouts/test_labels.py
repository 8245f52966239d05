"""What labels add to an audit: agreement, a fitted threshold and the EmbodiedCLUE scores."""

import pytest

from densejudge import UserError
from densejudge.eval.figures.thresholds import best_threshold
from tests.support.datasets import write_jsonl

# A judge that never reaches 0.99. Episode n peaks at n / 100, and from 60 up it is a success.
TIMID = [{"case_id": n, "task": "stack", "progress": [0.0, n / 100]} for n in range(90)]

RESULTS = """episode,policy,task,language,success,steps,reward,seconds
1,act,stack,en,1,30,1,4
2,act,pour,en,0,60,0.5,8
3,act,stack,zh,0,60,0,9
4,act,stack,zh_routed,1,20,1,3
5,pi,stack,en,1,15,1,2
"""


def fill_in(sheet, outcome, separator=","):
    header, *rows = (line.split(",") for line in sheet.read_text().splitlines())
    rows = [[id, outcome(int(id)), *rest] for id, _, *rest in rows]
    sheet.write_text("\r\n".join(separator.join(row) for row in [header, *rows]))


def test_labels_that_come_with_the_data_check_the_judge_and_do_not_move_it(audit):
    labelled = [case | {"label": int(case["case_id"] >= 60)} for case in TIMID]
    output = audit(labelled, "--success_threshold", 0.7)
    [agreement] = output.record["agreement"].values()
    assert (agreement["missed_successes"], agreement["false_successes"]) == (10, 0)
    assert agreement["share"]["value"] == pytest.approx(80 / 90)
    row = output.episodes["65"]
    assert (row["success"], row["judged_success"]) == ("true", "false")
    assert not (output.folder / "to_label.csv").exists()
    assert audit(labelled, "--recalibrate").record["method"]["success_threshold"] == 0.595


@pytest.mark.parametrize("separator", [",", ";"])
def test_thirty_labels_fit_the_threshold_and_keep_the_other_labels(audit, tmp_path, separator):
    table = write_jsonl(tmp_path / "who.jsonl", [{"episode": n, "Model": "pi"} for n in range(90)])
    first = audit(TIMID, "--labels", table, "--columns", "policy=Model")
    sheet = first.folder / "to_label.csv"
    assert (len(first.table(sheet.name)), first.overall["pi"]["success"]) == (30, "0.0")

    fill_in(sheet, lambda n: "yes" if n >= 60 else "no", separator)
    filled = sheet.read_bytes()
    second = audit(TIMID, "--labels", sheet, "--columns", "policy=Model")
    assert list(second.overall) == ["pi"]
    assert float(second.overall["pi"]["success"]) == pytest.approx(1 / 3, abs=0.03)
    assert "Each label is left out of the fit" in second.notes

    audit(TIMID)
    assert sheet.read_bytes() == filled
    table.unlink()
    with pytest.raises(UserError, match=r"row 2: adds_to is .* no such table"):
        audit(TIMID, "--labels", sheet)


def test_the_outcomes_may_come_back_in_a_table_of_their_own(audit, tmp_path):
    ids = [int(row["episode"]) for row in audit(TIMID).table("to_label.csv")]
    table = write_jsonl(tmp_path / "mine.jsonl", [{"episode": n, "success": n >= 60} for n in ids])
    assert "Fitted to 30 labels" in audit(TIMID, "--labels", table).notes
    assert "Fitted" not in audit(TIMID, "--labels", table, into="afresh").notes


def test_a_sheet_needs_both_outcomes_to_move_the_threshold(audit):
    sheet = audit(TIMID).folder / "to_label.csv"
    with pytest.raises(UserError, match="no outcome is filled in"):
        audit(TIMID, "--labels", sheet)
    fill_in(sheet, lambda n: "yes" if n >= 60 else "")
    assert "stays at 0.99" in audit(TIMID, "--labels", sheet).notes


def test_a_threshold_moves_no_further_than_the_labels_demand():
    successes, failures = [0.6, 0.9], [0.1, 0.3]
    assert best_threshold(successes, failures, default=0.55, balanced=False) == 0.55
    moved = best_threshold(successes, failures, default=0.95, balanced=False)
    assert moved == pytest.approx(0.45)


@pytest.mark.parametrize("path", ["results/labels.csv", "results"])
def test_the_clue_scores_come_from_a_table_alone(audit, tmp_path, path):
    (tmp_path / "results").mkdir()
    (tmp_path / "results/labels.csv").write_text(RESULTS)
    pi, act = audit(tmp_path / path).overall.values()
    assert float(act["capability"]) == 100 * (0.7 * 0.5 + 0.2 * (1 - 45 / 60) + 0.1 * 0.75)
    assert (act["adaptation"], act["seconds"]) == ("40.0", "6.0")
    assert (pi["capability"], pi["adaptation"]) == ("95.0", "")
    pi, act = audit(tmp_path / path, "--native_weight", 0.9, "--step_cap", 150).overall.values()
    assert (pi["capability"], act["adaptation"]) == ("98.0", "10.0")


def test_a_table_alone_may_be_json_lines_with_its_own_column_names(audit, tmp_path):
    rows = [{"run": n, "policy": "act", "OK": n < 3} for n in range(4)]
    output = audit(
        write_jsonl(tmp_path / "runs.jsonl", rows), "--columns", "episode=run,success=OK"
    )
    assert output.overall["act"]["success"] == "0.75"


def test_capability_is_never_made_from_figures_out_of_range(audit, tmp_path):
    table = tmp_path / "results.csv"
    table.write_text(RESULTS)
    with pytest.raises(UserError, match="episode 2 took 60 steps"):
        audit(table, "--step_cap", 50)
    table.write_text(RESULTS.replace("0.5", "340"))
    output = audit(table)
    assert "capability" not in output.overall["act"]
    assert "episode 2 has reward 340" in output.notes
