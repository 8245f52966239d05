"""A checkpoint that answers from the store where it can, and loads its model only where not."""

from dataclasses import asdict
from typing import Any, cast

import numpy as np

from densejudge.data_prep.episodes.episode import Episode
from densejudge.data_prep.episodes.streams import digest
from densejudge.errors import UserError
from densejudge.eval.figures.opd import checked_curve
from densejudge.eval.rollouts.curves import Curve, sampled_frames
from densejudge.eval.rollouts.rollout import Fatal
from densejudge.eval.rollouts.store import Store
from densejudge.models.checkpoint import (
    CARD_FILE,
    is_untuned,
    read_card,
    seen_fingerprints,
    weights_digest,
)
from densejudge.models.judge import Grade, Judge
from densejudge.models.loading import checkpoint_folder, load_judge
from densejudge.models.prm import PrmJudge
from densejudge.models.reasoner.judge import UntunedReasoner


class StoredJudge:
    def __init__(self, checkpoint: str) -> None:
        self.name, self.folder = checkpoint, checkpoint_folder(checkpoint)
        untuned = is_untuned(self.folder)
        self.card = UntunedReasoner.card_for(checkpoint) if untuned else read_card(self.folder)
        self.is_prm = self.card.kind == PrmJudge.kind
        self.seen = seen_fingerprints(self.folder)
        # An untuned backbone has no card, and its folder names its revision.
        self.identity = digest(
            bytes(self.folder.resolve())
            if untuned
            else (self.folder / CARD_FILE).read_bytes() + weights_digest(self.folder).encode()
        )
        self._judge: Judge | None = None

    def curve(self, episode: Episode, rate: float, store: Store) -> Curve:
        frames = sampled_frames(episode, rate)

        def read() -> dict[str, Any]:
            readings = cast(PrmJudge, self._loaded(episode)).read(episode, frames.tolist())
            checked_curve(readings.progress, "the judge's curve")
            return {name: values.tolist() for name, values in vars(readings).items()}

        stored = store.fetch(read, episode, self.identity, frames.tolist())
        arrays = {name: np.array(values) for name, values in stored.items()}
        return Curve(arrays["progress"], arrays["p_success"], frames, arrays["spread"])

    def grade(self, episode: Episode, store: Store, *, required: bool) -> Grade:
        """Unless the grade is `required`, a refusal of the episode becomes its `error`."""

        def ask() -> dict[str, Any]:
            return asdict(self._loaded(episode).grade(episode))

        try:
            stored = store.fetch(ask, episode, self.identity)
        except UserError as error:
            if required:
                raise
            return Grade(error=str(error))
        return Grade(**stored | {"notes": tuple(stored["notes"])})

    def _loaded(self, episode: Episode) -> Judge:
        if self._judge is None:
            try:
                self._judge = load_judge(self.folder)
            except UserError as error:
                raise Fatal(error) from None
            self._judge.show_cameras([episode])
        return self._judge
