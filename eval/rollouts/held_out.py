"""Keep the episodes that a judge was trained or validated on out of an audit."""

from collections.abc import Mapping
from dataclasses import replace

from densejudge.data_prep.episodes.episode import Part
from densejudge.data_prep.episodes.splits import recording_digests
from densejudge.data_prep.episodes.summary import format_counts
from densejudge.errors import UserError
from densejudge.eval.rollouts.rollout import Rollout, Rollouts
from densejudge.eval.rollouts.settings import AuditSettings


def with_seen_marked(rollouts: Rollouts, seen: Mapping[str, Part]) -> Rollouts:
    """Set `seen_in`. `seen` has the digests of episodes, and of recordings that have clips."""

    def seen_in(rollout: Rollout) -> Part | None:
        if rollout.episode is None or not seen:
            return None
        return next((seen[key] for key in recording_digests(rollout.episode) if key in seen), None)

    return replace(rollouts, kept=[replace(r, seen_in=seen_in(r)) for r in rollouts.kept])


def without_seen(rollouts: Rollouts, settings: AuditSettings) -> Rollouts:
    """Move the marked rollouts to `seen_by_judge`, unless the settings include them."""
    seen = [rollout for rollout in rollouts.kept if rollout.seen_in]
    unseen = [rollout for rollout in rollouts.kept if not rollout.seen_in]
    if not seen:
        return rollouts
    count = (
        f"judge was trained or validated on {len(seen)} of the {len(rollouts.kept)} episodes, or "
        "on other clips of their recordings"
    )
    # Weights for cloning are wanted for the very demonstrations that the judge learned from.
    only_for_export = settings.rabc and settings.held_out is None and not unseen
    if settings.held_out is False or only_for_export:
        return rollouts.with_notes(
            f"A {count}. It will judge those too well, and their labels do not check it."
        )
    if not unseen:
        raise UserError(
            f"{rollouts.name}: a {count}. Give other episodes, or include these with "
            "--held_out false."
        )
    return replace(rollouts, kept=unseen, seen_by_judge=seen).with_notes(
        f"A {count}: {format_counts(rollout.policy for rollout in seen)}. They are not audited. "
        "--held_out false includes them."
    )
