"""`openai:MODEL` against a stand-in server: its answers, and each way in which they can fail."""

import json
import time
from contextlib import suppress
from dataclasses import replace
from threading import Barrier, BrokenBarrierError

import numpy as np
import pytest
from fastapi.testclient import TestClient

from densejudge import Episode, UserError, load_judge
from densejudge.deploy.serving.app import build_app
from densejudge.models.notes import NoteKind
from densejudge.models.prompted.endpoint.completion import from_probabilities, from_text
from densejudge.models.prompted.endpoint.messages import ChatCompletion, Reply
from densejudge.models.reasoner.answer import Broken
from tests.support.datasets import LEFT, RIGHT, block_frames
from tests.support.endpoint import KEY, MODEL, completion, error, running_endpoint

NAME = f"openai:{MODEL},image_size=64"
TRUTH = np.linspace(0, 1, 9).clip(0.02, 0.98)


def episode(length=9):
    return Episode.from_arrays(block_frames(np.linspace(0.5, 1, length)), RIGHT)


def on_frames(response):
    return lambda asked: None if asked.is_probe else response


@pytest.mark.parametrize("has_schemas", [True, False])
@pytest.mark.parametrize("has_probabilities", [True, False])
def test_it_gives_progress_success_a_score_a_cause_and_reasons(
    endpoint, has_probabilities, has_schemas
):
    endpoint.gives_probabilities, endpoint.keeps_to_schema = has_probabilities, has_schemas
    judge = load_judge(NAME)
    assert judge.progress(episode()) == pytest.approx(TRUTH, abs=0.05)
    assert {"percentage" in asked.text for asked in endpoint.with_frames} == {not has_probabilities}
    passed, failed = (judge.grade(episode(), text) for text in (RIGHT, LEFT))
    assert (passed.success, passed.score, passed.cause, passed.source) == (True, 8, None, "policy")
    assert (failed.success, failed.score, failed.cause) == (False, 2, "wrong place")
    assert failed.reasoning == "The block went the other way."
    assert ("response_format" in endpoint.asked[-1].body) == has_schemas


@pytest.mark.parametrize(
    "change", [{"score": 11}, {"score": "8"}, {"cause": "bad luck"}, {"success": "maybe"}, {"a": 1}]
)
def test_json_that_a_server_did_not_hold_to_its_schema_is_broken(endpoint, change):
    endpoint.keeps_to_schema = True
    good = {"reasoning": "Fine.", "success": "yes", "cause": "none", "score": 8, "source": "policy"}
    endpoint.interfere = lambda asked: asked.is_grade and completion(json.dumps(good | change))
    assert load_judge(NAME).grade(episode()).has_note(NoteKind.NO_WRITTEN_GRADE)


@pytest.mark.parametrize(
    ("text", "progress", "p_success"),
    [
        ("No. 40%", 0.4, 0.2),
        ("**Yes**, 100 %.", 1, 1),
        ("no\n62.5", 0.625, 0.3125),
        ("No, 100%", 1, 0.495),
        ("Yes", 1, 1),
        ("No, 2 cups are left.", 0, 0),
    ],
)
def test_a_written_answer_gives_its_percentage_and_its_word_decides(text, progress, p_success):
    found = from_text(Reply(text=text))
    assert (found.progress.item(), found.p_success.item()) == pytest.approx((progress, p_success))


@pytest.mark.parametrize(
    "text",
    ["", "No idea.", "Not yet", "Yes or No", "Yes/No", "No, 20% to 30%", "Yes. 400%", "I can't"],
)
def test_a_written_answer_that_is_unclear_is_broken(text):
    assert isinstance(from_text(Reply(text=text)), Broken)


