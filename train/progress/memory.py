"""Give a trained judge of progress a memory.

The judge is frozen, so each frame's summary is computed once. The memory then trains on many
thousands of retimed histories in a few minutes.
"""

import logging
from collections.abc import Iterator, Sequence
from itertools import chain
from math import nan
from pathlib import Path
from timeit import repeat
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from densejudge.data_prep.episodes.episode import Episode
from densejudge.errors import UserError
from densejudge.eval.scorecard.section import judge_in_batches
from densejudge.models.batched import Request
from densejudge.models.checkpoint import MemoryCard, read_card, read_weights
from densejudge.models.history import MemoryLimits
from densejudge.models.loading import MEMORY_FOLDER
from densejudge.models.progress.judge import PotentialJudge
from densejudge.models.progress.losses import bin_loss, success_loss
from densejudge.models.progress.memory import MemoryModel
from densejudge.models.progress.model import ProgressOutput
from densejudge.processes import all_gather, is_first_process, process_count
from densejudge.train.progress.examples import PrmExamples
from densejudge.train.progress.recipe import MemorySettings
from densejudge.train.progress.retiming import retimed
from densejudge.train.runs.data import stable_subset
from densejudge.train.runs.fitting import SavedWork, fit_module
from densejudge.train.runs.second_stage import Stage, keep_better_stage
from densejudge.train.runs.trainer import JudgeTrainer

log = logging.getLogger(__name__)

_BATCH, _LEARNING_RATE, _DROPOUT = 24, 3e-3, 0.2
_WIDTH = 768  # of a backbone's summary of a frame
_EPISODES_AT_ONCE, _EPISODES_BETWEEN_SAVES = 8, 64  # of each process
MISINSTRUCTED_SHARE = 0.5  # the share of successes that are also shown under a wrong instruction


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
    saved_histories = checkpoints.saved_work("histories", best.name)
    saved_fit = checkpoints.saved_work("memory", best.name)
    with trainer.with_checkpoint_loaded(best):
        card, episodes = judge.card, evaluator.data.split.train
        histories = _summarise(judge, examples, episodes, settings, saved_histories)
        card.memory = MemoryCard(
            rate=settings.memory_rate,
            longest=max(len(history.logits) for history in histories),
            summary_width=histories[0].summaries.shape[1],
        )
        memory = _fit(histories, settings.memory_steps, examples.seed, saved_fit)
        judge.model.memory = memory
        evaluator.validate(card.training.step)
        weights = {f"memory.{name}": w.detach().clone() for name, w in memory.named_parameters()}
        judge.card = read_card(best)  # ZeRO-3 loads that checkpoint again on leaving this block
    folder = checkpoints.path / MEMORY_FOLDER
    if is_first_process():
        checkpoints.save(folder, card, read_weights(best) | weights)
    saved_histories.delete()
    saved_fit.delete()
    all_gather(None)  # the other processes wait, since they read that folder next

    without = Stage(best, f"the judge without a memory ({best.name})")
    with_memory = Stage(folder, f"the judge with a memory ({folder.name})")
    if keep_better_stage(checkpoints, without, with_memory) is without:
        judge.model.memory = None


