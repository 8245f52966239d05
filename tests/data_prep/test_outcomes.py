"""An episode counts as a demonstration only where nothing suggests otherwise."""

import pytest

from densejudge import UserError, read_episodes
from densejudge.data_prep import check
from densejudge.data_prep.episodes.summary import describe_outcomes
from densejudge.data_prep.episodes.targets import assume_demonstrations, require_outcomes
from tests.support.datasets import numbered_frames, write_jsonl, write_lerobot, write_video


@pytest.fixture
def root(tmp_path):
    """A folder whose name, unlike that of `tmp_path`, says nothing about outcomes."""
    (tmp_path / "lab").mkdir()
    return tmp_path / "lab"


def videos(folder, *names):
    for number, name in enumerate(names):
        write_video(folder / f"{name}.mp4", numbered_frames(4, 20 * number))
    return folder


def lerobot(folder, **columns):
    episodes = [{"frames": numbered_frames(4, 9 * n), "task": "lift", **columns} for n in range(2)]
    return write_lerobot(folder, episodes)


def trained_as(path, **options):
    episodes = assume_demonstrations(read_episodes(path, **options))
    return {episode.id: episode.labels.success for episode in episodes}


def refusal(path, **options):
    with pytest.raises(UserError, match="--outcomes success") as error:
        require_outcomes(assume_demonstrations(read_episodes(path, **options)))
    return str(error.value)


def test_plain_recordings_are_demonstrations(root):
    videos(root, "lift_0", "lift_1")
    (root / "lift_0.csv").write_text("episode,frame,joint\n0,0,0.5\n")
    (root / "calibration.json").write_text('{"focal": 500}')
    (root / "run").mkdir()
    (root / "run/scorecard.json").write_text('{"success": 1}')
    assert trained_as(root) == {"lift_0": True, "lift_1": True}


@pytest.mark.parametrize(
    "name",
    [
        "rollout_pen_0301",
        "eval_act",
        "eval_act_success_85",
        "act-eval",
        "评估_抓笔",
        "rollouts/03_01",
        "eval_act/videos",
    ],
)
@pytest.mark.parametrize("write", [lerobot, lambda folder: videos(folder, "lift")])
def test_a_dataset_named_like_rollouts_is_refused_with_that_name(root, name, write):
    assert repr(name.partition("/")[0]) in refusal(write(root / name))


@pytest.mark.parametrize(
    ("good", "bad"),
    [
        ("success", "failure"),
        ("successful_runs", "unsuccessful"),
        ("成功", "失败"),
        ("succ=1", "succ=0"),
    ],
)
def test_outcome_folders_are_read_however_their_paths_are_given(root, good, bad):
    videos(root, f"{good}/day1/lift", f"{bad}/day1/lift")
    assert trained_as(root) == {f"{good}/day1/lift": True, f"{bad}/day1/lift": False}
    both = read_episodes([root / good, root / bad])
    assert [(e.labels.success, e.labels.policy) for e in both] == [(True, "lab"), (False, "lab")]
    for path in (root / bad, root / bad / "day1", root / bad / "day1/lift.mp4"):
        assert list(trained_as(path).values()) == [False]


def test_names_give_outcomes_in_every_format(root):
    assert trained_as(lerobot(root / "pen_FAILED")) == {"0": False, "1": False}
    videos(root / "listed", "failed/a", "b")
    rows = [{"video": "failed/a.mp4"}, {"video": "b.mp4"}]
    assert trained_as(write_jsonl(root / "listed/cases.jsonl", rows)) == {"0": False, "1": None}


def test_names_that_disagree_or_hedge_give_no_outcome(root):
    videos(root, "failure/lift_success", "success/lift_partial_success", "success/lift_failed")
    assert set(trained_as(root).values()) == {None}


def test_success_0_is_a_success_only_where_successes_are_counted(root):
    assert trained_as(videos(root, "success_0", "success_1"))["success_0"] is None
    assert trained_as(videos(root, "success_2"))["success_0"] is True


