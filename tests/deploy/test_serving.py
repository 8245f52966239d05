"""A real server on this machine, and its client."""

import base64
import http.client
import json
import os
import shutil
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, replace
from functools import partial

import gymnasium as gym
import httpx
import numpy as np
import pytest
import uvicorn
from pydantic import ValidationError

from densejudge import Episode, Grade, Judge, ProgressReward, UserError, load_judge, read_episodes
from densejudge.deploy.serving import admission
from densejudge.deploy.serving.app import build_app
from densejudge.deploy.serving.schema import EpisodesBody
from densejudge.deploy.serving.server import listen
from densejudge.eval import serve
from tests.deploy.test_shaping import TASK, Corridor
from tests.support.datasets import LEFT, RIGHT, block_frames, graded_blocks, png
from tests.support.runs import ROOT, free_port

pytestmark = pytest.mark.slow


@contextmanager
def serving(judge, max_queue=32):
    with listen("127.0.0.1", 0) as listener:
        server = uvicorn.Server(uvicorn.Config(build_app(judge, max_queue), log_level="error"))
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture(scope="module")
def run(trained_on, backbones):
    return trained_on(backbones["smolvlm"])


@pytest.fixture(scope="module")
def local(run):
    return load_judge(run)


@pytest.fixture(scope="module")
def url(run):
    with serving(load_judge(run)) as address:
        yield address


def at(position, task=RIGHT):
    return replace(Episode.from_arrays(block_frames([0.5, position], 7), task), is_excerpt=True)


def flat(grade):
    return asdict(grade) | {"notes": repr(grade.notes)}


def request(image):
    text = base64.b64encode(image).decode()
    return {"episodes": [{"instructions": [LEFT], "length": 1, "cameras": {"top": {"0": text}}}]}


def test_a_served_prm_gives_what_a_local_one_does(url, local, blocks):
    remote, episodes = load_judge(url), list(read_episodes(blocks)[:2])
    goal = episodes[0].frames([-1])[0]
    episodes.append(Episode.from_arrays(block_frames(np.linspace(0.5, 1, 40), 3), RIGHT, goal=goal))
    for arguments in [(), ([[-1, 2], [], None], [LEFT, RIGHT])]:
        ours, theirs = (judge.read_many(episodes, *arguments) for judge in (remote, local))
        for one, other in zip(ours, theirs, strict=True):
            np.testing.assert_allclose([*vars(one).values()], [*vars(other).values()], atol=1e-5)
    assert np.ptp(remote.progress(episodes[2])) > 0.5
    assert flat(remote.grade(episodes[0])) == pytest.approx(flat(local.grade(episodes[0])))
    frames = episodes[2].frames(range(0, 40, 3))
    assert [*map(remote.watch(RIGHT).step, frames)][-1].state == "done"


@pytest.mark.parametrize("kind", ["autoeval_s", "autoeval_p", "untuned"])
def test_a_served_grader_gives_what_a_local_one_does(kind, backbones):
    folder = backbones["smolvlm"] if kind == "untuned" else ROOT / "tests/format_2" / kind
    frames, task, joints, _ = next(graded_blocks(1))
    episode = Episode.from_arrays(frames.repeat(9, 0), task, joints=joints.repeat(9, 0), fps=10)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(ROOT / "tests/format_1")  # where their backbone is
        judge = load_judge(folder)
    with serving(judge) as address:
        served = load_judge(address).grade(episode)
        curve = load_judge(address).progress(episode, [30, -1])
    assert flat(served) == pytest.approx(flat(judge.grade(episode)))
    np.testing.assert_allclose(curve, judge.progress(episode, [30, -1]), atol=1e-5)


def spoilt_recordings():
    moving = block_frames(np.linspace(0.5, 1, 24), 3)
    blank = np.zeros_like(moving)
    return {
        "sound": moving,
        "still": moving[:1].repeat(24, 0),
        "blank at both ends": np.concatenate([blank[:2], moving, blank[:1]]),
        "view lost": np.concatenate([moving, blank]),
        "all blank": blank,
    }


@pytest.mark.parametrize("threshold", [None, 0.0])
@pytest.mark.parametrize("task", [RIGHT, "Fold the towel."])
def test_a_served_judge_withholds_and_notes_what_a_local_one_does(url, run, task, threshold):
    remote, local = (load_judge(name, success_threshold=threshold) for name in (url, run))
    episodes = [Episode.from_arrays(f, task, fps=10) for f in spoilt_recordings().values()]
    served, expected = remote.grade_many(episodes), local.grade_many(episodes)
    assert expected[3].withheld == "broken_pictures"
    for ours, theirs in zip(served, expected, strict=True):
        assert ours.withheld is theirs.withheld
        assert {*ours.notes} == {*theirs.notes}
        assert [note.kind for note in ours.notes] == [note.kind for note in theirs.notes]
        assert flat(ours) == pytest.approx(flat(theirs), abs=1e-4)
    for curves in zip(remote.progress_many(episodes), local.progress_many(episodes), strict=True):
        np.testing.assert_allclose(*curves, atol=1e-5)
    for name in ("success_threshold", "patience", "reads_instruction"):
        assert getattr(remote, name) == getattr(local, name)
    for frames in spoilt_recordings().values():
        watchers = [judge.watch(task, fps=5) for judge in (remote, local)]
        states = [[watcher.step(frame).state for frame in frames[::4]] for watcher in watchers]
        assert states[0] == states[1]


