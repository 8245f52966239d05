import csv

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from densejudge import UserError, opd

curves = st.lists(st.floats(0, 1), min_size=1, max_size=40)
versions = st.sampled_from(["1.0", "1.5"])


def test_it_reproduces_every_published_row_but_one_on_the_stagnation_boundary(real_data):
    files, differing = list(real_data.glob("judged-rollouts/*/*/step_metrics.csv")), []
    for file in files:
        rows = list(csv.DictReader(file.read_text().splitlines()))
        curve = [float(row["StepProgress"]) for row in rows]
        for steps, row in enumerate(rows, start=1):
            differing += [
                (file.parent.name, steps, name)
                for name, value in opd(curve[:steps]).items()
                if abs(100 * value - float(row[name])) > 0.0051
            ]
    assert len(files) == 10
    assert differing == [("Hang mug", 90, "STR")]


def test_both_versions_on_a_curve_worked_by_hand():
    curve = [0.4, 0.8, 0.4, 0.4, 0.6]  # it travels 1.4, and lies 0.4, 0.4 and 0.2 below its best
    shared = {"MP": 0.8, "M25": 1, "M50": 1, "M75": 1, "M100": 0, "STR": 0.2}
    later = shared | {"PPL": 0.64 / 1.4, "CRA": 0.25, "DRR": 0.5}
    assert opd(curve) == pytest.approx(shared | {"PPL": 0.36 / 1.4, "CRA": 0.2})
    assert opd(curve, "1.5") == pytest.approx(later | {"FNS": 0.9})
    assert opd(curve, "1.5", success=True) == pytest.approx(
        later | {"M100": 1, "SQS": 0.32 / 1.4 + 0.225 + 0.16}
    )


def test_only_the_later_version_rounds_up_to_a_success_or_reads_the_label():
    assert (opd([0.99], success=True)["M100"], opd([0.99], "1.5")["M100"]) == (0, 1)
    assert opd([1.0], "1.5", success=False)["M100"] == 0


@given(curves, versions, st.sampled_from([None, True, False]))
def test_every_figure_is_a_fraction(curve, version, success):
    figures = opd(curve, version, success)
    assert all(type(value) is float and 0 <= value <= 1 for value in figures.values())
    assert figures["M25"] >= figures["M50"] >= figures["M75"]
    assert figures["PPL"] <= figures["MP"] + 1e-12
    assert ("SQS" in figures) + ("FNS" in figures) == (version == "1.5")


@given(curves, versions)
def test_a_curve_that_never_falls_wastes_nothing(curve, version):
    figures = opd(sorted(curve), version)
    assert (figures["PPL"], figures["CRA"]) == pytest.approx((max(curve), 0))
    assert "DRR" not in figures


@given(curves, versions)
def test_standing_still_adds_stagnation_and_no_path(curve, version):
    before, after = opd(curve, version), opd([*curve, curve[-1]], version)
    assert (after["MP"], after["PPL"]) == pytest.approx((before["MP"], before["PPL"]))
    assert after["STR"] >= before["STR"]


@pytest.mark.parametrize("version", ["1.0", "1.5"])
def test_a_curve_that_never_starts_divides_by_nothing(version):
    figures = opd(np.zeros(3), version)
    assert [figures[name] for name in ("MP", "PPL", "CRA", "STR")] == [0, 0, 0, 1]


@pytest.mark.parametrize(
    ("curve", "cause"),
    [
        ([0.1, np.nan], "NaN at index 1"),
        ([0.1, 1.0000001], r"1\.0000001 at index 1"),
        ([-0.2], r"-0\.2 at index 0"),
        ([np.inf], "inf"),
        ([], "shape"),
        ([[0.1, 0.2]], "shape"),
        (["half"], "not a list of numbers"),
    ],
)
def test_a_bad_curve_is_refused_with_its_fault(curve, cause):
    with pytest.raises(UserError, match=cause):
        opd(curve)


def test_an_unknown_version_is_refused():
    with pytest.raises(UserError, match=r'"1\.0" or "1\.5"'):
        opd([0.5], "2.0")
