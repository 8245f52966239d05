"""Turn the episodes of a request into `Episode`s. Images come as bytes, and never as a path."""

import io
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
from PIL import Image

from densejudge.data_prep.episodes.episode import Episode, JointLog, Labels, Origin
from densejudge.data_prep.episodes.streams import LazyStream, Pixels, decode_image
from densejudge.deploy.serving.schema import EpisodeBody, JudgeBody
from densejudge.errors import UserError
from densejudge.models.frames import resize

MAX_IMAGE_PIXELS = 3840 * 2160
MAX_REQUEST_PIXELS = 256 << 20  # for a judge that takes images at their own size: 768 MiB


class MissingFrameError(UserError):
    """The judge asked for a frame that the request does not hold."""


def decode_episodes(bodies: Sequence[EpisodeBody], judge: JudgeBody) -> list[Episode]:
    """Every image is measured before any is decoded."""
    images = [
        (data, f"{camera}, frame {frame}")
        for body in bodies
        for camera, by_frame in body.cameras.items()
        for frame, data in by_frame.items()
    ]
    if len(images) + len(bodies) > judge.max_images:
        raise UserError(
            f"a request may have {judge.max_images:,} images, counting a goal for each episode. "
            "Send it in parts."
        )
    images += [(body.goal, "goal") for body in bodies if body.goal is not None]
    pixels = sum(_count_pixels(data, where) for data, where in images)
    if judge.image_size is None and pixels > MAX_REQUEST_PIXELS:
        raise UserError(
            f"the images have {pixels:,} pixels, and the limit is {MAX_REQUEST_PIXELS:,}. Send "
            "fewer frames, or smaller ones."
        )
    return [_episode(body, judge) for body in bodies]


def _episode(body: EpisodeBody, judge: JudgeBody) -> Episode:
    def decode(data: bytes, where: str) -> Pixels:
        image = decode_image(data, where)
        return image if judge.image_size is None else resize(image, judge.image_size)

    streams = {}
    for camera, by_frame in body.cameras.items():
        images = {n: decode(data, f"{camera}, frame {n}") for n, data in by_frame.items()}
        streams[camera] = LazyStream(body.length, partial(_sent_frames, images, camera))
    joints = None if body.joints is None else np.array(body.joints, np.float32)
    joint_log = None if joints is None else JointLog.of([joints])
    if (sent := body.joint_log) is not None:
        joint_log = JointLog(sent.column, tuple(sent.peaks), tuple(sent.on_off))
    return Episode(
        id=body.id,
        instruction=body.instructions[0],
        task=body.instructions[0],
        fps=body.fps,
        frame_times=None if body.frame_times is None else np.array(body.frame_times),
        streams=streams,
        joints=joints,
        joint_names=tuple(body.joint_names),
        labels=Labels(robot=body.robot),
        origin=Origin("the request", cameras_chosen=body.cameras_chosen, joints=joint_log),
        load_goal=None if body.goal is None else decode(body.goal, "goal").copy,
        is_excerpt=True,
    )


def _count_pixels(data: bytes, where: str) -> int:
    try:
        with Image.open(io.BytesIO(data), formats=["PNG", "JPEG"]) as header:
            if header.width * header.height <= MAX_IMAGE_PIXELS:
                return header.width * header.height
    except Image.DecompressionBombError:
        pass
    except (OSError, SyntaxError, ValueError):
        raise UserError(
            f"{where}: this is no PNG or JPEG. Send the file's bytes in base 64."
        ) from None
    raise UserError(f"{where}: the image is larger than 4K. Scale it down.")


def _sent_frames(images: Mapping[int, Pixels], camera: str, frames: Sequence[int]) -> list[Pixels]:
    if missing := [frame for frame in frames if frame not in images]:
        raise MissingFrameError(
            f"{camera}: the judge needs frame {missing[0]}. /frames lists all of them."
        )
    return [images[frame] for frame in frames]
