"""Tune a few-shot judge's head to a lab's own episodes, in a few seconds and with no Trainer."""

from collections.abc import Sequence
from functools import partial
from itertools import cycle, islice

import numpy as np
import torch
from torch import Tensor

from densejudge.data_prep.episodes.episode import Episode, FloatArray
from densejudge.data_prep.episodes.targets import progress_targets, success_targets
from densejudge.eval.fitting.task_pool import FRAMES
from densejudge.eval.scorecard.progress import scored_frames
from densejudge.models.backbone.prompt import Prompt
from densejudge.models.few_shot.judge import FewShotJudge
from densejudge.models.frames import FrameLoader
from densejudge.models.progress.losses import NEAR_GAPS, bin_loss, ranking_loss, success_loss
from densejudge.models.progress.model import ProgressOutput
from densejudge.models.progress.prompt import prm_prompt

_LEARNING_RATE = 2e-3
_FRAMES_IN_A_STEP = 8


def has_curve(episode: Episode) -> bool:
    """Whether its labels give progress along the way, as a success's do."""
    targets = progress_targets(episode)
    return targets is not None and np.isfinite(targets).sum() > 1


def tune_head(
    judge: FewShotJudge, loader: FrameLoader, episodes: Sequence[Episode], steps: int
) -> None:
    """Each step takes the next episode with a curve, and the end of the next failure without."""
    with_curves = list(filter(has_curve, episodes))
    failures = cycle(episode for episode in episodes if not has_curve(episode))
    head, random = judge.model.comparison, np.random.default_rng(0)
    optimiser = torch.optim.AdamW(head.parameters(), _LEARNING_RATE)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, steps)
    prompt_for = partial(_prompt, judge, loader)

    for episode in islice(cycle(with_curves), steps):
        targets = progress_targets(episode, judge.card.training.progress_end)
        assert targets is not None
        *before, last = scored_frames(targets, FRAMES).tolist()
        frames = [*random.permutation(before)[: _FRAMES_IN_A_STEP - 1].tolist(), last]
        prompts = [prompt_for(episode, frames)]
        progress, success = targets[frames], success_targets(episode, targets)[frames]
        gaps = progress[:, None] - progress[None]
        pairs = np.argwhere((gaps >= NEAR_GAPS[0]) & (gaps <= NEAR_GAPS[1])).tolist()
        if episode.labels.success and (failure := next(failures, None)) is not None:
            prompts.append(prompt_for(failure, [len(failure) - 1]))
            pairs.append([len(frames) - 1, len(frames)])  # it ends behind the success
            progress, success = np.append(progress, np.nan), np.append(success, 0)

        with torch.enable_grad():
            _loss(ProgressOutput.from_logits(*head(prompts)), progress, success, pairs).backward()
        optimiser.step()
        schedule.step()
        optimiser.zero_grad()


def _prompt(
    judge: FewShotJudge, loader: FrameLoader, episode: Episode, frames: Sequence[int]
) -> Prompt:
    cameras = judge.cameras_for(episode)
    return prm_prompt(loader, episode, frames, instruction="", cameras=cameras, goal=None)


def _loss(
    output: ProgressOutput, progress: FloatArray, success: FloatArray, pairs: list[list[int]]
) -> Tensor:
    """A label of NaN is unknown. Each pair is (ahead, behind)."""
    levels, done = (output.bin_logits.new_tensor(labels) for labels in (progress, success))
    ranked = torch.tensor(pairs, dtype=torch.long).view(-1, 2)
    terms = [
        bin_loss(output.bin_logits[levels.isfinite()], levels[levels.isfinite()]),
        success_loss(output.success_logit[done.isfinite()], done[done.isfinite()]),
        ranking_loss(*output.progress[ranked].unbind(1)),
    ]
    return torch.stack([term.mean() for term in terms if len(term)]).sum()
