"""Give a trained PRM a memory. The PRM is frozen, so each frame's summary is computed once, and
the memory then trains on many thousands of retimed histories in a few minutes.
"""

import logging
from collections.abc import Sequence
from math import nan
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from densejudge.data_prep.episodes.episode import Episode
from densejudge.errors import UserError
from densejudge.eval.scorecard.section import judge_each
from densejudge.models.batched import Request
from densejudge.models.checkpoint import MemoryCard, read_card
from densejudge.models.history import MemoryLimits
from densejudge.models.memory import MemoryModel
from densejudge.models.prm import PrmJudge, PrmOutput
from densejudge.train.progress.examples import PrmExamples
from densejudge.train.progress.losses import bin_loss, success_loss
from densejudge.train.progress.recipe import MemorySettings
from densejudge.train.progress.retiming import retimed
from densejudge.train.runs.data import stable_subset
from densejudge.train.runs.fitting import fit_module
from densejudge.train.runs.trainer import JudgeTrainer

log = logging.getLogger(__name__)

_BATCH, _LEARNING_RATE, _DROPOUT = 24, 3e-3, 0.2
_MISINSTRUCTED_SHARE = 0.5  # of the successes


class History(NamedTuple):
    """An episode's remembered frames, and its last, under one instruction. NaN is unlabelled."""

    summaries: Tensor
    logits: Tensor  # of each frame alone
    progress: Tensor
    success: Tensor


def add_memory(
    trainer: JudgeTrainer, best: Path, examples: PrmExamples, settings: MemorySettings
) -> Path:
    """Write `best` with a memory to the run's folder. It stays as the judge without one."""
    judge, evaluator = cast(PrmJudge, trainer.judge), trainer.evaluator
    with trainer.with_checkpoint_loaded(best):
        card, without = judge.card, judge.card.training.validation_error
        card.memory, memory = _train(judge, examples, evaluator.data.split.train, settings)
        judge.model.memory = memory
        error = evaluator.validate(card.training.step)["error"]
        weights = {f"memory.{name}": w.detach().clone() for name, w in memory.named_parameters()}
        judge.card = read_card(best)  # ZeRO-3 loads that checkpoint again on leaving
    card.training.stage = (
        f"This judge has a memory. Its validation error is {error:.3g}, and that of {best.name}, "
        f"which has none, is {without:.3g}."
    )
    trainer.checkpoints.copy_to_run_folder(best, card, weights)
    return trainer.checkpoints.path


def _train(
    judge: PrmJudge, examples: PrmExamples, episodes: Sequence[Episode], settings: MemorySettings
) -> tuple[MemoryCard, MemoryModel]:
    limits = MemoryLimits(settings.memory_rate, 0)
    chosen = _within_budget([e for e in episodes if e.labels.hops is None], limits, settings)
    found, unreadable = judge_each(
        chosen, lambda episode: _histories(judge, examples, episode, limits), "Summarising"
    )
    for id, cause in unreadable.items():
        log.warning(f"Skipped episode {id}: {cause}")
    if not (histories := [history for _, own in found for history in own]):
        raise UserError("a memory needs whole episodes to learn from. Add some, or --memory false.")
    log.info(f"Training the memory on {len(found)} of the {len(episodes)} training episodes.")
    card = MemoryCard(
        rate=limits.rate,
        longest=max(len(history.logits) for history in histories),
        summary_width=histories[0].summaries.shape[1],
    )
    return card, fit(histories, settings.memory_steps, examples.seed)


def fit(histories: Sequence[History], steps: int, seed: int) -> MemoryModel:
    """On the CPU, where a network this small is quick, and every process gets the same weights."""
    torch.manual_seed(seed)
    random, summaries = np.random.default_rng(seed), torch.cat([h.summaries for h in histories])
    model = MemoryModel(summaries.shape[1], histories[0].logits.shape[1])
    deviation = summaries.std(dim=0, correction=0)
    model.mean.data, model.deviation.data = (
        summaries.mean(dim=0),
        deviation + deviation.mean() + 1e-6,
    )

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
        return pad_sequence([own[at] for own, at in zip(rows, places, strict=True)], True, padding)

    embedded = model.embedding(torch.cat([history.summaries for history in batch]), _DROPOUT)
    _, logits, progress, success = zip(*batch, strict=True)
    corrected = model(padded(embedded.split(list(map(len, logits))), 0), padded(logits, 0))
    output = PrmOutput.split(corrected.flatten(0, 1))
    labels, outcomes = padded(progress, nan).flatten(), padded(success, nan).flatten()
    labelled, decided = labels.isfinite(), outcomes.isfinite()
    errors = (output.progress[labelled] - labels[labelled]).abs()
    terms = [
        bin_loss(output.bin_logits[labelled], labels[labelled]) + 5 * errors,
        success_loss(output.success_logit[decided], outcomes[decided]),
    ]
    return torch.stack([term.sum() / max(len(term), 1) for term in terms]).sum()


def _histories(
    judge: PrmJudge, examples: PrmExamples, episode: Episode, limits: MemoryLimits
) -> list[History]:
    """Under a wording of its instruction, and for some successes under a wrong one too."""
    random = np.random.default_rng([examples.seed, *episode.fingerprint.encode()])
    frames = [*limits.history(episode, len(episode) - 1), len(episode) - 1]
    progress, success = examples.frame_targets(episode)

    lessons = [(examples.shuffled_wordings(episode.instruction, random)[0], progress, success)]
    reads_instruction = not judge.settings.comparison_only
    if reads_instruction and random.random() < _MISINSTRUCTED_SHARE:
        # On its way the arm may do what the other task needs too, so only the end has progress.
        none = np.where(success == 1, 0.0, nan)
        wrong = examples.wrong_instructions(episode, success[-1] == 1, random)
        lessons += [(text, none, np.zeros(len(episode))) for text in wrong]
    histories = []
    for text, *targets in lessons:
        summaries, logits = judge.summaries([Request(episode, frame, text) for frame in frames])
        own = (torch.tensor(values[frames], dtype=torch.float32) for values in targets)
        histories.append(History(summaries, logits, *own))
    return histories


def _within_budget(
    episodes: Sequence[Episode], limits: MemoryLimits, settings: MemorySettings
) -> list[Episode]:
    frames = sum(len(limits.history(episode, len(episode))) for episode in episodes)
    return stable_subset(episodes, max(1, len(episodes) * settings.memory_frames // max(frames, 1)))