def episodes_to_remember(episodes: Sequence[Episode], settings: MemorySettings) -> list[Episode]:
    """Whole episodes that have about `memory_frames` remembered frames in all."""
    whole = [episode for episode in episodes if episode.labels.hops is None]
    frames = remembered_frames(whole, settings)
    return stable_subset(whole, max(1, len(whole) * settings.memory_frames // max(frames, 1)))


def remembered_frames(episodes: Sequence[Episode], settings: MemorySettings) -> int:
    limits = MemoryLimits(settings.memory_rate, 0)
    return sum(len(limits.history(episode, len(episode))) for episode in episodes)


def seconds_per_step(frames: int, bins: int) -> float:
    """For a dry run: the time of a step on histories of this length, which hold only zeros."""
    labels = torch.zeros(frames + 1)
    history = History(
        torch.zeros(len(labels), _WIDTH), torch.zeros(len(labels), bins + 1), labels, labels
    )
    model, random = MemoryModel(_WIDTH, bins + 1), np.random.default_rng(0)
    places = [retimed(len(labels), random) for _ in range(_BATCH)]
    return min(
        repeat(lambda: _loss(model, [history] * _BATCH, places).backward(), number=1, repeat=3)
    )


def _summarise(
    judge: PotentialJudge[Any],
    examples: PrmExamples,
    episodes: Sequence[Episode],
    settings: MemorySettings,
    saved: SavedWork,
) -> list[History]:
    chosen, limits = episodes_to_remember(episodes, settings), MemoryLimits(settings.memory_rate, 0)
    done: list[list[list[Tensor]]] = saved.load() or []  # by episode. An unreadable one has none.
    size = _EPISODES_BETWEEN_SAVES * process_count()
    for start in range(len(done), len(chosen), size):
        part = chosen[start : start + size]
        found, unreadable = judge_in_batches(
            part,
            lambda batch: _histories(judge, examples, batch, limits),
            f"Summarising, from episode {start + 1:,} of {len(chosen):,}",
            _EPISODES_AT_ONCE,
        )
        for id, cause in unreadable.items():
            log.warning(f"Skipped episode {id}: {cause}")
        by_episode = dict(found)
        done += [list(map(list, by_episode.get(episode, ()))) for episode in part]
        saved.save_if_due(done.copy, f"{len(done):,} of {len(chosen):,} episodes are summarised")
    if not any(done):
        raise UserError("a memory needs whole episodes to learn from. Add some, or --memory false.")
    used = sum(map(bool, done))
    log.info(f"Training the memory on {used} of the {len(episodes)} training episodes.")
    return [History(*history) for of_episode in done for history in of_episode]


def _fit(histories: Sequence[History], steps: int, seed: int, saved: SavedWork) -> MemoryModel:
    """Train a memory on the CPU, where its small steps are quicker."""
    torch.manual_seed(seed)
    random, summaries = np.random.default_rng(seed), torch.cat([h.summaries for h in histories])
    model = MemoryModel(summaries.shape[1], histories[0].logits.shape[1])
    deviation = summaries.std(dim=0, correction=0)
    model.mean.data = summaries.mean(dim=0)
    model.deviation.data = deviation + deviation.mean() + 1e-6

    def losses_from(first: int) -> Iterator[Tensor]:
        for step in range(steps):  # earlier steps are drawn too, to reach the same random numbers
            batch = [histories[at] for at in random.integers(len(histories), size=_BATCH)]
            places = [retimed(len(history.logits), random) for history in batch]
            if step >= first:
                yield _loss(model, batch, places)

    fit_module(
        model,
        losses_from,
        "Training the memory",
        saved,
        steps=steps,
        learning_rate=_LEARNING_RATE,
        weight_decay=0.05,
    )
    return model.eval()


def _loss(
    model: MemoryModel, batch: Sequence[History], places: Sequence[NDArray[np.intp]]
) -> Tensor:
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
    judge: PotentialJudge[Any],
    examples: PrmExamples,
    episodes: Sequence[Episode],
    limits: MemoryLimits,
) -> list[list[History]]:
    """In one call to the judge, which then decodes an episode while it judges the one before."""
    cases = [_cases(judge, examples, episode, limits) for episode in episodes]
    requests = [asked for of_episode in cases for asked, *_ in of_episode]
    summaries, logits = (
        iter(rows.split(list(map(len, requests)))) for rows in judge.summaries([*chain(*requests)])
    )
    # The rows are copied, since a view would be sent to other processes with all of its tensor.
    return [
        [
            History(next(summaries).clone(), next(logits).clone(), *labels)
            for _, *labels in of_episode
        ]
        for of_episode in cases
    ]


def _cases(
    judge: PotentialJudge[Any], examples: PrmExamples, episode: Episode, limits: MemoryLimits
) -> list[tuple[list[Request], Tensor, Tensor]]:
    """The episode under a wording of its instruction. Some successes also get a wrong one."""
    random = np.random.default_rng([examples.seed, *episode.fingerprint.encode()])
    frames = [*limits.history(episode, len(episode) - 1), len(episode) - 1]
    progress, success = examples.frame_targets(episode)

    cases = [(examples.shuffled_wordings(episode.instruction, random)[0], progress, success)]
    if judge.card.reads_instruction and random.random() < MISINSTRUCTED_SHARE:
        # On its way the arm may do what the other task needs too, so only the end has progress.
        no_progress = np.where(success == 1, 0.0, nan)
        wrong = examples.wrong_instructions(episode, success[-1] == 1, random)
        cases += [(text, no_progress, np.zeros(len(episode))) for text in wrong]
    return [
        (
            [Request(episode, frame, text) for frame in frames],
            torch.tensor(progress[frames], dtype=torch.float32),
            torch.tensor(success[frames], dtype=torch.float32),
        )
        for text, progress, success in cases
    ]
