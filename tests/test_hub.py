"""The real Hub client, with a cache on disk and no working Hub."""

import json
import socket
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest
from huggingface_hub import constants

from densejudge import UserError, hub

COMMIT, OTHER_COMMIT = "a" * 40, "b" * 40
WANTED = ["*.json", "*.safetensors"]


@pytest.fixture(params=["offline mode", "closed port", "silent server"], autouse=True)
def network(request, monkeypatch):
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        if request.param == "silent server":
            server.listen()
        monkeypatch.setattr(constants, "ENDPOINT", f"http://127.0.0.1:{server.getsockname()[1]}")
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", request.param == "offline mode")
        monkeypatch.setattr(hub, "_PATIENCE_SECONDS", 0.05)
        hub.why_cut_off.cache_clear()
        yield request.param
        hub.why_cut_off.cache_clear()


@pytest.fixture(autouse=True)
def snapshot(tmp_path, monkeypatch):
    """lab/tiny, of which only the wanted files were fetched."""
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    listed = ["config.json", "model.safetensors", "pytorch_model.bin"]
    tree = {"format_version": 1, "files": {name: {"size": 0, "blob_id": COMMIT} for name in listed}}
    files = {"refs/main": COMMIT, f"trees/{COMMIT}.json": json.dumps(tree)}
    for name, text in (files | {f"snapshots/{COMMIT}/{name}": "" for name in listed[:2]}).items():
        path = tmp_path / "models--lab--tiny" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return path.parent


@pytest.mark.parametrize("revision", [None, COMMIT])
def test_a_cached_model_is_found(snapshot, revision):
    assert hub.local_path("lab/tiny", "model", revision=revision, only=WANTED) == snapshot


@pytest.mark.parametrize(
    ("id", "revision", "only", "held"),
    [
        ("lab/other", None, WANTED, "no copy of it"),
        ("lab/tiny", OTHER_COMMIT, WANTED, f"no copy of revision {OTHER_COMMIT}"),
        ("lab/tiny", COMMIT, None, "only part of revision"),
    ],
)
def test_anything_else_is_refused_with_the_cause(network, id, revision, only, held):
    cause = "HF_HUB_OFFLINE is set" if network == "offline mode" else "does not answer"
    with pytest.raises(UserError, match=f"^{id}: .*{cause}.*the cache has {held}"):
        hub.local_path(id, "model", revision=revision, only=only)


def test_an_upload_is_refused(snapshot):
    with pytest.raises(UserError, match="Check the network"):
        hub.upload_model(snapshot, "lab/tiny", public=False)


@pytest.mark.parametrize("network", ["closed port"], indirect=True)
def test_a_hub_that_answers_at_all_is_asked_for_the_model(network, monkeypatch):
    asked = []

    class KnowsNothing(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(404)

    with HTTPServer(("127.0.0.1", 0), KnowsNothing) as server:
        monkeypatch.setattr(constants, "ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setattr(hub, "_PATIENCE_SECONDS", 60)
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        with pytest.raises(UserError, match="Check the name"):
            hub.local_path("lab/other", "model")
        server.shutdown()
    assert any("lab/other" in path for path in asked)
