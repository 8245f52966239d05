"""What an untuned model is asked, whether it runs here or behind an endpoint.

It is shown the video up to a frame, and asked whether the task is complete. Progress is the
probability of "Yes" against "No". This follows TOPReward (arXiv 2602.19313), but an episode is not
scaled to [0, 1], since that would make a failure look complete.

For a grade it is also asked AutoEval-P's question, with the words of its answer explained.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from math import ceil, log2

from densejudge.data_prep.episodes.causes import KNOWN_CAUSES, NO_CAUSE
from densejudge.data_prep.episodes.episode import Episode
from densejudge.models.backbone.prompt import Piece
from densejudge.models.batched import Request
from densejudge.models.frames import FrameLoader
from densejudge.models.grader.domain import measure_domain
from densejudge.models.grader.inputs import EpisodeSummary, Summariser
from densejudge.models.reasoner.settings import ReasonerSettings

MAX_EARLIER_FRAMES = 4
IS_IT_COMPLETE = "\nHas the robot completed the task? Answer Yes or No."
# For a server that gives no token probabilities.
AND_HOW_MUCH = " Then write the percentage of the task that is done, and nothing else."

_BEFORE_FRAMES = "\nThat is a robot's task. These are frames of its attempt, in order."
_BEFORE_TILES = "\nThat is a robot's task. Each picture has frames of its attempt in reading order."
_ABOUT_THE_ANSWER = (
    "\nGive your reasoning in one or two sentences, about what you see. The score is for how well "
    "the task was done. The source is teleop if a person seems to be driving. The cause of a "
    f"failure is one of: {', '.join(KNOWN_CAUSES)}. The cause of a success is {NO_CAUSE}."
)


def earlier_frames(frame: int) -> range:
    """The frames shown before this one, from the start.

    Their stride is a power of two, so an episode's requests share most of their images.
    """
    stride = 2 ** ceil(log2(max(frame / MAX_EARLIER_FRAMES, 1)))
    return range(0, max(frame, 1), stride)


def completion_questions(requests: Sequence[Request], image_size: int) -> list[list[Piece]]:
    """What follows the instruction, for requests on one episode. Only the main camera is shown."""
    episode, loader = requests[0].episode, FrameLoader(image_size)
    shown = [[*earlier_frames(request.frame), request.frame] for request in requests]
    frames = sorted(set(chain(*shown)))
    images = dict(zip(frames, loader.load(episode, episode.cameras[0], frames), strict=True))
    return [[_BEFORE_FRAMES, *map(images.__getitem__, some), IS_IT_COMPLETE] for some in shown]


def grading_summary(
    episode: Episode, settings: ReasonerSettings, image_size: int
) -> EpisodeSummary:
    summariser = Summariser(settings, measure_domain([episode], settings))
    cameras = [(camera, camera) for camera in episode.cameras[: settings.max_cameras]]
    pictures = summariser.images_of(FrameLoader(image_size), episode, cameras)
    explained = replace(pictures, images=[_BEFORE_TILES, *pictures.images, _ABOUT_THE_ANSWER])
    return summariser.with_kinematics(explained, episode)
