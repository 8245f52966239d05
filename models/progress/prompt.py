"""The input of a judge of progress, which is built here for training and for judging."""

from collections.abc import Sequence

from densejudge.data_prep.episodes.episode import Episode
from densejudge.data_prep.episodes.streams import Pixels
from densejudge.models.backbone.prompt import Piece, Prompt
from densejudge.models.frames import FrameLoader, caption, resize


def prm_prompt(
    loader: FrameLoader,
    episode: Episode,
    frames: Sequence[int],
    *,
    instruction: str,
    cameras: Sequence[tuple[str, str]],
    goal: Pixels | None,
) -> Prompt:
    """One context, and a branch for each frame.

    `cameras` has a pair for each camera: its name in training, and its name in this episode.
    """
    (_, main), *others = cameras
    start, *now = loader.load(episode, main, [0, *frames])
    context: list[Piece] = ["\nStart:", start]
    if goal is not None:
        context += ["\nGoal:", resize(goal, loader.side)]
    context.append("\nHow far along is the task now?")
    states: list[list[Piece]] = [[] for _ in frames]
    for trained, camera in others:
        for state, image in zip(states, loader.load(episode, camera, frames), strict=True):
            state += [caption(trained), image]
    # The main image comes last, so that its tokens, which the heads read, have seen the others.
    return Prompt(
        instruction, context, [[*state, image] for state, image in zip(states, now, strict=True)]
    )