def test_probabilities_are_those_of_the_first_word_in_all_its_forms():
    def read(text, *tokens):
        response = completion(text, tokens=tokens)[1]
        return from_probabilities(ChatCompletion.model_validate(response).reply())

    forms = {"Yes": 0.4, " yes": 0.2, "No": 0.2, "The": 0.1}
    assert read("**Yes**", {"**": 0.9, "Yes": 0.1}, forms).progress == pytest.approx([0.75])
    assert read("Yes", {"Yes": 0.9, "It": 0.01}).progress == pytest.approx([0.9 / 0.91])
    assert isinstance(read("I cannot help.", {"I": 0.5, "No": 0.3, "Yes": 0.2}), Broken)
    assert isinstance(read("<think>Hm.</think>Yes", {"<think>": 0.9, "Yes": 0.1}), Broken)


def test_what_a_server_does_not_take_is_left_out(endpoint):
    def refuse(asked):
        if "temperature" in asked.body:
            return error(400, "Unsupported value: 'temperature' does not support 0.")
        if "response_format" in asked.body:
            return 422, {"detail": "Unknown field."}
        return "logprobs" in asked.body and error(403, "You may not request logprobs.")

    endpoint.interfere = refuse
    assert load_judge(NAME).progress(episode()) == pytest.approx(TRUTH, abs=0.05)
    assert len(endpoint.with_frames) == 9


@pytest.mark.parametrize("fault", ["rate limit", "time-out", "server error"])
def test_a_passing_fault_is_retried(endpoint, caplog, fault):
    judge = load_judge(f"{NAME},timeout={0.5 if fault == 'time-out' else 60}")

    def once(asked):
        endpoint.interfere = lambda _: None
        if fault == "time-out":
            time.sleep(0.7)
        return error(429 if fault == "rate limit" else 503, "Busy.")

    endpoint.interfere = once
    assert judge.progress(episode(), [-1]) == pytest.approx([0.98], abs=0.05)
    assert "answered 1 request(s), with" in caplog.text
    assert ", with 0 retries" not in caplog.text


@pytest.mark.parametrize(
    ("response", "cause", "is_asked_again"),
    [
        (error(429, "Slow down."), "rate limit", True),
        (None, "no answer came in 0.5 seconds", True),
        ((200, {"hello": 1}), "no whole chat completion", True),
        (error(400, f"Too long for {KEY}."), "Too long for ***", True),
        (completion(None, refusal="No."), "the model refused", False),
        (completion("No", "content_filter"), "the model refused", False),
        (completion("I can't.", tokens=[{"I": 0.6, "No": 0.4}]), "start with Yes or No", False),
        (completion("Yes", "length", [{"Yes": 0.9, "No": 0.1}]), "cut off", False),
    ],
)
def test_a_lasting_fault_is_counted_and_is_no_verdict(
    endpoint, caplog, tmp_path, response, cause, is_asked_again
):
    load_judge(NAME)
    judge = load_judge(f"{NAME},retries=0,timeout={60 if response else 0.5}")
    endpoint.interfere = lambda _: response or time.sleep(0.7)
    grade = judge.grade(episode())
    assert (grade.success, grade.p_success, grade.score) == (None, None, None)
    assert cause in grade.error
    assert any(line.startswith("1 answer(s)") and cause in line for line in caplog.messages)

    endpoint.interfere = lambda _: None
    assert load_judge(NAME).grade(episode()).success is (True if is_asked_again else None)
    stored = "".join(file.read_text() for file in tmp_path.rglob("*.json"))
    assert KEY not in caplog.text + stored + repr(vars(judge._session.client))


def test_a_written_grade_that_is_cut_off_gives_no_reasoning_or_source(endpoint):
    text = "<reasoning>Fine.</reasoning>\nsuccess: yes.\ncause: none.\nscore: 1"
    endpoint.interfere = lambda asked: asked.is_grade and completion(text, "length")
    grade = load_judge(NAME).grade(episode())
    assert (grade.success, grade.reasoning, grade.source) == (True, None, None)
    assert grade.has_note(NoteKind.NO_WRITTEN_GRADE)


