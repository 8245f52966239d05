"""Reasoners that know the answer's format and only guess the answer, for GRPO to start from."""

import numpy as np
import torch

from densejudge import Episode, load_judge
from densejudge.models.checkpoint import trained_weights, write_checkpoint
from densejudge.models.frames import FrameLoader
from densejudge.models.reasoner.answer import AnswerFormat
from densejudge.train.autoeval_p import main
from tests.support.backbones import save_tiny_backbone
from tests.support.datasets import LEFT, RIGHT, write_jsonl, write_lerobot

FORMAT = AnswerFormat(["success"])
REWORDED = {LEFT: "leftwards", RIGHT: "rightwards"}
ANSWERS = ["".join(FORMAT.parts("So", {"success": word})) for word in ("yes", "no")]
VOCABULARY = " ".join(
    [FORMAT.request, *ANSWERS, *REWORDED.values(), "\nVideo:\nGrade this attempt."]
)
PHRASES = [FORMAT.request, *FORMAT.parts("So", {"success": "yes"})[:2]]


def scene(success, seed):
    """A success is bright, and nothing else gives it away."""
    noise = np.random.default_rng(seed).integers(0, 30, (2, 32, 32, 3), np.uint8)
    return noise + np.uint8(200 * success)


def attempt(success, instruction=LEFT):
    return Episode.from_arrays(scene(success, 99), instruction)


def view_of(judge, episode):
    return judge.summariser.images_of(FrameLoader(32), episode, judge.cameras_for(episode))


def write_lit(folder):
    made = [{"frames": scene(n % 2, n), "task": [LEFT, RIGHT][n % 4 // 2]} for n in range(20)]
    rows = [{"episode": n, "success": n % 2 == 1, "reasoning": "So"} for n in range(20)]
    write_jsonl(write_lerobot(folder, made) / "labels.jsonl", rows)
    lines = [f"{instruction},{wording}" for instruction, wording in REWORDED.items()]
    (folder / "wordings.csv").write_text("\n".join(["instruction,wording", *lines]))
    return folder


def teach_to_guess(command, folder, family, chances, lean=0.0):
    """A warm-up that says yes with a given chance for each wording, less `lean` if bright."""
    # With so few tokens to learn from, a random Qwen2.5 settles on one answer at once.
    phrases = () if family == "qwen2_5_vl" else PHRASES
    backbone = save_tiny_backbone(family, folder / "backbone", VOCABULARY, phrases)
    shape = {"key_frames": 1, "connector_frames": 0, "max_completion_length": 20}
    shape |= {"answer_vocabulary": family == "smolvlm"}
    main(command(folder / "run", model=backbone, stages="warmup", max_steps=1, **shape))
    judge = load_judge(folder / "run")
    answered, weights = [], []
    for success, shift in ((True, -lean), (False, lean)):
        view = view_of(judge, attempt(success))
        for text, chance in chances.items():
            answered += [(view, text, FORMAT.parts("So", {"success": w})) for w in ("yes", "no")]
            weights += [chance + shift, 1 - chance - shift]
    optimiser = torch.optim.Adam(trained_weights(judge.model).values(), 5e-3)
    for step in range(80):
        optimiser.param_groups[0]["lr"] = 5e-3 * (1 - step / 80)
        optimiser.zero_grad()
        (-judge.model.predict(answered).sum(1) @ torch.tensor(weights)).backward()
        optimiser.step()
    write_checkpoint(folder / "run", judge.card, trained_weights(judge.model))
    return folder / "run"


def grpo(command, folder, start, **changes):
    options = dict.fromkeys(["model", "image_size", "language_layers"])  # the parent's
    options |= {"stages": "grpo", "init_from": start}
    return command(folder, **options | {"learning_rate": 1e-3, "warmup_steps": 0} | changes)