def test_a_broken_failure_does_not_turn_the_rest_into_demonstrations(root):
    (videos(root, "lift_0") / "lift_1.mp4").touch()
    (root / "labels.csv").write_text("episode,success\nlift_1,no\n")
    assert trained_as(root) == {"lift_0": None}


@pytest.mark.parametrize(
    "column", ["intervention", "complementary_info.is_intervention", "episode_result"]
)
def test_a_column_that_suggests_rollouts_is_named(root, column):
    assert repr(column) in refusal(lerobot(root, **{column: [False] * 4}))


def test_a_success_column_that_is_never_true_gives_failures_unless_overridden(root):
    lerobot(root, **{"next.success": [False] * 4})
    assert "2 failures (from next.success)" in describe_outcomes(read_episodes(root))
    assert trained_as(root, outcomes="success") == {"0": True, "1": True}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("results.csv", "clip,good\nlift,0\n"),
        ("monday.tsv", "episode\tworked\nlift\tno\n"),
        ("notes.txt", "lift failed"),
        ("记录.csv", "编号,是否成功\nlift,否\n"),
        ("labels (1).csv", "a,b\n"),
        ("sheet.xlsx", ""),
        ("labels.ods", ""),
        ("meta/labels.csv", "episode,success\nlift,0\n"),
        ("lift.json", '{"is_success": false}'),
        ("FAILED", ""),
    ],
)
def test_a_file_that_may_hold_outcomes_is_named(root, name, text):
    path = videos(root, "lift") / name
    path.parent.mkdir(exist_ok=True)
    path.write_text(text, encoding="utf-8")
    assert f"{name} may hold outcomes" in refusal(root)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("episode,seed,result\nlift,1,bad\n", "has the column 'result'"),
        ("episode,seed,success\nlift,1,\n", "gives them no outcome"),
    ],
)
def test_a_label_table_with_unread_or_blank_outcomes_is_named(root, text, cause):
    (videos(root, "lift") / "labels.csv").write_text(text)
    assert f"labels.csv {cause}" in refusal(root)


def test_a_manifest_key_that_may_be_an_outcome_is_named(root):
    manifest = write_jsonl(videos(root, "a") / "m.jsonl", [{"video": "a.mp4", "outcome": "bad"}])
    assert "'outcome'" in refusal(manifest)


def test_the_flag_overrides_names_but_not_typed_labels(root):
    (videos(root, "a_failed", "b", "c") / "labels.csv").write_text("episode,success\nc,no\n")
    assert trained_as(root, outcomes="success") == {"a_failed": True, "b": True, "c": False}
    rows = [{"video": "b.mp4", "label": "failure"}, {"video": "c.mp4"}]
    manifest = write_jsonl(root / "m.jsonl", rows)
    (root / "labels.csv").unlink()
    assert trained_as(manifest, outcomes="success") == {"0": False, "1": True}


@pytest.mark.parametrize(
    "outcomes", ["eval_a=success, b=unknown", {"eval_a": "success", "b": "unknown"}]
)
def test_the_flag_can_name_each_folder(root, outcomes):
    paths = [videos(root / name, "x") for name in ("eval_a", "b", "c")]
    assert trained_as(paths, outcomes=outcomes) == {"eval_a/x": True, "b/x": None, "c/x": True}


@pytest.mark.parametrize(("outcomes", "message"), [("good", "Write success"), ("z=failure", "'z'")])
def test_a_mistyped_flag_is_refused(root, outcomes, message):
    with pytest.raises(UserError, match=message):
        read_episodes(videos(root, "x"), outcomes=outcomes)


def test_check_counts_outcomes_with_their_reasons_in_one_line(root, capsys):
    videos(root / "demos", "lift_0", "lift_1")
    videos(root / "tests", "lift_2_failed", "lift_3", "lift_4")
    (root / "tests/labels.csv").write_text("episode,success\nlift_3,yes\n")
    check.main([str(root / "demos"), str(root / "tests")])
    assert (
        "Outcomes: 3 successes (2 assumed to be demonstrations, since nothing suggests otherwise; "
        "1 from labels.csv), 1 failure (from names), 1 unknown (not labelled, and "
    ) in capsys.readouterr().out
