"""Keep stray frames, and episodes whose pictures show no outcome, out of training."""

import logging
from collections.abc import Sequence

from densejudge.data_prep.episodes.episode import Episode
from densejudge.data_prep.episodes.pictures import Pictures, keep_frames
from densejudge.errors import UserError
from densejudge.eval.scorecard.section import judge_each

log = logging.getLogger(__name__)

_MAX_NAMED = 5


def with_sound_pictures(episodes: Sequence[Episode]) -> tuple[list[Episode], dict[str, str]]:
    """The episodes without their stray frames, and by id, why each of the others is left out."""
    inspected, _ = judge_each(episodes, _inspect, "Checking pictures")
    # An episode that does not decode stays in, since training reports it where it fails.
    frames = {episode: kept for episode, (kept, _) in inspected}
    causes = {episode.id: cause for episode, (_, cause) in inspected if cause}
    sound = [episode for episode in episodes if episode.id not in causes]
    if not sound:
        raise UserError(
            f"{episodes[0].origin.path}: no episode's pictures show an outcome. In the first, "
            f"{causes[episodes[0].id]}. Look at them with `densejudge data check`, and choose "
            "another camera with --cameras."
        )
    for id, cause in list(causes.items())[:_MAX_NAMED]:
        log.warning(f"Skipped episode {id}: {cause}.")
    trimmed = [keep_frames(e, frames[e]) if e in frames else e for e in sound]
    if count := sum(after is not before for before, after in zip(sound, trimmed, strict=True)):
        log.info(
            f"{count:,} episode(s) have stray frames at an end, which are left out. "
            "`densejudge data check` names them."
        )
    return trimmed, causes


def _inspect(episode: Episode) -> tuple[range, str | None]:
    """The frames to keep, and why the episode cannot be trained on, if it cannot."""
    pictures = Pictures(episode)
    if episode.labels.success_assumed and not pictures.end_fault and pictures.is_still:
        return pictures.kept, "nothing moves in it, so it is no demonstration"
    return pictures.kept, pictures.describe_end_fault()
