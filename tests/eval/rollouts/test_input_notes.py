"""What an audit says of the tables and curves that it is given."""

from densejudge.data_prep.readers.settings import ReadSettings
from densejudge.eval import audit
from densejudge.eval.rollouts.reading import read_rollouts
from tests.support.datasets import write_jsonl


def test_spellings_of_a_policy_or_task_are_joined_and_near_ones_are_noted(tmp_path):
    (tmp_path / "results.csv").write_text(
        "episode,policy,task,success\n1,Act,lift,1\n2,ACT,Lift.,0\n3,ACT,lift,\n"
        "4,pi_0,lift,1\n5,pi0,lift,1\n"
    )
    rollouts = read_rollouts([str(tmp_path / "results.csv")], ReadSettings())
    assert [rollout.policy for rollout in rollouts.kept] == ["ACT", "ACT", "ACT", "pi_0", "pi0"]
    assert {rollout.task for rollout in rollouts.kept} == {"lift"}
    assert "'ACT' and 'Act' are taken as one policy" in rollouts.notes[0]
    assert "'pi_0' and 'pi0' stay apart" in rollouts.notes[1]
    assert "1 failure (from results.csv), 1 unknown" in rollouts.describe_outcomes()


def test_a_slow_curve_keeps_its_published_str_and_gets_a_note(tmp_path, capsys):
    row = {"task": "fold", "progress": [at / 400 for at in range(1, 401)]}
    audit.main([str(write_jsonl(tmp_path / "m.jsonl", [row])), "--output_dir", str(tmp_path / "a")])
    output = capsys.readouterr().out
    assert "Outcomes: 0 successes, 0 failures, 1 unknown" in output
    assert "1 curve(s) have a high STR but no stall" in output
    assert "stalled" not in (tmp_path / "a/episodes.csv").read_text("utf-8").lower()
