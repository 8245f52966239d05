"""A stand-in for the Hub, for the real client. It serves one dataset, and creates models."""

import hashlib
import json
import os
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

ID, COMMIT = "lab/set", "c" * 40


class StandInHub(ThreadingHTTPServer):
    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.folder = folder
        self.downloaded = []
        self.listed_sizes = {}  # for files that are to seem larger than they are
        self.gated = False
        self.models = {}  # by id, whether it is private

    def listing(self):
        for path in filter(lambda path: path.is_file(), self.folder.rglob("*")):
            name = path.relative_to(self.folder).as_posix()
            size = self.listed_sizes.get(name, path.stat().st_size)
            yield {"type": "file", "path": name, "size": size, "oid": _etag(name)}


def _etag(name):
    return hashlib.sha1(name.encode()).hexdigest()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub, path = self.server, unquote(urlsplit(self.path).path)
        name = path.removeprefix(f"/datasets/{ID}/resolve/{COMMIT}/")
        if (model := path.removeprefix("/api/models/")) in hub.models:
            self.answer(200, json.dumps({"id": model, "private": hub.models[model]}).encode())
        elif path.startswith(f"/api/datasets/{ID}/tree/"):
            self.answer(200, json.dumps(list(hub.listing())).encode())
        elif path.startswith(f"/api/datasets/{ID}"):
            self.answer(200, json.dumps({"id": ID, "sha": COMMIT}).encode())
        elif name == path:
            self.answer(404, b"", {"X-Error-Code": "RepoNotFound"})
        elif hub.gated:
            self.answer(403, b"", {"X-Error-Code": "GatedRepo"})
        else:
            if self.command == "GET" and name != ".gitattributes":
                hub.downloaded.append(name)
            headers = {"ETag": f'"{_etag(name)}"', "X-Repo-Commit": COMMIT}
            self.answer(200, (hub.folder / name).read_bytes(), headers)

    do_HEAD = do_GET

    def do_POST(self):
        """Create a model. As on the Hub, one that exists is left as it is."""
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        id, models = f"{asked['organization']}/{asked['name']}", self.server.models
        status = 409 if id in models else 200
        models.setdefault(id, asked.get("private") or asked.get("visibility") == "private")
        url = f"http://127.0.0.1:{self.server.server_port}/{id}"
        self.answer(status, json.dumps({"url": url}).encode())

    def answer(self, status, body, headers=None):
        self.send_response(status)
        for key, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(key, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


def online_environment():
    """For a process that may download, into the usual cache."""
    return {k: v for k, v in os.environ.items() if k not in ("HF_HUB_OFFLINE", "HF_HUB_CACHE")}