class Brightness(Judge):
    """Written as the docstring of `Judge` says, with no care for which frames it reads."""

    def progress(self, episode, frames=None, instruction=None):
        return episode.frames(episode.resolve(frames)).mean(axis=(1, 2, 3)) / 255

    def grade(self, episode, instruction=None):
        best, size = self.progress(episode).max(), episode.frames([0]).shape[1:3]
        return Grade(
            success=best > 0.5, p_success=np.float32(best), notes=(f"{instruction} {size}",)
        )


def test_a_judge_with_only_progress_and_grade_can_be_served():
    levels = np.concatenate([np.linspace(0, 255, 150), np.linspace(255, 0, 150)]).astype(np.uint8)
    frames = np.broadcast_to(levels[:, None, None, None], (300, 6, 10, 3))
    episode, local = Episode.from_arrays(frames, RIGHT), Brightness()
    with serving(local) as address:
        remote = load_judge(address)
        assert remote.progress(episode, [149, -1]) == pytest.approx([1, 0])
        assert remote.grade(episode) == Grade(
            success=True, p_success=1, notes=(f"{RIGHT} (6, 10)",)
        )
        assert remote.progress(episode) == pytest.approx(local.progress(episode))
        watcher = load_judge(address).watch(RIGHT)
        assert [watcher.step(frames[at]).progress for at in (0, 149)] == [0, 1]


@pytest.fixture(scope="module")
def plain_url():
    with serving(Brightness(), max_queue=2) as address:
        yield address


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"fps": 1e-320}, "fps: Input should be greater"),
        ({"fps": 1e300}, "fps: Input should be less"),
        ({"joints": [[1e300]]}, "joints.0.0: Input should be less"),
        ({"joints": [["nan"]]}, "joints.0.0: Input should be a finite number"),
        ({"joints": [[0]] * 300, "length": 300, "fps": 0.01}, "joints may span 6 hours"),
        ({"joint_log": {"column": None, "peaks": [1], "on_off": []}}, "a value for each channel"),
        ({"frame_times": [0, 1]}, "a time for each frame"),
        ({"last_sound_frame": 1}, "past the episode's length"),
        ({"joints": [[]] * 300_000}, "250,000 lists"),
        (dict.fromkeys(map(str, range(20_000))), "16,000 keys"),
        ({"joints": [["nan"] * 1000] * 101}, "numbers unquoted"),
        ({"joints": [[0] * 3_100_000]}, "3,000,000 values"),
    ],
)
def test_numbers_that_no_recording_has_are_refused_by_name(plain_url, change, words):
    [episode] = request(png(block_frames([0.5], 0)[0]))["episodes"]
    response = httpx.post(f"{plain_url}/grade", json={"episodes": [episode | change]})
    assert response.is_client_error
    assert words in response.json()["detail"]


@pytest.mark.parametrize("key", ["joints", "memory", "frames", "frame_times", "kept"])
def test_checking_a_list_stops_at_its_first_bad_value(key):
    [episode] = request(b"")["episodes"]
    bad = [["nan"] * 30] * 30 if key in ("joints", "memory") else ["nan"] * 30
    with pytest.raises(ValidationError) as caught:
        EpisodesBody.model_validate({"episodes": [episode | {key: bad}] * 30})
    assert caught.value.error_count() == 1


