"""Time an endpoint's judge with 1 and with 16 requests at once, when an answer takes a second.

The server is a stand-in that this script starts, and that always says No.
"""

import json
import os
import time
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from tempfile import TemporaryDirectory
from threading import Thread

import numpy as np

from densejudge import Episode, load_judge

FRAMES = 48
REPLY = json.dumps({"choices": [{"message": {"content": "No. 50%"}, "finish_reason": "stop"}]})


class SlowHandler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        time.sleep(1)
        self.send_response(200)
        self.end_headers()
        self.wfile.write(REPLY.encode())

    def log_message(self, format: str, *args: object) -> None:
        pass


class SlowServer(ThreadingHTTPServer):
    request_queue_size = 64


def seconds(episode: Episode, concurrency: int) -> float:
    with TemporaryDirectory() as cache:
        os.environ["DENSEJUDGE_CACHE"] = cache
        judge = load_judge(f"openai:stand-in,concurrency={concurrency}")
        start = time.perf_counter()
        progress = judge.progress(episode)
        assert (progress == 0.5).all()
        return time.perf_counter() - start


if __name__ == "__main__":
    noise = np.random.default_rng(0).integers(256, size=(FRAMES, 64, 64, 3), dtype=np.uint8)
    episode = replace(Episode.from_arrays(noise, "stack the cups"), is_excerpt=True)
    with SlowServer(("127.0.0.1", 0), SlowHandler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        os.environ["OPENAI_BASE_URL"] = f"http://127.0.0.1:{server.server_port}/v1"
        os.environ["OPENAI_API_KEY"] = ""
        one, sixteen = seconds(episode, 1), seconds(episode, 16)
    print(f"{FRAMES} frames: {one:.1f} s and {sixteen:.1f} s, so {one / sixteen:.1f} times faster.")
