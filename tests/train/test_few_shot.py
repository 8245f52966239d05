"""The few-shot judge: fitted by its command, in an audit, in curation, and as a baseline."""

import csv
import json
import shutil

import numpy as np
import pytest

import densejudge
from densejudge import UserError, load_judge, read_episodes
from densejudge.data_prep.tables.wordings import Wordings
from densejudge.eval import curate, score
from densejudge.eval.fitting import few_shot as fitting
from densejudge.eval.fitting.tasks import shortfall
from densejudge.train import export, few_shot, prm
from tests.support.datasets import write_video
from tests.support.few_shot import BALL, CUBE, attempt, write_attempts

pytestmark = [pytest.mark.usefixtures("in_a_hurry", "tiny_general"), pytest.mark.slow]

MIXED = ["succeeds", "vanishes", "succeeds", "stalls"]


@pytest.fixture(autouse=True)
def short_tuning(monkeypatch):
    monkeypatch.setattr(fitting, "_MAX_STEPS", 12)


def words(*arguments):
    return list(map(str, arguments))


def table(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return {row["episode"]: row for row in csv.DictReader(file)}


def train(data, folder, *flags):
    command = ("--data", data, "--output_dir", folder, "--robopulse", "none", "--threads", 1)
    few_shot.main(words(*command, "--folds", 3, "--scored_frames", 4, *flags))
    return folder


def verdicts(judge, episodes):
    return [grade.success for grade in judge.grade_many(episodes)]


@pytest.fixture(scope="module")
def demonstrations(tmp_path_factory):
    return write_attempts(tmp_path_factory.mktemp("demos"), ["succeeds"] * 12, labelled=False)


@pytest.fixture(scope="module")
def rollouts(tmp_path_factory):
    return write_attempts(tmp_path_factory.mktemp("rollouts"), MIXED * 6, first_seed=100)


@pytest.fixture
def run(once, demonstrations):
    return once("few-shot", lambda folder: train(demonstrations, folder))


def test_from_demonstrations_alone_it_fails_failures_that_it_never_saw(run, rollouts):
    episodes = read_episodes(rollouts)
    truth = np.array([episode.labels.success for episode in episodes])
    passed = np.array(verdicts(load_judge(run), episodes), bool)
    assert not passed[~truth].any()
    assert passed[truth].mean() > 0.8


def test_its_head_learns_the_order_of_frames(demonstrations, rollouts, monkeypatch):
    monkeypatch.setattr(fitting, "_MAX_STEPS", 100)
    parent, new = fitting.load_parent("general"), read_episodes(rollouts)[0]
    before = parent.progress(new)
    judge = fitter_of(parent, demonstrations).fit().judge
    assert np.abs(judge.progress(new) - np.linspace(0, 1, len(new))).mean() < 0.12
    assert parent.progress(new) == pytest.approx(before)


def fitter_of(parent, data):
    episodes = few_shot.assume_demonstrations(read_episodes(data))
    return fitting.FewShotFitter(parent, episodes, Wordings())


def test_a_recording_that_runs_on_after_the_task_teaches_the_same(tmp_path, rollouts):
    data = write_attempts(tmp_path, ["succeeds"] * 8, idle=30)
    judge = fitter_of(fitting.load_parent("general"), data).fit().judge
    assert verdicts(judge, read_episodes(rollouts)[:4]) == [True, False, True, False]


def test_no_example_is_judged_by_a_fit_that_saw_it(rollouts, monkeypatch):
    tuned_on, tune = {}, fitting.tune_head

    def noting(judge, loader, episodes, steps):
        tuned_on[judge] = set(episodes)
        tune(judge, loader, episodes, steps)

    monkeypatch.setattr(fitting, "tune_head", noting)
    fitter = fitter_of(fitting.load_parent("general"), rollouts)
    judge = fitter.cross_validate(fitter.fit().judge, 3)
    for episode in fitter.labelled:
        fold = judge._judge_of(episode.select([0, 1]))
        assert episode not in tuned_on[fold]
        end = fold.model.patches_to_match(list(episode.frames([-1]))).half()
        for fit, is_kept in ((fold, False), (judge.whole, True)):
            kept = fit.model.examples[0].tensors()
            ends = [*kept["successes"][:, -1], *kept["failures"]]
            assert any(end[0].equal(other) for other in ends) == is_kept


def test_with_failures_its_scorecard_tests_success_on_every_label(rollouts, tmp_path):
    scorecard = json.loads((train(rollouts, tmp_path / "run") / "scorecard.json").read_text())
    assert scorecard["progress"]["class_counts"]["success"] == [12, 12]
    assert scorecard["verdict"]["success"]["level"] != "untested"
    assert scorecard["progress"]["success"]["auc"]["value"] > 0.95


def test_a_mislabelled_demonstration_is_named_and_does_not_spoil_it(tmp_path, rollouts, capsys):
    data = write_attempts(tmp_path / "data", [*["succeeds"] * 11, "stalls"], labelled=False)
    judge = load_judge(train(data, tmp_path / "run"))
    assert "Check them: e11." in capsys.readouterr().out
    assert verdicts(judge, read_episodes(rollouts)[:4]) == [True, False, True, False]


@pytest.mark.parametrize(
    ("successes", "failures", "needed"),
    [
        (5, 0, ""),
        (3, 2, ""),
        (4, 0, "1 more example of either outcome"),
        (2, 9, "1 more success"),
        (1, 0, "2 more successes and 2 more examples of either outcome"),
    ],
)
def test_what_a_task_still_needs(successes, failures, needed):
    assert shortfall(successes, failures) == needed


def test_a_task_with_too_few_examples_gets_no_verdict(demonstrations, tmp_path, capsys):
    data = shutil.copytree(demonstrations, tmp_path / "data")
    write_attempts(data, ["succeeds"] * 2, first_seed=50, task=CUBE, labelled=False)
    judge = load_judge(train(data, tmp_path / "run"))
    assert f"{CUBE!r}, which needs 1 more success and 2 more" in capsys.readouterr().out
    new = densejudge.Episode.from_arrays(attempt("succeeds", 70), BALL)
    assert judge.grade(new).withheld is None
    assert judge.grade(new, CUBE).withheld == "too_few_examples"
    assert judge.grade(new, "take the ball out of the cup").withheld == "unknown_instruction"


def test_with_too_few_of_every_task_it_refuses_and_leaves_no_folder(tmp_path):
    data = write_attempts(tmp_path / "data", ["succeeds"] * 3)
    with pytest.raises(UserError, match="needs 2 more examples of either outcome"):
        train(data, tmp_path / "run")
    assert not (tmp_path / "run/judge.json").exists()


def test_it_goes_on_from_another_and_keeps_its_examples(run, rollouts, tmp_path):
    data = write_attempts(tmp_path / "data", ["vanishes", "succeeds"], first_seed=60)
    write_attempts(data, ["succeeds"] * 5, first_seed=70, task=CUBE)
    judge = load_judge(train(data, tmp_path / "next", "--init_from", run))
    assert sorted((task.successes, task.failures) for task in judge.card.tasks) == [(5, 0), (13, 1)]
    assert verdicts(judge, read_episodes(rollouts)[:4]) == [True, False, True, False]
    with pytest.raises(UserError, match="has learned from all of these"):
        train(data, tmp_path / "again", "--init_from", tmp_path / "next")


def test_it_shows_the_patches_that_differ(run, tmp_path):
    why = load_judge(run).explain(densejudge.Episode.from_arrays(attempt("stalls", 70), BALL))
    # A patch is 2 pixels wide. The ball stops at columns 8 to 14, and the cup is at 22 to 30.
    assert all(3 <= patch % why.grid <= 7 for patch in why.stray_patches)
    assert all(11 <= patch % why.grid <= 14 for patch in why.key_patches)
    video = write_video(tmp_path / "0.mp4", attempt("vanishes", 71))
    score.main(words(video, "--judge", run, "--threads", 1, "--output_dir", tmp_path / "out"))
    assert table(tmp_path / "out/verdicts.csv")["0"]["success"] == "false"
    assert (tmp_path / "out/ends.png").stat().st_size > 5000


def test_it_is_exported_only_when_its_pictures_may_go(run, rollouts, tmp_path):
    source = shutil.copytree(run, tmp_path / "run")
    card = json.loads((source / "judge.json").read_text())
    encoder, card["settings"]["comparison_model"] = card["settings"]["comparison_model"], "a/b"
    (source / "judge.json").write_text(json.dumps(card))
    command = words(source, "--output_dir", shared := tmp_path / "shared")
    with pytest.raises(UserError, match="holds pictures and patch features of 12 of your episodes"):
        export.main(command)
    assert not shared.exists()

    export.main([*command, "--keep_pictures"])
    assert not [path for path in shared.iterdir() if b"ball" in path.read_bytes()]
    text = (shared / "judge.json").read_text()
    (shared / "judge.json").write_text(text.replace("a/b", encoder))
    episodes = read_episodes(rollouts)[:4]
    assert verdicts(load_judge(shared), episodes) == verdicts(load_judge(run), episodes)
    (shared / "examples.safetensors").unlink()
    with pytest.raises(UserError, match="the examples are missing"):
        load_judge(shared)


@pytest.fixture
def half_labelled(rollouts, tmp_path):
    """The rollouts, of which the first twelve have a label."""
    data = shutil.copytree(rollouts, tmp_path / "rollouts")
    rows = list(map(json.loads, (data / "manifest.jsonl").read_text().splitlines()))
    for row in rows[12:]:
        del row["label"]
    (data / "manifest.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    return data


def test_an_audit_learns_from_its_labels_and_keeps_their_episodes(half_labelled, tmp_path):
    result = densejudge.audit(half_labelled, output_dir=tmp_path / "out")
    assert result.episodes["judged_success"].tolist() == [True, False] * 12
    assert any("it gets 12 right, and general gets" in note for note in result.notes)
    assert not any("the curves are the general judge's" in note for note in result.notes)
    assert (result.leaderboard["random_labels"].dropna() == 6).all()
    assert result.report.read_text().count('"goodEnd":"') == 24

    saved, episodes = load_judge(tmp_path / "out/learned_judge"), read_episodes(half_labelled)
    assert verdicts(saved, episodes[12:]) == verdicts(result.learned_judge, episodes[12:])
    again = densejudge.audit(half_labelled, tmp_path / "out/learned_judge")
    assert len(again.episodes) == 12  # it has learned from the others


def test_labels_that_mean_nothing_do_not_make_the_learned_judge_look_right(rollouts, tmp_path):
    """A judge that had seen these labels would agree with many of them."""
    successes = [episode for episode in read_episodes(rollouts) if episode.labels.success]
    rows = [f"{e.id},{'yes' if at % 2 else 'no'}" for at, e in enumerate(successes)]
    (labels := tmp_path / "labels.csv").write_text("\n".join(["episode,success", *rows]))
    ids = [episode.id for episode in successes]
    episodes = densejudge.audit(rollouts, labels=labels, episodes=ids, learn=True).episodes
    assert (episodes["judged_success"] == episodes["labelled_success"]).sum() <= 9


class Oracle(densejudge.Judge):
    def progress(self, episode, frames=None, instruction=None):
        return np.array(episode.resolve(frames)) / 100

    def grade(self, episode, instruction=None):
        return densejudge.Grade(success=int(episode.id[1:]) % 2 == 0)


class Pessimist(Oracle):
    def grade(self, episode, instruction=None):
        return densejudge.Grade(success=False)


@pytest.mark.parametrize(("judge", "said"), [(Oracle, "stay as they"), (Pessimist, "'s verdicts.")])
def test_another_judge_keeps_its_curves_and_if_as_right_its_verdicts(half_labelled, judge, said):
    result = densejudge.audit(half_labelled, judge(), smoothing=0)
    assert any(said in note for note in result.notes)
    assert result.episodes["judged_success"].tolist() == [True, False] * 12
    assert result.episodes["MP"].max() == pytest.approx(0.11)


@pytest.mark.parametrize("options", [{"learn": False}, {"success_threshold": 0.5}])
def test_an_audit_learns_nothing_against_the_users_word(half_labelled, options):
    assert densejudge.audit(half_labelled, **options).learned_judge is None


def test_curation_learns_from_the_dataset_and_keeps_small_tasks_whole(tmp_path, capsys):
    outcomes = [*["succeeds"] * 10, "stalls", "vanishes"]
    data = write_attempts(tmp_path / "data", outcomes, labelled=False)
    write_attempts(data, ["stalls"] * 2, first_seed=50, task=CUBE, labelled=False)
    curate.main(words(data, "--rate", 10, "--threads", 1, "--output_dir", tmp_path / "out"))
    rows = table(tmp_path / "out/curation.csv")
    assert {id for id, row in rows.items() if row["keep"] == "false"} == {"e10", "e11"}
    assert (rows["e50"]["withheld"], rows["e50"]["last_frame"]) == ("too_few_examples", "11")
    assert "2 were not judged" in capsys.readouterr().out


def test_curation_with_nothing_to_learn_from_loads_no_model(tmp_path, monkeypatch):
    monkeypatch.delattr(fitting, "load_parent")
    data = write_attempts(tmp_path / "data", ["succeeds"] * 3, labelled=False)
    curate.main(words(data, "--output_dir", tmp_path / "out"))
    assert json.loads((tmp_path / "out/episodes.json").read_text()) == ["e0", "e1", "e2"]


def test_a_prms_run_ends_by_saying_that_the_few_shot_judge_does_better(
    flags, rollouts, tmp_path, capsys
):
    untrained = {"learning_rate": 0, "test_share": 0.3, "scored_frames": 4}
    prm.main(flags(tmp_path / "run", data=rollouts, **untrained))
    baseline = json.loads((tmp_path / "run/scorecard.json").read_text())["few_shot_baseline"]
    assert baseline["success"]["auc"]["value"] == 1
    assert "does better on these 7 episodes" in capsys.readouterr().out
    assert "## The few-shot judge" in (tmp_path / "run/README.md").read_text()
