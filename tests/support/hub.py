"""A stand-in for the Hub, for the real client. It serves one dataset, and creates models."""

import hashlib
import json
import os
import re
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

ID, COMMIT, FIRST_COMMIT = "lab/set", "c" * 40, "f" * 40


class StandInHub(ThreadingHTTPServer):
    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.folder = folder
        self.downloaded = []
        self.listed_sizes = {}  # for files that are to seem larger than they are
        self.gated = False
        self.revisions = {"main": COMMIT, "v1": FIRST_COMMIT}  # all have the same files
        self.rate_limited = Counter()  # by a part of the path, how many more requests get a 429
        self.commits = set()  # that files were downloaded from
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
        file = re.fullmatch(f"/datasets/{ID}/resolve/([0-9a-f]{{40}})/(.*)", path)
        if limited := next((part for part in +hub.rate_limited if part in path), None):
            hub.rate_limited[limited] -= 1
            self.answer(429, b"", {"RateLimit": '"api";r=0;t=41'})
        elif (model := path.removeprefix("/api/models/")) in hub.models:
            self.answer(200, json.dumps({"id": model, "private": hub.models[model]}).encode())
        elif path.startswith(f"/api/datasets/{ID}/tree/"):
            self.answer(200, json.dumps(list(hub.listing())).encode())
        elif path.startswith(f"/api/datasets/{ID}"):
            revision = path.partition("/revision/")[2] or "main"
            if commit := hub.revisions.get(revision, revision if len(revision) == 40 else None):
                self.answer(200, json.dumps({"id": ID, "sha": commit}).encode())
            else:
                self.answer(404, b"", {"X-Error-Code": "RevisionNotFound"})
        elif file is None:
            self.answer(404, b"", {"X-Error-Code": "RepoNotFound"})
        elif hub.gated:
            self.answer(403, b"", {"X-Error-Code": "GatedRepo"})
        else:
            commit, name = file.groups()
            if self.command == "GET" and name != ".gitattributes":
                hub.downloaded.append(name)
                hub.commits.add(commit)
            headers = {"ETag": f'"{_etag(name)}"', "X-Repo-Commit": commit}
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
