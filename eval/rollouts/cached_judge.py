"""One judge of an audit. A checkpoint's judgements are cached, so it loads only when needed."""

from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from densejudge.data_prep.episodes.episode import Episode, Part
from densejudge.data_prep.episodes.stage_levels import StageLevels
from densejudge.data_prep.episodes.streams import digest
from densejudge.errors import FatalError, UserError
from densejudge.eval.figures.opd import checked_curve
from densejudge.eval.rollouts.cache import ResultCache
from densejudge.eval.rollouts.rollout import JudgeLoadError
from densejudge.eval.rollouts.trust import JudgeTrust
from densejudge.eval.scoring.sampling import Curve, Frames, judge_at_rate, sampled_frames
from densejudge.models.explanation import Explanation
from densejudge.models.judge import Judge, Readings
from densejudge.models.opening import is_endpoint, load_judge
from densejudge.models.track_record import SCORECARD_FILE
from densejudge.models.verdict import Grade
from densejudge.text import read_json

T = TypeVar("T")


class CachedJudge:
    """A `Judge` that is already open is never cached, since nothing tells when it has changed."""

    def __init__(self, judge: str | Judge) -> None:
        endpoint = judge if isinstance(judge, str) and is_endpoint(judge) else None
        if endpoint:  # it caches its own replies, and asks again for those that did not come
            judge = load_judge(endpoint)
        self.reads_instruction = True
        self.split_by_fingerprint: dict[str, Part] = {}
        self.stage_levels: dict[str, StageLevels] = {}
        self.is_few_shot = False  # with no memory, and a checkpoint that another can start from
        self.has_examples = False
        self._scorecard: dict[str, Any] = {}
        self.has_given_threshold = getattr(judge, "given_threshold", None) is not None
        self._is_cached = not isinstance(judge, Judge)
        if isinstance(judge, Judge):
            self._judge: Judge | None = judge
            self.folder: Path | None = judge.folder
            self.name = endpoint or str(judge.folder or type(judge).__name__)
            self.gives_curves, self.gives_grades = judge.native == "progress", True
            self.reads_instruction = judge.reads_instruction
            self.checkpoint_digest = digest(self.name.encode())
        else:
            from densejudge.models.loading import checkpoint_folder  # imports torch

            self._judge, self.folder, self.name = None, checkpoint_folder(judge), judge
        if self.folder is not None:
            self._read_folder(self.folder)
        # Whether a verdict is withheld depends on the scorecard as well as on the weights.
        self._cache_key = self.checkpoint_digest, digest(repr(self._scorecard).encode())

    def _read_folder(self, folder: Path) -> None:
        # Imported here, so that an audit with no checkpoint does not wait for torch.
        from densejudge.models import checkpoint
        from densejudge.models.loading import judge_class

        if checkpoint.is_untuned(folder):  # it has no card, and its folder names its revision
            self.gives_curves = self.gives_grades = True
            self.checkpoint_digest = digest(bytes(folder.resolve()))
            return
        card = checkpoint.read_card(folder)
        self.gives_curves = judge_class(card, folder).native == "progress"
        self.gives_grades = not self.gives_curves
        self.reads_instruction = card.reads_instruction
        self.is_few_shot = card.kind == "few_shot" and card.memory is None
        self.has_examples = bool(card.tasks)
        self.split_by_fingerprint = checkpoint.seen_fingerprints(folder)
        self.stage_levels = card.training.stage_levels
        card_bytes = (folder / checkpoint.CARD_FILE).read_bytes()
        self.checkpoint_digest = digest(card_bytes + checkpoint.weights_digest(folder).encode())
        if (folder / SCORECARD_FILE).is_file():
            scorecard = read_json(folder / SCORECARD_FILE)
            self._scorecard = scorecard if isinstance(scorecard, dict) else {}

    def trust(self, outputs: Collection[str]) -> JudgeTrust:
        """What its scorecard says of these outputs."""
        verdict = self._scorecard.get("verdict", {})
        return JudgeTrust(
            self.name,
            {output: finding for output, finding in verdict.items() if output in outputs},
            self._scorecard.get("progress", {}).get("regressions"),
            has_given_threshold=self.has_given_threshold,
        )

    def announced(self, work: Callable[[], T]) -> T:
        """See `Judge.announced`. A checkpoint has nothing to announce, and is not loaded for it."""
        return work() if self._judge is None else self._judge.announced(work)

    def curves(
        self, episodes: Sequence[Episode], rate: float, cache: ResultCache
    ) -> list[tuple[Curve, Grade]]:
        """Each episode's curve, and the grade that holds this judge's verdict on it."""

        def judge(indices: list[int]) -> list[dict[str, Any]]:
            batch = [episodes[index] for index in indices]
            judged = judge_at_rate(self._load_once(batch), batch, rate, with_start=False)
            return [
                {"readings": _as_json(readings), "grade": grade.as_json()}
                for readings, _, grade in judged
            ]

        frames = [sampled_frames(episode, rate) for episode in episodes]
        keys = [(*self._cache_key, sampled.tolist()) for sampled in frames]
        results = self._usable(cache).get_or_compute_many(judge, episodes, keys)
        return [
            (_curve(stored["readings"], sampled), Grade.from_json(stored["grade"]))
            for stored, sampled in zip(results, frames, strict=True)
        ]

    def grades(
        self, episodes: Sequence[Episode], cache: ResultCache, *, required: bool
    ) -> list[Grade]:
        """Unless grades are `required`, an episode that is refused gets a grade with an `error`."""

        def grade(indices: list[int]) -> list[dict[str, Any]]:
            batch = [episodes[index] for index in indices]
            return [grade.as_json() for grade in self._load_once(batch).grade_many(batch)]

        keys = [self._cache_key] * len(episodes)
        try:
            results = self._usable(cache).get_or_compute_many(grade, episodes, keys)
        except UserError as error:
            # `judge_in_batches` tries a failed batch again, one episode at a time.
            if required or len(episodes) > 1 or isinstance(error, FatalError):
                raise
            return [Grade(error=str(error))]
        return list(map(Grade.from_json, results))

    def explained(
        self, episode: Episode, draw: Callable[[Explanation], str], cache: ResultCache
    ) -> str:
        """What `draw` makes of the judge's explanation, or "" if it has none for this episode."""

        def explain() -> str:
            explanation = self._load_once([episode]).explain(episode)
            return "" if explanation is None else draw(explanation)

        return self._usable(cache).get_or_compute(explain, episode, *self._cache_key, "explanation")

    def _usable(self, cache: ResultCache) -> ResultCache:
        return cache if self._is_cached else ResultCache(None)

    def _load_once(self, episodes: Sequence[Episode]) -> Judge:
        if self._judge is None:
            try:
                self._judge = load_judge(self.folder or self.name)
            except UserError as error:
                raise JudgeLoadError(error) from None
            self._judge.show_cameras(episodes[:1])
        return self._judge


def _as_json(readings: Readings) -> dict[str, list[float]]:
    if np.isnan(readings.progress).all():
        raise UserError("the judge's curve is all NaN, since none of its answers could be read.")
    checked_curve(readings.progress[~np.isnan(readings.progress)], "the judge's curve")
    return {name: np.asarray(values, float).tolist() for name, values in vars(readings).items()}


def _curve(stored: dict[str, list[float]], frames: Frames) -> Curve:
    """It has no point at a frame whose answer could not be read."""
    answered = ~np.isnan(stored["progress"])
    columns = {name: np.array(values)[answered] for name, values in stored.items()}
    return Curve(Readings(**columns), frames[answered])
