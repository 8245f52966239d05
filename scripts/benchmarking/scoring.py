"""Scoring an episode, against the bare backbone and against the pairwise protocol."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import median
from typing import Any

import torch

from benchmarking.bench import Bench, Line, message, seconds
from densejudge.data_prep.episodes.episode import Episode
from densejudge.data_prep.readers import SAMPLE, read_episodes
from densejudge.models.backbone.prompt import Piece
from densejudge.models.checkpoint import JudgeCard
from densejudge.models.frames import FrameLoader
from densejudge.models.hardware import Runtime
from densejudge.models.prm.judge import PrmJudge
from densejudge.pretrained import chosen_device

CAMERAS = ["front", "left_wrist", "right_wrist"]
PAIRWISE_PROMPT_TOKENS, PAIRWISE_ANSWER = 650, "<score>+23%</score>"
BARE_BATCH = 8  # states; one at a time is slower


@torch.no_grad()
def measure(bench: Bench) -> Iterator[Line]:
    # Each side takes about as long, and they take turns, so that all meet the same noise.
    count, pairs, rounds = (2, 1, 1) if bench.quick else (24, 6, 3)
    episode, frames = _three_cameras(count)
    card = JudgeCard(kind="prm", settings=bench.backbone.model_dump(), cameras=[CAMERAS])
    judge, (model, processor) = PrmJudge(card, Runtime(chosen_device())), bench.stock()
    loader = FrameLoader(judge.model.backbone.image_size)
    states = list(zip(*(loader.load(episode, camera, frames) for camera in CAMERAS), strict=True))

    def inputs(messages: Sequence[Sequence[Piece]]) -> Any:
        chat = processor.apply_chat_template(
            list(map(message, messages)), add_generation_prompt=True
        )
        images = [[piece for piece in pieces if not isinstance(piece, str)] for pieces in messages]
        return processor(text=chat, images=images, return_tensors="pt").to(
            model.device, model.dtype
        )

    def ours() -> float:
        judge.model.backbone.encoder.cache = bench.empty_cache()
        return seconds(lambda: judge.progress(episode, frames)) / count

    def bare() -> float:
        batches = [inputs(states[at : at + BARE_BATCH]) for at in range(0, count, BARE_BATCH)]
        return seconds(lambda: [model.model(**b, use_cache=False) for b in batches]) / count

    def pairwise() -> float:
        tokenizer = processor.tokenizer
        words = tokenizer.encode(f" {episode.instruction}" * PAIRWISE_PROMPT_TOKENS)
        text = tokenizer.decode(words[:PAIRWISE_PROMPT_TOKENS])
        ends, length = [states[0][0], states[-1][0]], len(tokenizer.encode(PAIRWISE_ANSWER))
        asked = [inputs([[text, *ends, *states[at], *states[at + 1]]]) for at in range(pairs)]
        options = {"min_new_tokens": length, "max_new_tokens": length, "do_sample": False}
        return seconds(lambda: [model.generate(**one, **options) for one in asked]) / pairs

    judge.progress(episode, frames[:8])  # the first pass chooses kernels
    times = [(ours(), bare(), pairwise()) for _ in range(rounds)]
    scoring, plain, paired = map(median, zip(*times, strict=True))
    detail = f"{scoring:.3f} s against {{:.3f}} s for a state of three cameras"
    yield Line("Scoring, over the bare backbone", scoring / plain, "≤ 1.1", detail.format(plain))
    yield Line(
        "The pairwise protocol, over scoring", paired / scoring, "≥ 4.5", detail.format(paired)
    )


def _three_cameras(count: int) -> tuple[Episode, list[int]]:
    """Three of the sample's videos as one episode, at frames where no image repeats."""
    longest = sorted(read_episodes(SAMPLE), key=len)[-3:]
    streams = {name: e.streams[e.cameras[0]] for name, e in zip(CAMERAS, longest, strict=True)}
    goal = longest[0].frames([-1])[0]
    episode = replace(longest[0], streams=streams, load_goal=lambda: goal)
    every = range(len(episode))
    seen, frames = set(), []
    for frame, *images in zip(every, *(episode.frames(every, c) for c in CAMERAS), strict=True):
        contents = {image.tobytes() for image in images}
        if len(contents - seen) == len(CAMERAS):
            frames.append(frame)
        seen |= contents
    if len(frames) <= count:
        raise RuntimeError(f"the sample has only {len(frames)} distinct states")
    return episode, frames[1 : count + 1]
