"""An audit's opening sentences, and its rows for each training step."""

from tests.support.datasets import write_jsonl

DONE, STALLED = [0.3, 0.6, 1.0], [0.4] * 6
DROPPED, IDLE, SLOW = [0.4, 0.8, 0.2], [0.0] * 4, [0.2, 0.4, 0.6]


def cases(policy, curves, **labels):
    return [
        {"case_id": f"{policy}{labels.get('step', '')}-{seed}", "task": "stack", "policy": policy}
        | {"seed": seed, "progress": curve, "label": curve is DONE}
        | labels
        for seed, curve in enumerate(curves)
    ]


def test_the_findings_say_who_leads_and_why_each_policy_fails(audit, tmp_path, capsys):
    act = cases("act", [DONE, STALLED, STALLED, STALLED, DROPPED, DROPPED, IDLE, SLOW, SLOW, SLOW])
    table = write_jsonl(tmp_path / "why.jsonl", [{"episode": "act-9", "cause": "wrong cup"}])
    found = audit([*act, *cases("pi", [DONE] * 10)], "--labels", table).record["findings"]
    assert found[0] == "pi leads on success, with 100% (72% to 100%) by the labels."
    assert found[1].startswith("pi beats act by 90 points (on 10 shared scenes")
    assert found[2:] == [
        "No difference on another figure is shown to be real.",
        "act fails in 9 episodes: stalled (3), lost progress (2), ended unfinished (2), "
        "made no progress (1), others (1).",
    ]
    assert "\n".join(found) in capsys.readouterr().out


def test_the_findings_say_so_if_no_difference_is_real(audit):
    found = audit(cases("act", [DONE, SLOW]) + cases("pi", [DONE, DONE])).record["findings"]
    assert "within noise" in found[1]
    assert found[2].startswith("No difference between the policies is shown to be real")


def test_a_difference_on_another_figure_does_not_hide_that_the_ranking_shows_none(audit):
    three = cases("act", [DONE] * 10) + cases("pi", [SLOW] * 10) + cases("dp", [IDLE] * 10)
    found = audit(three, "--rank_by", "MP").record["findings"]
    assert found[2:4] == [
        "No difference on progress (MP) is shown to be real.",
        "On success, act beats pi and dp.",
    ]


def test_each_training_step_has_a_row_of_its_own(audit):
    successes = {500: 2, 2000: 9, 10000: 6}
    checkpoints = [
        case
        for step, count in successes.items()
        for case in cases("act", [DONE] * count + [STALLED] * (10 - count), step=step)
    ]
    output = audit(checkpoints + cases("pi", [DONE] * 5 + [SLOW] * 5, step=7))
    overall = [row for row in output.table("leaderboard.csv") if row["scope"] == "overall"]
    assert [(row["policy"], row["step"], row["success"], row["MP"]) for row in overall] == [
        ("act", "2000", "0.9", "0.94"),
        ("act", "10000", "0.6", "0.76"),
        ("pi", "7", "0.5", "0.8"),
        ("act", "500", "0.2", "0.52"),
    ]
    assert all(float(row["MP_low"]) < float(row["MP"]) < float(row["MP_high"]) for row in overall)
    first = output.table("differences.csv")[0]
    assert [first[name] for name in ("policy", "step", "other", "other_step")] == [
        *("act", "2000", "act", "10000")
    ]
    assert (
        "On success, act goes from 20% at step 500 to 60% at step 10,000. Its highest is 90% at "
        "step 2,000."
    ) in output.record["findings"]


def test_the_one_lucky_pair_of_many_policies_is_no_win(audit, capsys):
    def policy(name, successes):
        return cases(name, [DONE] * successes + [SLOW] * (12 - successes))

    ends = policy("first", 9) + policy("last", 3)
    assert "first beats last" in " ".join(audit(ends).record["findings"])
    capsys.readouterr()
    audit(ends + [case for name in "abcd" for case in policy(name, 6)])
    printed = capsys.readouterr().out
    assert " beats " not in printed
    assert "first leads last by 50 points (on 12 shared scenes), but chance gives" in printed
    assert "a and b tie" not in printed
