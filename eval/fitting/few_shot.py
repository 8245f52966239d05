"""Fit a few-shot judge to labelled episodes. Training, the audit and curation all do it here."""

import logging
from collections.abc import Collection, Sequence
from copy import copy, deepcopy
from dataclasses import dataclass
from itertools import chain, zip_longest
from typing import NamedTuple

from tqdm.auto import tqdm

from densejudge import __version__
from densejudge.data_prep.episodes.episode import Episode
from densejudge.data_prep.episodes.splits import recording_digests
from densejudge.data_prep.tables.wordings import Wordings, text_hash
from densejudge.errors import UserError
from densejudge.eval.fitting.cross_validated import CrossValidated, split_into_folds
from densejudge.eval.fitting.familiarity import measure_familiarity
from densejudge.eval.fitting.head_tuning import tune_head
from densejudge.eval.fitting.pictures import with_sound_pictures
from densejudge.eval.fitting.task_pool import (
    MAX_EXAMPLES,
    Example,
    TaskPool,
    encode_example,
    kept_examples,
)
from densejudge.eval.fitting.tasks import MAX_TASKS, by_task, shortfall, shortfall_of
from densejudge.eval.scorecard.section import judge_each
from densejudge.models.checkpoint import Calibration, JudgeCard, TaskCard, Training
from densejudge.models.few_shot.judge import FewShotJudge
from densejudge.models.frames import FrameLoader
from densejudge.models.instructions import KnownInstructions
from densejudge.models.loading import load_checkpoint
from densejudge.models.track_record import TrackRecord
from densejudge.processes import is_first_process

log = logging.getLogger(__name__)

FOLDS = 5
_BASE_STEPS, _STEPS_FOR_EACH_TASK, _MAX_STEPS = 80, 20, 300
_MAX_TUNING_EPISODES = 64  # with the frames kept below, each frame is then decoded once
_KEPT_FRAMES = 1000


def load_parent(name: str) -> FewShotJudge:
    """The judge whose encoder, head and examples a new one starts from."""
    parent = load_checkpoint(name)
    if not isinstance(parent, FewShotJudge) or parent.card.memory is not None:
        raise UserError(
            f"{name}: a few-shot judge starts from another one that has no memory. Give such a "
            "judge, or general."
        )
    return parent


@dataclass(frozen=True, eq=False)
class _Task:
    name: str
    instructions: list[str]  # hashes
    labelled: list[Episode]
    pool: TaskPool


class Fit(NamedTuple):
    judge: FewShotJudge
    suspects: list[Episode]  # successes that look unfinished, and that it did not learn from


