"""A tiny PRM with memory, on a block that goes out and back twice."""

import csv
import json
import logging
from dataclasses import asdict, replace

import numpy as np
import pytest

from densejudge import Episode, ProgressReward, UserError, load_judge
from densejudge.eval import audit
from densejudge.models.checkpoint import read_card
from densejudge.models.history import MemoryLimits
from densejudge.models.progress.memory import STATE_SIZE, MemoryModel
from densejudge.train.prm import main
from densejudge.train.progress.recipe import PrmRecipe
from densejudge.train.progress.retiming import retimed
from densejudge.train.runs.recipe import parse_recipe
from tests.deploy.test_serving import serving
from tests.deploy.test_shaping import Corridor
from tests.support.datasets import block_frames, write_jsonl, write_lerobot

pytestmark = pytest.mark.slow

TASK = "move the block to the right"


def strokes(count, pace=8, idle=0, seed=0):
    """Frames and true progress. Two strokes finish the task."""
    done = np.concatenate([np.zeros(idle), np.linspace(0, count, count * pace + 1), [count] * 3])
    return block_frames(1 - np.abs(2 * (done % 1) - 1), seed), done / 2


def episode_of(count, **options):
    return Episode.from_arrays(strokes(count, **options)[0], TASK, fps=10)


def write_strokes(folder, episodes, seed=0):
    made, rows = [], []
    for n in range(episodes):
        count, pace = 1 + (n % 3 > 0), 6 + 2 * (n % 4)
        frames, progress = strokes(count, pace, idle=n % 5, seed=seed + n)
        made.append({"frames": frames, "task": TASK, "progress": progress})
        stages = {"stages": f"first stroke; second stroke @ {n % 5 + pace}"} if not seed else {}
        rows.append({"episode": n, "success": count == 2, "policy": "p"} | stages)
    write_jsonl(write_lerobot(folder, made) / "labels.jsonl", rows)
    return folder


@pytest.fixture(scope="module")
def command(flags, tmp_path_factory):
    data = write_strokes(tmp_path_factory.mktemp("data") / "strokes", 18)
    options = {"config": "memory_cpu", "data": data, "memory_rate": 5}
    return lambda folder, **changes: flags(folder, **options | changes)


@pytest.fixture(scope="module")
def run(command, tmp_path_factory):
    folder = tmp_path_factory.mktemp("memory") / "run"
    main(command(folder, max_steps=10, memory_steps=200))
    return folder


@pytest.fixture(scope="module")
def judge(run):
    return load_judge(run)


@pytest.fixture
def views_are_never_displaced(monkeypatch):
    """The block is all the detail there is, so its first move after a rest looks like a knock."""
    monkeypatch.setattr("densejudge.data_prep.episodes.picture_faults._MIN_DETAIL", np.inf)


def test_it_counts_where_the_same_prm_without_memory_cannot(run, judge):
    episodes = [episode_of(count, seed=99) for count in (1, 2)]
    once, twice = judge.grade_many(episodes)
    assert (once.success, twice.success) == (False, True)
    assert once.p_success < once.success_threshold == judge.success_threshold <= twice.p_success
    assert np.ravel(judge.progress_many(episodes, [[-1]] * 2)) == pytest.approx([0.5, 1], abs=0.12)
    without = load_judge(run / "checkpoint-10").progress_many(episodes, [[-1]] * 2)
    assert np.ptp(without) < 0.1
    stage = json.loads((run / "scorecard.json").read_text())["judge"]["stage"]
    assert stage.startswith("This is the judge with a memory")


@pytest.mark.usefixtures("views_are_never_displaced")
def test_it_is_no_clock_and_says_when_a_history_is_longer_than_it_knows(judge):
    idle = episode_of(2, idle=200, seed=99)
    waited, finished = judge.progress(idle, [199, -1])
    assert waited < 0.1 < 0.85 < finished
    assert any(note.startswith("long history") for note in judge.grade(idle).notes)
    assert not any("history" in note for note in judge.grade(episode_of(2)).notes)


