"""A stand-in for an OpenAI-compatible server. Its model sees how far a block has moved."""

import base64
import io
import json
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from math import log
from threading import Thread
from typing import NamedTuple

import numpy as np
from PIL import Image

KEY, MODEL = "sk-test-0123456789", "lab/large"


class Asked(NamedTuple):
    body: dict
    text: str
    images: list

    @property
    def is_probe(self):
        return "grey" in self.text

    @property
    def is_grade(self):
        return "Grade this attempt" in self.text

    @property
    def progress(self):
        """From the last frame, which in a grade's tiles is at the bottom right."""
        image = self.images[-1].mean(axis=2)
        if self.is_grade:
            image = image[len(image) // 2 :, len(image) // 2 :]
        bright = np.maximum(image - 60, 0).sum(axis=0)
        centre = (np.average(np.arange(len(bright)), weights=bright) + 0.5) / len(bright)
        position = (32 * centre - 0.5 - 6) / 19
        return float(np.clip((2 * position - 1) * (1 if "right" in self.text else -1), 0.02, 0.98))


def completion(text, finish_reason="stop", tokens=None, **message):
    """`tokens` has, for each token of the text, the chances of the likeliest, itself first."""
    choice = {"message": {"content": text, **message}, "finish_reason": finish_reason}
    if tokens:
        tops = [[{"token": t, "logprob": log(p)} for t, p in top.items()] for top in tokens]
        choice["logprobs"] = {"content": [top[0] | {"top_logprobs": top} for top in tops]}
    return 200, {"choices": [choice], "usage": {"total_tokens": 10}}


def error(status, message, **headers):
    return status, {"error": {"message": message}}, {"retry-after-ms": "1", **headers}


class StandInEndpoint(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.asked = []
        self.gives_probabilities, self.keeps_to_schema = True, False
        self.interfere = lambda asked: None  # may return a response in place of the model's

    @property
    def url(self):
        return f"http://127.0.0.1:{self.server_port}/v1"

    @property
    def with_frames(self):
        return [asked for asked in self.asked if not asked.is_probe]

    def respond(self, asked, key):
        if key != f"Bearer {KEY}":
            return error(401, f"Incorrect API key provided: {key}")
        if asked.body["model"] != MODEL:
            return error(404, f"The model `{asked.body['model']}` does not exist.")
        if response := self.interfere(asked):
            return response
        progress = 0.9 if asked.is_probe else asked.progress
        is_done = progress > 0.5
        chances = {"Yes": progress, "No": 1 - progress}
        word = max(chances, key=chances.get)
        values = {
            "reasoning": f"The block went the {'proper' if is_done else 'other'} way.",
            "success": word.lower(),
            "cause": "none" if is_done else "wrong place",
            "score": 8 if is_done else 2,
            "source": "policy",
        }
        if self.keeps_to_schema and "response_format" in asked.body:
            values |= {"complete": word, "percentage_done": 5 * round(20 * progress)}
            keys = asked.body["response_format"]["json_schema"]["schema"]["required"]
            return completion(json.dumps({key: values[key] for key in keys}))
        if asked.is_grade:
            reasoning = f"<reasoning>{values.pop('reasoning')}</reasoning>"
            return completion(reasoning + "".join(f"\n{k}: {v}." for k, v in values.items()))
        if "percentage" in asked.text:
            return completion(f"{word}. {progress:.0%}")
        has_tokens = self.gives_probabilities and asked.body.get("logprobs")
        return completion(word, tokens=[{word: 0} | chances] if has_tokens else None)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        [message] = body["messages"]
        text = "".join(part.get("text", "") for part in message["content"])
        urls = [part["image_url"]["url"] for part in message["content"] if "image_url" in part]
        files = (io.BytesIO(base64.b64decode(url.partition(",")[2])) for url in urls)
        asked = Asked(body, text, [np.array(Image.open(file)) for file in files])
        self.server.asked.append(asked)
        status, contents, *headers = self.server.respond(asked, self.headers["Authorization"])
        data = json.dumps(contents).encode()
        with suppress(ConnectionError):  # the client has stopped waiting
            self.send_response(status)
            sent = {"Content-Type": "application/json", "Content-Length": len(data)}
            for name, value in (sent | dict(*headers)).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(data)

    def log_message(self, *_):
        pass


@contextmanager
def running_endpoint():
    with StandInEndpoint() as server:
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