def test_past_a_limit_on_images_the_frames_go_in_one_picture(endpoint, caplog):
    limit = error(400, "At most 2 image(s) may be provided in one prompt.")
    answer = completion("Yes", tokens=[{"Yes": 0.7, "No": 0.3}])
    judge = load_judge(f"{NAME},concurrency=1")
    endpoint.interfere = lambda asked: limit if len(asked.images) > 2 else answer
    assert judge.progress(episode(), [1, 2, 8]) == pytest.approx([0.7] * 3)
    assert [len(asked.images) for asked in endpoint.with_frames] == [2, 3, 1, 1]
    [sheet] = endpoint.asked[-1].images
    last = endpoint.asked[-1]._replace(images=[sheet[64:, 64:128]])
    assert (sheet.shape, last.progress) == ((128, 192, 3), pytest.approx(0.98, abs=0.05))
    assert "So 2 request(s) had all their frames in one picture" in caplog.text


def test_sixteen_requests_are_under_way_at_once(endpoint):
    judge, together = load_judge(NAME), Barrier(16, timeout=20)

    def wait_for_the_others(_):
        with suppress(BrokenBarrierError):
            together.wait()

    endpoint.interfere = wait_for_the_others
    judge.progress(replace(episode(32), is_excerpt=True))  # so that every frame is judged
    assert (len(endpoint.with_frames), together.broken) == (32, False)


@pytest.mark.parametrize(
    ("key", "model", "message"),
    [
        ("", MODEL, "OPENAI_API_KEY is not set"),
        ("sk-wrong", MODEL, "OPENAI_API_KEY was refused"),
        (KEY, "lab/larje", "no such model"),
    ],
)
def test_a_missing_key_or_a_wrong_model_stops_at_the_first_request(
    endpoint, monkeypatch, key, model, message
):
    monkeypatch.setenv("OPENAI_API_KEY", key)
    with pytest.raises(UserError, match=message) as raised:
        load_judge(f"openai:{model}")
    assert (len(endpoint.asked), endpoint.with_frames) == (1, [])
    assert "sk-" not in str(raised.value)


def test_a_key_that_has_expired_since_the_last_run_costs_one_request(endpoint, monkeypatch):
    load_judge(NAME)
    monkeypatch.setenv("OPENAI_API_KEY", "sk-expired")
    with pytest.raises(UserError, match="was refused"):
        load_judge(NAME).progress(episode())
    assert len(endpoint.with_frames) == 1


@pytest.mark.parametrize(
    ("url", "name", "message"),
    [
        ("", NAME, "OPENAI_BASE_URL is not set"),
        ("127.0.0.1:8000/v1", NAME, "OPENAI_BASE_URL is no address"),
        ("", "openai:", "names no model"),
        ("", f"{NAME},key=sk-secret", "an option is unknown"),
        ("", f"{NAME},concurrency=0", "concurrency is '0'"),
    ],
)
def test_no_client_is_made_without_an_address_and_a_sound_name(monkeypatch, url, name, message):
    monkeypatch.setattr("openai.OpenAI", lambda **_: pytest.fail("a client was made"))
    monkeypatch.setenv("OPENAI_BASE_URL", url)
    with pytest.raises(UserError, match=message) as raised:
        load_judge(name)
    assert "sk-secret" not in str(raised.value)


def test_frames_follow_no_redirect_and_no_proxy(endpoint, monkeypatch):
    with running_endpoint() as other:
        monkeypatch.setenv("http_proxy", other.url.removesuffix("/v1"))
        monkeypatch.setenv("no_proxy", "")
        endpoint.interfere = on_frames(error(307, "", Location=f"{other.url}/chat/completions"))
        with pytest.raises(UserError, match="frames are not sent on"):
            load_judge(NAME).progress(episode(), [-1])
        assert other.asked == []


def test_a_rollout_is_watched_frame_by_frame(endpoint):
    watcher = load_judge(NAME).watch(RIGHT, fps=1)
    states = [watcher.step(frame) for frame in episode().frames(range(9))]
    assert [state.progress for state in states] == pytest.approx(TRUTH, abs=0.05)


def test_it_can_be_served_like_any_judge(endpoint):
    with TestClient(build_app(load_judge(NAME), max_queue=1)) as client:
        about = client.get("/judge").json()
    assert (about["kind"], about["image_size"], about["is_potential"]) == ("prompted", 64, False)