def test_progress_depends_neither_on_later_frames_nor_on_which_others_are_asked_for(judge):
    episode = episode_of(2, pace=30)  # more frames than are read at once
    whole = judge.progress(episode)
    assert np.ptp(whole) > 0.5
    for frame in (0, 7, 8, 51):
        assert judge.progress(episode, [frame]) == pytest.approx([whole[frame]], abs=1e-4)
        cut = episode.select(range(frame + 1))
        assert judge.progress(cut, [-1]) == pytest.approx([whole[frame]], abs=1e-4)
    assert judge.progress(episode, [51, 3, 51]) == pytest.approx(whole[[51, 3, 51]], abs=1e-4)


@pytest.mark.usefixtures("views_are_never_displaced")
def test_watching_gives_the_same_from_one_image_a_step_and_a_state_that_does_not_grow(
    judge, monkeypatch, caplog
):
    frames, _ = strokes(2, idle=20)
    wordings = [TASK, "move the block"]
    whole = judge.progress(Episode.from_arrays(frames, TASK, fps=10), instruction=wordings)
    read, summaries = [], judge.summaries
    monkeypatch.setattr(
        judge, "summaries", lambda asked: read.append(len(asked)) or summaries(asked)
    )
    live = judge.watch(wordings, fps=10)
    with caplog.at_level(logging.WARNING, "densejudge"):
        assert [live.step(frame).progress for frame in frames] == pytest.approx(whole, abs=1e-4)
    assert set(read) == {len(wordings)}
    assert np.shape(live._rollout._memory) == (2, STATE_SIZE)
    assert caplog.text.count("long history") == 1


def test_a_served_judge_remembers_as_a_local_one_does(run, judge):
    episode = episode_of(2, pace=20)
    with serving(load_judge(run)) as url:
        remote = load_judge(url)
        asked = [40, 3, 22]
        assert remote.progress(episode, asked) == pytest.approx(
            judge.progress(episode, asked), abs=1e-4
        )
        served, local = asdict(remote.grade(episode)), asdict(judge.grade(episode))
        assert served.pop("notes") == local.pop("notes")
        assert served == pytest.approx(local, abs=1e-3)
        live = remote.watch(TASK, fps=10)
        watched = [live.step(frame).progress for frame in episode.frames(range(8))]
        assert watched == pytest.approx(judge.progress(episode, range(8)), abs=1e-4)
        with pytest.raises(UserError, match="not this judge's"):
            remote.read_after([[0.0]], episode, [1], [True], None)


def test_the_rewards_of_a_rollout_add_up_to_its_last_progress_less_its_first(judge):
    with pytest.raises(UserError, match="Give fps="):
        ProgressReward(Corridor(), judge, TASK, gamma=1, fps=-1)
    env = ProgressReward(Corridor(), judge, TASK, gamma=1, fps=10)
    first, frames = env.reset(seed=0)[1]["progress"], [env.render().copy()]
    steps = [(env.step(action)[-1], frames.append(env.render().copy()))[0] for action in (1, 0, 1)]
    whole = judge.progress(Episode.from_arrays(frames, TASK, fps=10))
    assert [first, *(info["progress"] for info in steps)] == pytest.approx(whole, abs=1e-4)
    assert sum(info["shaping_reward"] for info in steps) == pytest.approx(
        whole[-1] - whole[0], abs=1e-4
    )


def test_the_audit_names_the_stage_from_the_judges_own_training_data(run, tmp_path, capsys):
    rollouts = write_strokes(tmp_path / "rollouts", 4, seed=500)
    audit.main([str(rollouts), "--judge", str(run), "--output_dir", str(tmp_path / "audit")])
    with (tmp_path / "audit/episodes.csv").open(encoding="utf-8-sig") as file:
        assert [row["lost_in"] for row in csv.DictReader(file)] == [
            "second stroke",
            "",
            "",
            "second stroke",
        ]
    assert "p is lost in: second stroke (2)." in capsys.readouterr().out
    assert "p is lost in" in (tmp_path / "audit/report.html").read_text()


def test_a_poor_judge_is_told_of_memory_only_if_ends_look_like_starts(
    command, blocks, tmp_path, caplog
):
    for data, is_suggested in (({}, True), ({"data": blocks}, False)):
        caplog.clear()
        options = {"memory": False, "test_share": 0.4, "few_shot_baseline": False} | data
        with caplog.at_level(logging.WARNING, "densejudge"):
            main(command(tmp_path / str(is_suggested), **options))
        assert ("train again with --memory" in caplog.text) == is_suggested


