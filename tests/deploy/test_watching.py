import numpy as np
import pytest

from densejudge import UserError, load_judge, opd, read_episodes
from densejudge.data_prep.tables.rows import read_rows
from densejudge.deploy.watching import ProgressTrend
from densejudge.eval.audit import main
from densejudge.eval.rollouts import output
from tests.support.judges import ScriptedJudge


def states(curve, patience=4):
    trend = ProgressTrend(patience)
    return "".join(trend.add(value)[:2].replace("ru", "-") for value in curve)


def test_slow_progress_runs_a_plateau_is_stuck_and_a_fall_slips_until_it_recovers():
    assert states(np.arange(0, 0.3, 0.02)) == "-" * 15
    assert states([0, 0.3, 0.31, 0.29, 0.3, 0.31, 0.5]) == "-----st-"
    assert states([0, 0.6, 0.55, 0.4, 0.3, 0.42], patience=9) == "---slsl-"
    assert states([0, 0.6, 0.2, 0.2, 0.2, 0.2]) == "--slslslst"


def test_the_start_is_kept_when_a_camera_reuses_its_buffer():
    change = ScriptedJudge(lambda e: (e.frames(None) - e.frames([0])).mean(axis=(1, 2, 3)) / 255)
    live, buffer = change.watch("stack"), np.zeros((4, 4, 3), np.uint8)
    live.step(buffer)
    buffer[:] = 51
    assert live.step(buffer).progress == pytest.approx(0.2)


def brightness_judge():
    return ScriptedJudge(lambda episode: episode.frames(None).mean(axis=(1, 2, 3)) / 255)


def test_a_task_that_is_undone_is_no_longer_done():
    live, buffer = brightness_judge().watch("stack", fps=1), np.zeros((4, 4, 3), np.uint8)
    seen = []
    for level in (0, 100, 255, 50):
        buffer[:] = level
        seen.append(live.step(buffer).state)
    assert seen == ["running", "running", "done", "slipping"]


@pytest.mark.parametrize(
    ("levels", "first_stop"), [([0, 255, 255, 0, 255, 255, 255], 6), ([0, *[99] * 9], 5)]
)
def test_it_says_to_stop_when_stuck_or_done_for_half_a_second(levels, first_stop):
    live = brightness_judge().watch("stack", fps=4, patience=1)
    stops = [live.step(np.full((4, 4, 3), level, np.uint8)).should_stop for level in levels]
    assert stops.index(True) == first_stop


def test_a_bad_frame_is_refused_and_the_rollout_goes_on():
    live, frame = brightness_judge().watch("stack"), np.zeros((4, 4, 3), np.uint8)
    live.step({"top": frame})
    with pytest.raises(UserError, match="give uint8"):
        live.step({"top": frame / 255})
    with pytest.raises(UserError, match="the cameras were top at the start, and are now side"):
        live.step({"side": frame})
    assert live.step({"top": frame + 51}).progress == pytest.approx(0.2)
    with pytest.raises(UserError, match="fps is 0"):
        brightness_judge().watch("stack", fps=0)


def test_it_agrees_with_an_audit_of_the_same_frames(trained_on, backbones, blocks, tmp_path):
    run = trained_on(backbones["smolvlm"])
    flags = ["--rate", "1000", "--smoothing", "0", "--whole_curve", "--frame_size", "0"]
    flags += ["--held_out", "false"]
    main([str(blocks), "--judge", str(run), *flags, "--output_dir", str(tmp_path)])
    rows, judge = read_rows(tmp_path / output.TABLES[0], "mp"), load_judge(run)
    for episode, row in zip(read_episodes(blocks)[:3], rows, strict=False):
        live = judge.watch(episode.instruction, fps=episode.fps)
        moments = [live.step(frame) for frame in episode.frames(None)]
        figures = opd([moment.progress for moment in moments[1:]])
        audited = [float(row.text(name)) for name in ("mp", "ppl", "cra")]
        assert [figures[name] for name in ("MP", "PPL", "CRA")] == pytest.approx(audited, abs=1e-4)
        assert (moments[-1].state == "done") == (row.text("judged_success") == "true")
        assert moments[0].state == "running"
