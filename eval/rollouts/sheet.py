"""`to_label.csv`: the few episodes whose true outcomes would say most about the threshold."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from densejudge.data_prep.episodes.video import Video
from densejudge.data_prep.tables.labels import read_label_rows, read_label_table
from densejudge.data_prep.tables.rows import write_table
from densejudge.errors import UserError
from densejudge.eval.rollouts.measuring import Measured, evidence_of
from densejudge.eval.rollouts.rollout import Rollout, Rollouts
from densejudge.text import read_text

SHEET_FILE = "to_label.csv"
SHEET_ROWS = 30
# The column by which a sheet is known. Unlike another table it adds to the labels, since the
# episodes that it does not list still need their policies and instructions.
_ADDS_TO, _OWN_LABELS = "adds_to", "the data's own labels"


@dataclass(frozen=True)
class Sheet:
    path: Path
    adds_to: str | None  # the --labels of the audit that wrote it

    @classmethod
    def given_as(cls, labels: str | None) -> "Sheet | None":
        """The sheet, if that is what --labels names."""
        path = Path(labels or "").expanduser()
        if path.suffix.lower() != ".csv" or (
            _ADDS_TO not in read_text(path).lower() and path.name != SHEET_FILE
        ):
            return None
        named = {row.text(_ADDS_TO) for row in read_label_rows(path, {})} - {_OWN_LABELS, None}
        return cls(path, min(named, key=str, default=None))

    def label(self, rollouts: Rollouts) -> Rollouts:
        ids = [rollout.id for rollout in (*rollouts.kept, *rollouts.left_out)]
        rows = read_label_table(self.path, ids, {}).values
        outcomes = {id: labels["success"] for id, labels in rows.items() if "success" in labels}
        if not outcomes:
            raise UserError(f"{self.path}: no outcome is filled in. Replace each ? with yes or no.")
        kept = [
            replace(r, labels=replace(r.labels, success=outcomes.get(r.id, r.labels.success)))
            for r in rollouts.kept
        ]
        note = f"{self.path.name} labels {len(outcomes)} of its {len(rows)} episodes."
        return replace(rollouts, kept=kept).noting(note)


def worth_labelling(episodes: Sequence[Measured], sustain: int) -> list[Rollout]:
    """Half from around the threshold, and half from everywhere, in case it is far off."""
    evidence = {e: v for e in episodes if (v := evidence_of(e.rollout, sustain)) is not None}
    ranked = sorted(evidence, key=evidence.__getitem__)
    boundary = sum(not episode.verdict("judged_success") for episode in ranked) - 0.5
    by_doubt = sorted(range(len(ranked)), key=lambda at: abs(at - boundary))
    near, rest = by_doubt[: SHEET_ROWS // 2], sorted(by_doubt[SHEET_ROWS // 2 :])
    spread = np.linspace(0, len(rest) - 1, min(len(rest), SHEET_ROWS - len(near))).round()
    chosen = {ranked[at] for at in (*near, *(rest[int(place)] for place in spread))}
    return [episode.rollout for episode in episodes if episode in chosen]


def offer_sheet(path: Path, rollouts: Sequence[Rollout], labels: str | None) -> set[str]:
    """Write the sheet unless there is one, which may be filled in. Returns the ids it lists."""
    if path.exists():
        return {row.text("episode") or "" for row in read_label_rows(path, {})}
    adds_to = str(Path(labels).expanduser().resolve()) if labels else _OWN_LABELS
    # The judge's verdict is not shown, so that it cannot sway the label.
    rows = [
        {
            "episode": r.id,
            "success": "?",
            "instruction": r.instruction,
            **_where(r),
            _ADDS_TO: adds_to,
        }
        for r in rollouts
    ]
    write_table(path, rows)
    return {rollout.id for rollout in rollouts}


def _where(rollout: Rollout) -> dict[str, object]:
    video = rollout.episode and next(iter(rollout.episode.streams.values()))
    if not isinstance(video, Video):
        return dict.fromkeys(["video", "from_second", "to_second"])
    start, end = (video.ticks[[0, -1]] * video.seconds_per_tick).round(1)
    return {"video": str(video.path), "from_second": start, "to_second": end}