def test_a_memory_is_added_to_a_trained_prm_whose_own_answers_stay(command, run, tmp_path):
    options = {"init_from": run, "model": None, "image_size": None, "memory_steps": 2}
    main(command(tmp_path, **options, memory_only=True))
    episode = episode_of(1)
    before, after = (
        load_judge(folder).progress(episode)
        for folder in (run / "checkpoint-10", tmp_path / "checkpoint-0")
    )
    assert after == pytest.approx(before)
    assert load_judge(tmp_path / "with_memory").memory_limits.rate == 5


def test_a_memory_that_validates_worse_is_set_aside(command, run, tmp_path, monkeypatch):
    def constant_memory(histories, *_):
        model = MemoryModel(histories[0].summaries.shape[1], histories[0].logits.shape[1])
        model.trust.bias.data.fill_(-30)  # it gives every frame the same answer
        model.head[-1].bias.data[0] = 30
        return model.eval()

    monkeypatch.setattr("densejudge.train.progress.memory._fit", constant_memory)
    main(command(tmp_path, init_from=run, model=None, image_size=None, memory_only=True))
    assert load_judge(tmp_path).memory_limits is None
    assert read_card(tmp_path).training.stage.startswith("This is the judge without a memory")
    assert load_judge(tmp_path / "with_memory").progress(episode_of(1)).max() < 0.01


@pytest.mark.parametrize(("words", "has_memory"), [([], True), (["--memory", "false"], False)])
def test_a_parents_memory_is_trained_again_unless_that_is_turned_off(
    run, caplog, words, has_memory
):
    words = ["--config", "quickstart", "--init_from", str(run), *words]
    with caplog.at_level(logging.INFO, "densejudge"):
        settings = parse_recipe(PrmRecipe, "prm", None, words).settings
    assert (settings.memory, settings.memory_rate == 5) == (has_memory, has_memory)
    assert "has a memory" in caplog.text


def test_frames_that_show_nothing_are_not_remembered(judge):
    frames, ends = strokes(2)[0], []
    for colour in (0, 255):
        interrupted = np.array(frames)
        interrupted[6:9] = colour
        ends.append(judge.read(Episode.from_arrays(interrupted, TASK, fps=10), [10, -1]))
    assert ends[0].progress == pytest.approx(ends[1].progress, abs=1e-6)


@pytest.mark.parametrize("backbone", ["gemma3", "none"])
def test_memory_works_on_the_plain_path_and_on_the_comparison_alone(
    command, backbones, dino, backbone, tmp_path
):
    options = (
        {"comparison_only": True, "model": None}
        if backbone == "none"
        else {"model": backbones[backbone]}
    )
    main(command(tmp_path, **options, comparison_model=dino, memory_steps=5, max_scored_episodes=1))
    judge, episode = load_judge(tmp_path / "with_memory"), episode_of(1)
    assert abs(judge.progress(episode, [-1]) - judge.progress(episode.select([0, -1]), [-1])) > 1e-5


def test_pair_records_have_only_the_start_for_a_history():
    episode, limits = episode_of(1), MemoryLimits(rate=4, longest=9)
    assert limits.history(episode, 11) == [0, 3, 5, 8, 10]
    assert limits.history(replace(episode, labels=replace(episode.labels, hops=())), 11) == [0]


@pytest.mark.parametrize("length", [1, 2, 40, 5000])
def test_retimed_histories_start_at_the_start_and_vary_in_pace_pauses_and_direction(length):
    drawn = [retimed(length, np.random.default_rng(seed)) for seed in range(60)]
    assert all(places[0] == 0 and places.max() < length and len(places) < 400 for places in drawn)
    if length >= 40:
        steps = [np.diff(places) for places in drawn if len(places) > 2]
        assert all(places.sum() == length - 1 for places in steps)
        assert any((places < 0).any() for places in steps)
        assert max(map(len, steps)) > 1.5 * min(map(len, steps))