class FewShotFitter:
    """Encodes the examples once, for any number of fits. Every process must make the same calls."""

    def __init__(
        self,
        parent: FewShotJudge,
        episodes: Sequence[Episode],
        wordings: Wordings,
        *,
        progress_end: float = 1.0,
        most_steps: int | None = None,
    ) -> None:
        """Each episode has an instruction. One with no outcome only names a task."""
        self.parent, self.wordings = parent, wordings
        self.most_steps = _MAX_STEPS if most_steps is None else most_steps  # of the head
        self.loader = FrameLoader(parent.settings.image_size, keep=_KEPT_FRAMES)
        labelled, self.skipped = with_sound_pictures(list(filter(_has_outcome, episodes)))
        tasks = by_task([*labelled, *(e for e in episodes if not _has_outcome(e))], wordings)
        if (count := sum(not shortfall_of(task) for task in tasks)) > MAX_TASKS:
            raise UserError(
                f"a few-shot judge keeps examples of at most {MAX_TASKS} tasks, and these are "
                f"{count}. Choose some with --episodes, or use `densejudge train prm`."
            )
        self._card = self._new_card(labelled, progress_end)
        self._card.instructions = KnownInstructions.of(
            (episode.instruction for episode in episodes),
            wordings,
            parent.card.instructions if parent.card.tasks else None,
        )
        self._tasks = self._encoded(tasks)

    @property
    def labelled(self) -> list[Episode]:
        """The episodes that it learns from, without their stray frames."""
        return [episode for task in self._tasks for episode in task.labelled]

    def shortfalls(self, judge: FewShotJudge) -> dict[str, str]:
        """By name, what each task that gets no verdicts from this fit still needs."""
        tasks = zip(self._tasks, judge.card.tasks, strict=True)
        return {task.name: card.shortfall for task, card in tasks if card.shortfall}

    def fit(self, left_out: Collection[Episode] = ()) -> Fit:
        judge, fitted = self._untuned(), [task.pool.fit(left_out) for task in self._tasks]
        judge.model.examples = [result.examples for result in fitted]
        judge.model.tasks = judge.card.tasks = [
            TaskCard(
                instructions=task.instructions,
                successes=result.successes,
                failures=result.failures,
                shortfall=shortfall(result.successes, result.failures),
            )
            for task, result in zip(self._tasks, fitted, strict=True)
        ]
        judge.card.calibration = Calibration(
            successes=sum(result.successes for result in fitted),
            real_failures=sum(result.failures for result in fitted),
        )

        suspects = [episode for result in fitted for episode in result.suspects]
        unused = {*left_out, *suspects}
        used = [episode for episode in self._tuning_episodes() if episode not in unused]
        steps = min(_BASE_STEPS + _STEPS_FOR_EACH_TASK * len(self._tasks), self.most_steps)
        tune_head(judge, self.loader, used, steps)
        judge.card.training.step = steps

        seen = [episode for episode in self.labelled if episode not in left_out]
        familiarity = measure_familiarity(judge, seen, [], texts=[]) if seen else None
        if self.parent.card.tasks and (inherited := self.parent.card.familiarity):
            familiarity = familiarity.with_scenes_of(inherited) if familiarity else inherited
        # A fold that saw nothing has too few examples, and needs a record of scenes to say so.
        judge.card.familiarity = familiarity or self.parent.card.familiarity
        return Fit(judge, suspects)

    def cross_validate(self, whole: FewShotJudge, folds: int = FOLDS) -> CrossValidated:
        """`whole` is the fit that left nothing out."""
        left_out_of: dict[Episode, FewShotJudge] = {}
        parts = split_into_folds([task.labelled for task in self._tasks], folds)
        hidden = None if is_first_process() else True
        for part in tqdm(parts, desc="Cross-validating", leave=False, disable=hidden):
            judge = self.fit(set(part)).judge
            # A task that has just enough examples must not lose its verdicts in every fold.
            for task, in_whole in zip(judge.card.tasks, whole.card.tasks, strict=True):
                if task.can_be_matched:
                    task.shortfall = in_whole.shortfall
            judge.card.calibration = whole.card.calibration
            left_out_of |= dict.fromkeys(part, judge)
        return CrossValidated(whole, left_out_of)

    def _new_card(self, labelled: Sequence[Episode], progress_end: float) -> JudgeCard:
        parent = self.parent.card
        # Cameras are matched by name only if the parent's examples were seen through them.
        cameras = parent.cameras if parent.tasks else [[e.cameras[0]] for e in labelled]
        return JudgeCard(
            densejudge_version=__version__,
            kind=parent.kind,
            settings=parent.settings,
            cameras=[list(names) for names in dict.fromkeys(map(tuple, cameras))],
            training=Training(
                progress_end=progress_end,
                datasets=parent.training.datasets,
                related=sorted({mark for e in labelled for mark in recording_digests(e)[1:]}),
            ),
        )

    def _untuned(self) -> FewShotJudge:
        """A judge with its own copy of the parent's head. The frozen encoder is shared."""
        judge, model = copy(self.parent), self.parent.model
        shared: dict[int, object] = {id(part): part for part in (model.pretrained, model.examples)}
        shared[id(self._card.instructions)] = self._card.instructions  # it holds the text models
        judge.model, judge.card = deepcopy(model, shared), deepcopy(self._card, shared)
        judge.folder, judge.track_record, judge.given_threshold = None, TrackRecord(), None
        return judge

    def _encoded(self, tasks: Sequence[list[Episode]]) -> list[_Task]:
        """The new tasks, each with the parent's examples of it, and then the parent's others."""
        judge, device = self._untuned(), self.parent.model.pretrained.device
        wanted = [episode for task in tasks for episode in first_of_each_outcome(task)]
        found, causes = judge_each(
            wanted, lambda episode: encode_example(judge, self.loader, episode), "Encoding examples"
        )
        for id, cause in causes.items():
            log.warning(f"Skipped episode {id}: {cause}")
        self.skipped |= causes
        examples = {episode: Example(*encoded, episode) for episode, encoded in found}

        parent = self.parent.model
        unclaimed = dict(enumerate(zip(parent.tasks, parent.examples, strict=True)))
        result = []
        for task in tasks:
            texts = {episode.instruction for episode in task}
            texts |= {w.text for text in texts for w in self.wordings.of(text, "train")}
            hashes, pooled = (
                set(map(text_hash, texts)),
                [examples[e] for e in task if e in examples],
            )
            for number in sorted(unclaimed.keys() & set(map(parent.task_number, texts))):
                card, kept = unclaimed.pop(number)
                hashes.update(card.instructions)
                pooled += kept_examples(kept) if kept else []
            labelled = [e for e in task if _has_outcome(e) and e.id not in causes]
            name = task[0].task or task[0].instruction
            result.append(_Task(name, sorted(hashes), labelled, TaskPool.of(pooled, device)))
        return result + [
            _Task(
                "an earlier task", card.instructions, [], TaskPool.of(kept_examples(kept), device)
            )
            for card, kept in unclaimed.values()
            if kept
        ]

    def _tuning_episodes(self) -> list[Episode]:
        """The tasks take turns, so that a limit leaves none of them out."""
        in_turn = chain.from_iterable(zip_longest(*(task.labelled for task in self._tasks)))
        return [episode for episode in in_turn if episode is not None][:_MAX_TUNING_EPISODES]


def _has_outcome(episode: Episode) -> bool:
    return episode.labels.success is not None


def first_of_each_outcome(task: Sequence[Episode]) -> list[Episode]:
    """Those that are kept as examples."""
    return [
        episode
        for outcome in (True, False)
        for episode in [e for e in task if e.labels.success is outcome][:MAX_EXAMPLES]
    ]
