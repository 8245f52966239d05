"""A judge that returns cached results, and loads its model only when one is missing."""

from collections.abc import Collection, Sequence
from dataclasses import asdict
from typing import Any, cast

import numpy as np

from densejudge.data_prep.episodes.episode import Episode
from densejudge.data_prep.episodes.streams import digest
from densejudge.errors import UserError
from densejudge.eval.figures.opd import checked_curve
from densejudge.eval.rollouts.cache import ResultCache
from densejudge.eval.rollouts.curves import Curve, sampled_frames
from densejudge.eval.rollouts.rollout import JudgeLoadError
from densejudge.eval.rollouts.trust import JudgeTrust
from densejudge.eval.scorecard.scorer import SCORECARD_FILE
from densejudge.models.batched import BatchedJudge
from densejudge.models.checkpoint import (
    CARD_FILE,
    is_untuned,
    read_card,
    seen_fingerprints,
    weights_digest,
)
from densejudge.models.judge import Grade, Judge, Readings
from densejudge.models.loading import checkpoint_folder
from densejudge.models.opening import load_judge
from densejudge.models.prm import PrmJudge
from densejudge.models.untuned import UntunedJudge
from densejudge.text import read_json


class CachedJudge:
    def __init__(self, checkpoint: str) -> None:
        self.name, self.folder = checkpoint, checkpoint_folder(checkpoint)
        self.is_untuned = untuned = is_untuned(self.folder)
        self.card = UntunedJudge.card_for(checkpoint) if untuned else read_card(self.folder)
        self.is_prm = self.card.kind == PrmJudge.kind
        self.reads_instruction = not self.card.settings.get("comparison_only")
        self.split_by_fingerprint = seen_fingerprints(self.folder)
        # An untuned backbone has no card, and its folder names its revision.
        self.checkpoint_digest = digest(
            bytes(self.folder.resolve())
            if untuned
            else (self.folder / CARD_FILE).read_bytes() + weights_digest(self.folder).encode()
        )
        self._judge: Judge | None = None

    def curves(self, episodes: Sequence[Episode], rate: float, cache: ResultCache) -> list[Curve]:
        frames = [sampled_frames(episode, rate).tolist() for episode in episodes]

        def read(indices: list[int]) -> list[dict[str, Any]]:
            batch = [episodes[index] for index in indices]
            prm = self._load_once(batch)
            return list(map(_as_json, prm.read_many(batch, [frames[index] for index in indices])))

        results = cache.get_or_compute_many(
            read, episodes, [(self.checkpoint_digest, own) for own in frames]
        )
        return [
            Curve(
                progress=np.array(stored["progress"]),
                success_scores=np.array(stored["p_success"]),
                frames=np.array(own, np.intp),
                spread=np.array(stored["spread"]),
            )
            for stored, own in zip(results, frames, strict=True)
        ]

    def unfamiliar(self, episodes: Sequence[Episode], cache: ResultCache) -> list[list[str]]:
        def find(indices: list[int]) -> list[list[str]]:
            batch = [episodes[index] for index in indices]
            return cast(BatchedJudge[Any, Any], self._load_once(batch)).unfamiliar(batch)

        keys = [(self.checkpoint_digest, "unfamiliar")] * len(episodes)
        return cache.get_or_compute_many(find, episodes, keys)

    def trust(self, outputs: Collection[str]) -> JudgeTrust:
        path = self.folder / SCORECARD_FILE
        scorecard = read_json(path) if path.is_file() else {}
        verdict = scorecard.get("verdict", {}) if isinstance(scorecard, dict) else {}
        return JudgeTrust(self.name, {k: v for k, v in verdict.items() if k in outputs})

    def grades(
        self, episodes: Sequence[Episode], cache: ResultCache, *, required: bool
    ) -> list[Grade]:
        """Unless grades are `required`, an episode that is refused gets a grade with an `error`."""

        def grade(indices: list[int]) -> list[dict[str, Any]]:
            batch = [episodes[index] for index in indices]
            return [asdict(grade) for grade in self._load_once(batch).grade_many(batch)]

        try:
            results = cache.get_or_compute_many(
                grade, episodes, [(self.checkpoint_digest,)] * len(episodes)
            )
        except UserError as error:
            # `judge_in_batches` tries a failed batch again, one episode at a time.
            if required or len(episodes) > 1:
                raise
            return [Grade(error=str(error))]
        return [Grade(**stored | {"notes": tuple(stored["notes"])}) for stored in results]

    def _load_once(self, episodes: Sequence[Episode]) -> Judge:
        if self._judge is None:
            try:
                self._judge = load_judge(self.folder)
            except UserError as error:
                raise JudgeLoadError(error) from None
            self._judge.show_cameras(episodes[:1])
        return self._judge


def _as_json(readings: Readings) -> dict[str, Any]:
    checked_curve(readings.progress, "the judge's curve")
    return {name: values.tolist() for name, values in vars(readings).items()}