def half_sent(address, body):
    connection = socket.create_connection(("127.0.0.1", httpx.URL(address).port), timeout=60)
    head = f"POST /grade HTTP/1.1\r\nHost: here\r\nContent-Length: {len(body)}\r\n\r\n"
    connection.sendall(head.encode() + body[: len(body) // 2])
    return connection


def test_requests_that_are_half_sent_block_nobody_and_are_given_up(plain_url, monkeypatch):
    whole = request(png(block_frames([0.5], 0)[0]))
    with ExitStack() as stack:
        for _ in range(5):
            stack.enter_context(half_sent(plain_url, json.dumps(whole).encode()))
        assert httpx.get(f"{plain_url}/health").json() == {"status": "ok"}
        assert httpx.post(f"{plain_url}/grade", json=whole).is_success
    monkeypatch.setattr(admission, "SECONDS_TO_SEND", 0)
    with half_sent(plain_url, b"{}") as connection:
        assert connection.makefile().read().startswith("HTTP/1.1 408")


def test_many_clients_share_batches_and_each_gets_its_own_answer(run, local):
    judge, sizes = load_judge(run), []
    answer = judge.answer
    judge.answer = lambda requests: sizes.append(len(requests)) or answer(requests)
    episodes = [at(position) for position in np.linspace(0.5, 1, 32)]
    with serving(judge) as address, ThreadPoolExecutor(8) as clients:
        remote = load_judge(address)
        served = list(clients.map(lambda episode: remote.progress(episode, [-1]), episodes))
    assert np.ptp(served) > 0.5
    np.testing.assert_allclose(served, local.progress_many(episodes, [[-1]] * 32), atol=1e-5)
    assert sum(sizes) == 32 > len(sizes)


def test_a_full_queue_is_refused_at_once_and_the_server_lives_on(run):
    judge, started, release = load_judge(run), threading.Event(), threading.Event()
    answer = judge.answer
    judge.answer = lambda requests: (started.set(), release.wait(60), answer(requests))[-1]
    with serving(judge, max_queue=1) as address, ThreadPoolExecutor(1) as other_client:
        remote = load_judge(address)
        first = other_client.submit(remote.progress, at(1))
        started.wait(60)
        with pytest.raises(UserError, match="1 requests are waiting"):
            remote.progress(at(1))
        assert httpx.get(f"{address}/health").json() == {"status": "full"}
        release.set()
        assert first.result() == pytest.approx(remote.progress(at(1)))


@pytest.mark.parametrize(
    ("image", "message"),
    [
        (b"/etc/hostname", "no PNG or JPEG"),
        (b"\x80\x04N.", "no PNG or JPEG"),
        (png(np.zeros((3000, 3000, 3), np.uint8)), "larger than 4K"),
        (png(block_frames([0.5], 0)[0])[:-40], "the image is broken"),
    ],
    ids=["a path", "a pickle", "too large", "cut short"],
)
def test_only_whole_images_are_taken(url, image, message):
    response = httpx.post(f"{url}/progress", json=request(image))
    assert response.status_code == 400
    assert message in response.json()["detail"]
    assert httpx.post(f"{url}/grade", json=request(png(block_frames([0.5], 0)[0]))).is_success


def test_a_request_that_is_too_large_or_malformed_is_named(url):
    connection = http.client.HTTPConnection(url.removeprefix("http://"))
    connection.request("POST", "/progress", headers={"Content-Length": str(1 << 30)})
    assert connection.getresponse().status == 413
    connection.close()
    body = request(png(block_frames([0.5], 0)[0]))
    for change, words in [({"length": 5}, "needs frame 4"), ({"frames": [3]}, "past the episode")]:
        changed = {"episodes": [body["episodes"][0] | change]}
        assert words in httpx.post(f"{url}/progress", json=changed).json()["detail"]
    assert {"/progress", "/grade"} < httpx.get(f"{url}/openapi.json").json()["paths"].keys()
    with pytest.raises(UserError, match="has no instruction"):
        load_judge(url).grade(replace(at(1), instruction=""))


def test_a_server_that_is_gone_is_an_error_and_never_a_reward(run):
    with serving(load_judge(run)) as address:
        env = ProgressReward(Corridor(), address, TASK, gamma=0.9)
        env.reset()
    with pytest.raises(UserError, match="the server does not answer"):
        env.step(1)


def test_a_vector_of_environments_is_shaped_through_it(url, local):
    def rewards(judge):
        make = partial(ProgressReward, judge=judge, instruction=TASK, gamma=0.9)
        envs = gym.vector.SyncVectorEnv([lambda: make(Corridor())] * 2)
        envs.reset()
        return envs.step(np.array([1, 0]))[1]

    assert rewards(url) == pytest.approx(rewards(local), abs=1e-5)
    assert np.ptp(rewards(url)) > 1e-4


def test_the_client_installs_by_itself_and_imports_no_large_library(url, tmp_path):
    for name in ("client", "densejudge", "data_prep", "deploy", "models"):
        shutil.copytree(ROOT / name, tmp_path / name, symlinks=True)
    install = ["pip", "install", "--no-deps", "--no-build-isolation", "--no-index", "--target"]
    command = [sys.executable, "-m", *install, tmp_path / "site", tmp_path / "client"]
    subprocess.run(command, check=True, capture_output=True)
    script = f"""
import sys
sys.modules |= dict.fromkeys(["torch", "transformers", "pydantic", "av", "scipy", "pyarrow"])
import densejudge, numpy
from densejudge import Grade, ProgressReward
assert "site" in densejudge.__file__.split("/")
print(densejudge.load_judge("{url}").watch("go").step(numpy.zeros((9, 9, 3), "uint8")).state)
try:
    densejudge.load_judge("general")
except densejudge.UserError as error:
    print(error)
"""
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    result = subprocess.run(
        [sys.executable, "-P", "-c", script], env=environment, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    assert "Start `densejudge serve` elsewhere" in result.stdout


def test_it_listens_on_this_machine_alone_unless_told_and_then_warns(run, monkeypatch, caplog):
    bound = []
    monkeypatch.setattr(
        uvicorn.Server, "run", lambda _, sockets: bound.append(sockets[0].getsockname())
    )
    serve.main([str(run), "--port", "0", "--threads", "1"])
    assert (bound[0][0], "Warning" in caplog.text) == ("127.0.0.1", False)
    serve.main([str(run), "--port", "0", "--threads", "1", "--host", "0.0.0.0"])
    assert "can be reached from other machines" in caplog.text
    with listen("127.0.0.1", port := free_port()), pytest.raises(UserError, match="cannot listen"):
        serve.main([str(run), "--port", str(port)])
