"""A stand-in for `general`, and rollouts in which a ball must end up in a cup."""

import numpy as np
import torch

from densejudge.data_prep.episodes.splits import Split, write_split
from densejudge.models.checkpoint import JudgeCard, trained_weights, write_checkpoint
from densejudge.models.few_shot.judge import FewShotJudge
from densejudge.models.hardware import Runtime
from tests.support.datasets import write_jsonl, write_video

BALL, CUBE = "put the ball in the cup", "put the cube in the cup"
COLOURS = {BALL: (250, 40, 40), CUBE: (40, 250, 40)}
CUP_ROWS, CUP_COLUMNS = slice(8, 24), slice(22, 30)


def save_untrained(dino, folder):
    torch.manual_seed(0)
    settings = {"comparison_model": str(dino), "image_size": 32}
    card = JudgeCard(kind="few_shot", settings=settings, cameras=[["main"]])
    judge = FewShotJudge(card, Runtime(torch.device("cpu")))
    write_checkpoint(folder, judge.card, trained_weights(judge.model))
    write_split(Split([], [], []).record(), folder)


def attempt(outcome, seed, colour=COLOURS[BALL], idle=0):
    """The ball crosses the table. In the cup, it looks as nothing else does.

    A ball that `vanishes` goes just as far, and so only the pictures of the end tell the outcome.
    """
    random = np.random.default_rng(seed)
    row, length = int(random.integers(10, 16)), 12
    frames = random.integers(0, 12, (length + idle, 32, 32, 3), np.uint8)
    frames[:, CUP_ROWS, CUP_COLUMNS] += np.array((20, 20, 160), np.uint8)
    columns = np.linspace(0, 8 if outcome == "stalls" else 16, length - 1).round().astype(int)
    for frame, column in zip(frames, columns, strict=False):
        frame[row : row + 6, column : column + 6] = colour
    if outcome == "succeeds":
        frames[length - 1 :, row : row + 6, 23:29] = np.maximum(colour, (0, 0, 250))
    elif outcome == "stalls":
        frames[length - 1 :, row : row + 6, 8:14] = colour
    return frames


def write_attempts(folder, outcomes, *, first_seed=0, task=BALL, labelled=True, **options):
    """Adds to the folder's manifest. Odd episodes are policy `b`'s."""
    manifest, rows = folder / "manifest.jsonl", []
    for seed, outcome in enumerate(outcomes, start=first_seed):
        write_video(folder / f"{seed}.mp4", attempt(outcome, seed, COLOURS[task], **options))
        row = {"case_id": f"e{seed}", "task": task, "video": f"{seed}.mp4"}
        label = "success" if outcome == "succeeds" else "failure"
        rows.append(row | ({"label": label, "policy": "ab"[seed % 2]} if labelled else {}))
    earlier = manifest.read_text() if manifest.exists() else ""
    write_jsonl(manifest, rows)
    manifest.write_text(earlier + manifest.read_text())
    return folder
