"""`densejudge.audit`, also with a judge of the user's own."""

import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import densejudge
from densejudge import Grade, Judge, UserError
from tests.support.datasets import write_jsonl, write_video

CASES = [
    {"case_id": f"{policy}{n}", "task": "stack", "policy": policy, "progress": [0.3, end]}
    for policy, ends in {"=pi": [1.0, 1.0, 0.5], "act": [1.0, 0.4, 0.2]}.items()
    for n, end in enumerate(ends)
]


class Brightness(Judge):
    """It has only the two methods that `Judge` asks for, and gives no chance of success."""

    def progress(self, episode, frames=None, instruction=None):
        return episode.frames(frames).mean(axis=(1, 2, 3)) / 255

    def grade(self, episode, instruction=None):
        last = float(self.progress(episode, [-1])[0])
        return Grade(success=last > 0.7, score=1 + 9 * last, notes=("it only sees light",))


@pytest.fixture
def manifest(tmp_path):
    return write_jsonl(tmp_path / "cases.jsonl", CASES)


@pytest.fixture
def videos(tmp_path):
    for policy, end in {"bright": 230, "dim": 100}.items():
        levels = np.linspace(0, end, 12).astype(np.uint8)
        frames = np.broadcast_to(levels[:, None, None, None], (12, 32, 32, 3))
        write_video(tmp_path / f"all/{policy}/turn_on_the_light.mp4", frames.copy())
    return tmp_path / "all"


def test_it_writes_nothing_unless_asked_and_its_tables_have_usable_types(
    manifest, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    result = densejudge.audit(manifest)
    assert (list(tmp_path.iterdir()), result.report) == ([manifest], None)
    episodes = result.episodes
    assert list(episodes[episodes.success].episode) == ["=pi0", "=pi1", "act0"]
    assert list(episodes.p_success) == [case["progress"][-1] for case in CASES]
    assert list(result.leaderboard.query("scope == 'overall'")["rank"]) == [1, 2]
    assert result.differences.difference[0] == pytest.approx(1 / 3)
    assert str(result).startswith("=pi leads on success")


def test_its_tables_are_those_that_the_command_writes(manifest, audit, tmp_path):
    labels = write_jsonl(tmp_path / "mine.jsonl", [{"episode": "act1", "success": True}])
    folder = audit(manifest, "--labels", labels, "--opd_version", "1.5").folder
    options = {"labels": labels, "opd_version": "1.5", "output_dir": tmp_path / "python"}
    result = densejudge.audit([manifest], **options)
    assert result.report.is_file()
    for name in ("episodes", "leaderboard", "differences"):
        assert (folder / f"{name}.csv").read_text() == (tmp_path / f"python/{name}.csv").read_text()
        written = pd.read_csv(folder / f"{name}.csv").select_dtypes("number")
        written = written.drop(columns="format_version")
        np.testing.assert_allclose(
            getattr(result, name)[written.columns].astype(float), written, atol=1e-6
        )


def test_one_policy_has_an_empty_table_of_differences_with_the_usual_columns(manifest, tmp_path):
    alone = densejudge.audit(write_jsonl(tmp_path / "one.jsonl", CASES[:3])).differences
    assert alone.empty
    assert list(alone) == list(densejudge.audit(manifest).differences)


@pytest.mark.slow
def test_a_judge_with_only_progress_and_grade_is_enough(videos, tmp_path):
    result = densejudge.audit(videos, judge=Brightness(), output_dir=tmp_path / "out")
    episodes = result.episodes.set_index("policy")
    assert dict(episodes.success) == {"bright": True, "dim": False}
    assert dict(episodes.MP) == pytest.approx({"bright": 0.9, "dim": 0.39}, abs=0.02)
    assert episodes.score["bright"] == pytest.approx(9.1, abs=0.2)
    assert sum("it only sees light" in note for note in result.notes) == 1
    assert result.report.is_file()

    class Changed(Brightness):
        def grade(self, episode, instruction=None):
            return Grade(success=False)

    Changed.__name__ = "Brightness"
    again = densejudge.audit(videos, judge=Changed(), output_dir=tmp_path / "out")
    assert not again.episodes.success.any()
    with pytest.raises(UserError, match="no chance of success to set a threshold on"):
        densejudge.audit(videos, judge=Brightness(), success_threshold=0.5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"smothing": 0}, "no option smothing. Did you mean smoothing"),
        ({"rate": -1}, "rate is -1"),
        ({"rabc": True}, "Give an output_dir"),
        ({"judge": Brightness}, "an instance of Judge"),
        ({"labels": pd.DataFrame()}, "Save the table, and give its path"),
    ],
)
def test_bad_arguments_are_named(manifest, arguments, message):
    with pytest.raises(UserError, match=message):
        densejudge.audit(manifest, **arguments)


@pytest.mark.slow
def test_the_example_runs_on_the_sample(capsys):
    runpy.run_path(Path(__file__).parents[3] / "examples/audit_in_python.py")["main"]([])
    findings, _, failures = capsys.readouterr().out.partition("first to watch:\n")
    assert "on success" in findings
    assert len(failures.splitlines()) == 6
