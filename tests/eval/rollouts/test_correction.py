"""Success rates that a sample of labels corrects, checked against simulated judges."""

import runpy
from pathlib import Path

import numpy as np
import pytest

from densejudge.eval.rollouts.correction import CorrectedRate, Outcome, corrected_difference
from densejudge.eval.rollouts.means import difference
from densejudge.intervals import wilson_interval


def simulated(random, rate, episodes, labels, false_passes=0.15, misses=0.15):
    truth = random.random(episodes) < rate
    verdicts = truth ^ (random.random(episodes) < np.where(truth, misses, false_passes))
    return [
        Outcome(n, bool(verdict), bool(success) if n < labels else None, n < labels)
        for n, (verdict, success) in enumerate(zip(verdicts, truth, strict=True))
    ]


@pytest.mark.parametrize(("episodes", "labels"), [(100, 20), (300, 60)])
@pytest.mark.parametrize(
    ("rate", "errors"),
    [(0.5, (0.15, 0.15)), (0.85, (0.15, 0.15)), (0.5, (0.3, 0)), (0.2, (0.19, 0))],
)
def test_the_interval_covers_the_truth_and_is_narrower_than_the_labels_own(
    rate, errors, episodes, labels
):
    random, covered, widths = np.random.default_rng(0), [], []
    for _ in range(600):
        outcomes = simulated(random, rate, episodes, labels, *errors)
        corrected = CorrectedRate.of(outcomes).mean()
        low, high = wilson_interval(np.mean([o.label for o in outcomes[:labels]]), labels)
        assert 0 <= corrected.low <= corrected.value <= corrected.high <= 1
        covered.append(corrected.low <= rate <= corrected.high)
        widths.append((corrected.high - corrected.low, high - low))
    corrected_width, labels_alone = np.mean(widths, axis=0)
    assert np.mean(covered) >= 0.93
    assert corrected_width < labels_alone


@pytest.mark.slow
@pytest.mark.parametrize("case", ["doubtful", "withheld"])
def test_the_interval_covers_the_truth_when_the_same_labels_fit_the_threshold(case):
    script = runpy.run_path(Path(__file__).parents[3] / "scripts/correction_coverage.py")
    random = np.random.default_rng(0)
    trials = [
        script["trial"](random, script["CASES"][case], 100, 20, 0.5, 0.15) for _ in range(400)
    ]
    low, high = np.array(trials)[:, 0].T
    assert np.mean((low <= 0.5) & (high >= 0.5)) >= 0.94
    assert np.mean(high - low) < 0.39  # the labels alone give that


def test_a_judge_that_favours_one_policy_does_not_make_it_win():
    random, wins = np.random.default_rng(0), []
    for _ in range(100):
        fooling, plain = (simulated(random, 0.5, 120, 30, passes, 0) for passes in (0.5, 0))
        by_judge = difference(*([(o.scene, o.verdict) for o in side] for side in (fooling, plain)))
        corrected = corrected_difference(CorrectedRate.of(fooling), CorrectedRate.of(plain))
        wins.append((not by_judge.within_noise, not corrected.within_noise))
    by_judge, corrected = np.mean(wins, axis=0)
    assert by_judge > 0.9
    assert corrected <= 0.08


def test_the_rollouts_that_are_asked_for_usually_settle_it():
    def sample(outcomes, policy):
        return [((policy, n), float(success)) for n, success in enumerate(outcomes)]

    gap = difference(sample(np.arange(20) < 13, "a"), sample(np.arange(20) < 9, "b"))
    assert gap.within_noise
    random, count = np.random.default_rng(0), 20 + gap.more_rollouts
    settled = [
        not difference(
            sample(random.random(count) < 0.65, "a"), sample(random.random(count) < 0.45, "b")
        ).within_noise
        for _ in range(100)
    ]
    assert 0.65 <= np.mean(settled) <= 0.92


def cases(labelled, policy="act", count=40):
    """The judge passes the first half, but only every other one of those succeeded."""
    return [
        {"case_id": f"{policy}{n}", "task": "stack", "policy": policy, "seed": n}
        | {"progress": [0.5, 1.0 if n < count / 2 else 0.5]}
        | ({"label": n < count / 2 and n % 2 == 0} if n in labelled else {})
        for n in range(count)
    ]


def test_an_audit_corrects_its_rates_by_random_labels_and_by_no_others(audit, tmp_path):
    some = [*range(6), *range(20, 26)]
    output = audit(cases(some))
    row = output.overall["act"]
    assert (row["success"], row["judged_success"], row["random_labels"]) == ("0.25", "0.5", "12")
    assert "corrected for the judge's errors by 12 labels" in output.notes

    table = tmp_path / "orders.csv"
    table.write_text("episode,label_order\n" + "".join(f"act{n},doubtful\n" for n in some))
    output = audit(cases(some), "--labels", table)
    assert output.overall["act"]["success"] == "0.425"
    assert "act is not corrected" in output.notes
    assert "cannot be a random sample" in audit(cases(range(16))).notes


def test_five_labels_of_each_policy_are_random_though_one_ran_far_more(audit):
    def run(policy, count, last):
        return [case | {"progress": [0.5, last]} for case in cases(range(5), policy, count)]

    overall = audit(run("often", 400, 0.5) + run("seldom", 8, 1.0)).overall
    assert [row["success_from"] for row in overall.values()] == ["corrected"] * 2


def test_the_table_marks_an_uncorrected_rate_among_corrected_ones(audit, capsys):
    audit(cases([*range(6), *range(20, 26)]) + cases([], "pi"))
    printed = capsys.readouterr().out
    assert "pi *" in printed
    assert "act *" not in printed


@pytest.mark.slow
def test_an_audit_says_who_wins_or_what_would_settle_it(audit, capsys):
    perfect = [case | {"progress": [1.0]} for case in cases([], "pi", 400)]
    audit([*cases(range(400), count=400), *(case | {"label": True} for case in perfect)])
    assert "pi beats act by 75 points (on 400 shared scenes, p < 0.001)" in capsys.readouterr().out

    halved = [case | {"progress": [0.5]} for case in cases([], "pi", 400)]
    labelled = [*range(3), *range(200, 203)]
    [gap, *_] = audit([*cases(labelled, count=400), *halved][:-360]).table("differences.csv")
    assert (gap["within_noise"], int(gap["more_labels"]) < int(gap["more_rollouts"])) == (
        "true",
        True,
    )
    assert "more random labels" in capsys.readouterr().out
