"""Give a trained judge of progress a memory.

The judge is frozen, so each frame's summary is computed once. The memory then trains on many
thousands of retimed histories in a few minutes.
"""

import logging
from collections.abc import Sequence
from math import nan
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from densejudge.data_prep.episodes.episode import Episode
from densejudge.errors import UserError
from densejudge.eval.scorecard.section import judge_each
from densejudge.models.batched import Request
from densejudge.models.checkpoint import MemoryCard, read_card, read_weights
from densejudge.models.history import MemoryLimits
from densejudge.models.loading import MEMORY_FOLDER
from densejudge.models.progress.judge import PotentialJudge
from densejudge.models.progress.memory import MemoryModel
from densejudge.models.progress.model import ProgressOutput
from densejudge.processes import all_gather, is_first_process
from densejudge.train.progress.examples import PrmExamples
from densejudge.train.progress.losses import bin_loss, success_loss
from densejudge.train.progress.recipe import MemorySettings
from densejudge.train.progress.retiming import retimed
from densejudge.train.runs.data import stable_subset
from densejudge.train.runs.fitting import fit_module
from densejudge.train.runs.second_stage import Stage, keep_better_stage
from densejudge.train.runs.trainer import JudgeTrainer

log = logging.getLogger(__name__)

_BATCH, _LEARNING_RATE, _DROPOUT = 24, 3e-3, 0.2
_MISINSTRUCTED_SHARE = 0.5  # the share of successes that are also shown under a wrong instruction


class History(NamedTuple):
    """An episode's remembered frames, and its last, under one instruction. NaN is unlabelled."""

    summaries: Tensor
    logits: Tensor  # of each frame alone
    progress: Tensor
    success: Tensor


def add_memory(
    trainer: JudgeTrainer,
    judge: PotentialJudge[Any],
    best: Path,
    examples: PrmExamples,
    settings: MemorySettings,
) -> None:
    """Train a memory for the checkpoint `best`, and keep the better judge in the run's folder."""
    evaluator, checkpoints = trainer.evaluator, trainer.checkpoints
    with trainer.with_checkpoint_loaded(best):
        card = judge.card
        card.memory, memory = _train(judge, examples, evaluator.data.split.train, settings)
        judge.model.memory = memory
        evaluator.validate(card.training.step)
        weights = {f"memory.{name}": w.detach().clone() for name, w in memory.named_parameters()}
        judge.card = read_card(best)  # ZeRO-3 loads that checkpoint again on leaving this block
    folder = checkpoints.path / MEMORY_FOLDER
    if is_first_process():
        checkpoints.save(folder, card, read_weights(best) | weights)
    all_gather(None)  # the other processes wait, since they read that folder next

    without = Stage(best, f"the judge without a memory ({best.name})")
    with_memory = Stage(folder, f"the judge with a memory ({folder.name})")
    if keep_better_stage(checkpoints, without, with_memory) is without:
        judge.model.memory = None


def _train(
    judge: PotentialJudge[Any],
    examples: PrmExamples,
    episodes: Sequence[Episode],
    settings: MemorySettings,
) -> tuple[MemoryCard, MemoryModel]:
    limits = MemoryLimits(settings.memory_rate, 0)
    chosen = _within_budget([e for e in episodes if e.labels.hops is None], limits, settings)
    found, unreadable = judge_each(
        chosen, lambda episode: _histories(judge, examples, episode, limits), "Summarising"
    )
    for id, cause in unreadable.items():
        log.warning(f"Skipped episode {id}: {cause}")
    if not (histories := [history for _, of_episode in found for history in of_episode]):
        raise UserError("a memory needs whole episodes to learn from. Add some, or --memory false.")
    log.info(f"Training the memory on {len(found)} of the {len(episodes)} training episodes.")
    card = MemoryCard(
        rate=limits.rate,
        longest=max(len(history.logits) for history in histories),
        summary_width=histories[0].summaries.shape[1],
    )
    return card, fit(histories, settings.memory_steps, examples.seed)


def fit(histories: Sequence[History], steps: int, seed: int) -> MemoryModel:
    """Train a memory on the CPU, where it is quick and every process gets the same weights."""
    torch.manual_seed(seed)
    random, summaries = np.random.default_rng(seed), torch.cat([h.summaries for h in histories])
    model = MemoryModel(summaries.shape[1], histories[0].logits.shape[1])
    deviation = summaries.std(dim=0, correction=0)
    model.mean.data = summaries.mean(dim=0)
    model.deviation.data = deviation + deviation.mean() + 1e-6

    def loss_at(_step: int) -> Tensor:
        batch = [histories[at] for at in random.integers(len(histories), size=_BATCH)]
        return _loss(model, batch, random)

    fit_module(
        model,
        loss_at,
        "Training the memory",
        steps=steps,
        learning_rate=_LEARNING_RATE,
        weight_decay=0.05,
    )
    return model.eval()


def _loss(model: MemoryModel, batch: Sequence[History], random: Generator) -> Tensor:
    places = [retimed(len(history.logits), random) for history in batch]

    def padded(rows: Sequence[Tensor], padding: float) -> Tensor:
        retimed_rows = [row[steps] for row, steps in zip(rows, places, strict=True)]
        return pad_sequence(retimed_rows, batch_first=True, padding_value=padding)

    embedded = model.embedding(torch.cat([history.summaries for history in batch]), _DROPOUT)
    _, logits, progress, success = zip(*batch, strict=True)
    corrected = model(padded(embedded.split(list(map(len, logits))), 0), padded(logits, 0))
    output = ProgressOutput.from_logits(corrected.flatten(0, 1))
    labels, outcomes = padded(progress, nan).flatten(), padded(success, nan).flatten()
    labelled, decided = labels.isfinite(), outcomes.isfinite()
    errors = (output.progress[labelled] - labels[labelled]).abs()
    terms = [
        bin_loss(output.bin_logits[labelled], labels[labelled]) + 5 * errors,
        success_loss(output.success_logit[decided], outcomes[decided]),
    ]
    return torch.stack([term.sum() / max(len(term), 1) for term in terms]).sum()


def _histories(
    judge: PotentialJudge[Any], examples: PrmExamples, episode: Episode, limits: MemoryLimits
) -> list[History]:
    """The episode under a wording of its instruction. Some successes also get a wrong one."""
    random = np.random.default_rng([examples.seed, *episode.fingerprint.encode()])
    frames = [*limits.history(episode, len(episode) - 1), len(episode) - 1]
    progress, success = examples.frame_targets(episode)

    cases = [(examples.shuffled_wordings(episode.instruction, random)[0], progress, success)]
    if judge.card.reads_instruction and random.random() < _MISINSTRUCTED_SHARE:
        # On its way the arm may do what the other task needs too, so only the end has progress.
        no_progress = np.where(success == 1, 0.0, nan)
        wrong = examples.wrong_instructions(episode, success[-1] == 1, random)
        cases += [(text, no_progress, np.zeros(len(episode))) for text in wrong]
    histories = []
    for text, *targets in cases:
        summaries, logits = judge.summaries([Request(episode, frame, text) for frame in frames])
        labels = (torch.tensor(values[frames], dtype=torch.float32) for values in targets)
        histories.append(History(summaries, logits, *labels))
    return histories


def _within_budget(
    episodes: Sequence[Episode], limits: MemoryLimits, settings: MemorySettings
) -> list[Episode]:
    frames = sum(len(limits.history(episode, len(episode))) for episode in episodes)
    return stable_subset(episodes, max(1, len(episodes) * settings.memory_frames // max(frames, 1)))
