"""Measure what stopping rollouts early with `judge.watch` saves, and what it costs.

It needs rollouts with true outcomes and finishing frames, such as the simulator's. A success is
wrongly stopped if that happens before it is done. Episodes that the judge has seen are left out.
For demonstrations with no finishing frames, it counts those that are stopped as stuck.
"""

from collections.abc import Sequence

import numpy as np

from densejudge import Episode, Judge, UserError, load_judge, read_episodes
from densejudge.command import console, new_parser, run
from densejudge.data_prep.episodes.splits import group_numbers
from densejudge.data_prep.episodes.targets import assume_demonstrations
from densejudge.eval.figures.bootstrap import Figure, estimate, pooled_mean
from densejudge.eval.scorecard.scorer import HeldOut
from densejudge.models.checkpoint import seen_fingerprints
from densejudge.models.loading import checkpoint_folder


def main(argv: Sequence[str] | None = None) -> None:
    parser = new_parser(__doc__)
    parser.add_argument("data")
    parser.add_argument("--judge", required=True)
    parser.add_argument("--every", type=int, default=5, help="Watch one frame in so many: 5.")
    args = parser.parse_args(argv)

    judge = load_judge(args.judge)
    seen = seen_fingerprints(checkpoint_folder(args.judge))
    held_out = HeldOut.among(read_episodes(args.data), seen).episodes
    rollouts = [episode for episode in held_out if episode.labels.source != "teleop"]
    if not (finishes := [e.labels.done_frame for e in rollouts if e.labels.done_frame is not None]):
        print_stopped_demonstrations(judge, held_out, args.every)
        return
    # The baseline knows the finishing frames of these very rollouts, which a user would not.
    limit = np.quantile(finishes, 0.97, method="higher")
    rules = {
        "Stopping by the judge": [first_stop(judge, e, args.every)[0] for e in rollouts],
        "The best fixed time limit": [min(limit, len(e) - 1) for e in rollouts],
        "Stopping at the true finish": [e.labels.done_frame or len(e) - 1 for e in rollouts],
    }
    console.print(f"{len(rollouts)} rollouts, of which {len(finishes)} succeed.")
    for name, stops in rules.items():
        saved, lost = saved_and_lost(rollouts, stops)
        console.print(
            f"{name} saves {_shown(saved)} of the time, and stops {_shown(lost)} of the successes."
        )


def print_stopped_demonstrations(judge: Judge, episodes: Sequence[Episode], every: int) -> None:
    if not (successes := [e for e in assume_demonstrations(episodes) if e.labels.success]):
        raise UserError("no unseen episode is a success, or has a done_frame.")
    states = []
    for episode in successes:
        frame, state = first_stop(judge, episode, every)
        console.print(f"Episode {episode.id}: {state} at frame {frame} of {len(episode)}.")
        states.append(state)
    console.print(
        f"With a patience of {judge.patience:.1f} s, {states.count('stuck')} of {len(states)} "
        f"successes are stopped as stuck, and {states.count('done')} end as done."
    )


def first_stop(judge: Judge, episode: Episode, every: int) -> tuple[int, str]:
    """The frame at which the watcher says to stop, or else the last, and its state there."""
    live = judge.watch(episode.instruction, fps=episode.fps / every)
    frames = range(0, len(episode), every)
    videos = {camera: episode.frames(frames, camera) for camera in episode.cameras}
    for at, frame in enumerate(frames):
        moment = live.step({name: video[at] for name, video in videos.items()})
        if moment.should_stop:
            return frame, moment.state
    return len(episode) - 1, moment.state


def saved_and_lost(rollouts: Sequence[Episode], stops: Sequence[int]) -> tuple[Figure, Figure]:
    """The share of all frames that come after the stop, and of successes stopped too soon."""
    lengths, done = [len(e) for e in rollouts], [e.labels.done_frame for e in rollouts]
    unused = [length - 1 - stop for length, stop in zip(lengths, stops, strict=True)]
    too_soon = [end is not None and stop < end for end, stop in zip(done, stops, strict=True)]
    groups = group_numbers(rollouts)
    return (
        estimate(pooled_mean(unused, lengths, "no frames"), groups),
        estimate(pooled_mean(too_soon, [end is not None for end in done], "no success"), groups),
    )


def _shown(figure: Figure) -> str:
    return f"{figure['value']:.1%} {np.round(100 * np.array(figure['interval'] or []), 1)}"


if __name__ == "__main__":
    run(main)
