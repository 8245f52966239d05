"""Open the recordings that a reader found, and account for those that cannot be opened."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import overload

import numpy as np
from tqdm.auto import tqdm

from densejudge.data_prep.episodes.cameras import find_camera, main_first
from densejudge.data_prep.episodes.episode import Episode, FloatArray, Labels, Origin
from densejudge.data_prep.episodes.streams import Corrected, Pixels, Stream, correct, decode_image
from densejudge.data_prep.episodes.video import Video
from densejudge.data_prep.readers.benchmarks import roboreward
from densejudge.data_prep.readers.files.listing import printable
from densejudge.data_prep.readers.folders import videos
from densejudge.data_prep.readers.options.corrections import Corrections
from densejudge.data_prep.readers.recording import MAX_FRAMES_APART, Found, Recording
from densejudge.data_prep.readers.tables import manifest
from densejudge.errors import UserError
from densejudge.limits import check_instruction

# In these formats no two episodes share an open file, so threads can open them side by side.
_OPENED_IN_THREADS = (roboreward.FORMAT, manifest.FORMAT, videos.FORMAT)
_MAX_THREADS = 8


@dataclass(repr=False)
class Episodes(Sequence[Episode]):
    """The episodes that could be read, and an account of all that could not."""

    usable: list[Episode] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)  # id -> cause
    # What is known of the skipped, and of those with no video if none was needed.
    unopened: list[tuple[Recording, Origin]] = field(default_factory=list)
    formats: dict[str, str] = field(default_factory=dict)  # path -> format
    notes: list[str] = field(default_factory=list)

    @overload
    def __getitem__(self, index: int) -> Episode: ...
    @overload
    def __getitem__(self, index: slice) -> list[Episode]: ...
    def __getitem__(self, index: int | slice) -> Episode | list[Episode]:
        return self.usable[index]

    def __iter__(self) -> Iterator[Episode]:
        return iter(self.usable)

    def __len__(self) -> int:
        return len(self.usable)

    def __repr__(self) -> str:
        return f"Episodes({len(self)} usable, {len(self.skipped)} skipped)"


def open_all(
    found: Found,
    origin: Origin,
    asked: Sequence[str] | None,
    corrections: Corrections,
    need_video: bool,
    into: Episodes,
) -> None:
    """Add the dataset's episodes to `into`, through the `asked` cameras or else through all."""
    every_camera = list(dict.fromkeys(name for r in found.recordings for name in r.cameras))
    chosen = [find_camera(name, every_camera, origin.path) for name in asked or ()]

    def open_one(recording: Recording) -> Episode | str | None:
        """The episode, or why it cannot be read. None if it has no video, and needs none."""
        if recording.is_unfilmed and not need_video:
            return None
        cameras = [name for name in chosen if name in recording.cameras]
        if chosen and cameras[:1] != chosen[:1] and recording.fault is None:
            return f"{origin.path}: it has no camera {chosen[0]}. Restore its video."
        try:
            return _open(recording, cameras or main_first(recording.cameras), origin, corrections)
        except UserError as error:
            return str(error)

    episodes, skipped = [], {}
    threads = min(_MAX_THREADS, (os.cpu_count() or 1) // 2)
    with ThreadPoolExecutor(max(1, threads)) as pool:
        each = pool.map if threads > 1 and found.format in _OPENED_IN_THREADS else map
        shown = tqdm(found.recordings, "Opening episodes", leave=False, disable=None, delay=2)
        for recording, opened in zip(shown, each(open_one, found.recordings), strict=True):
            if isinstance(opened, Episode):
                episodes.append(opened)
                continue
            into.unopened.append((recording, origin))
            if opened is not None:
                skipped[recording.id] = opened
    if not episodes and need_video:
        raise UserError(
            f"{origin.path}: none of its {len(skipped)} episode(s) can be read. The first: "
            f"{next(iter(skipped.values()))}"
        )
    if uneven := [e.id for e in episodes if len({*map(len, e.streams.values())}) > 1]:
        found.notes.append(
            f"{len(uneven)} episode(s), such as {uneven[0]}, have cameras a few frames apart in "
            "length, and end with the shortest."
        )
    into.usable += episodes
    into.skipped |= skipped
    into.formats[origin.path] = found.format
    notes = _correction_notes(found, corrections) + found.every_note()
    into.notes += [f"{origin.path}: {printable(note)}" for note in notes]


def _correction_notes(found: Found, corrections: Corrections) -> list[str]:
    """What was assumed of the rate and the frames, where no flag says otherwise."""
    notes = []
    if corrections.fps is None:
        notes += [
            f"No frame rate is recorded, so {fps:g} frames a second is assumed. --fps corrects it."
            for fps in dict.fromkeys(r.fps for r in found.recordings if r.fps_is_assumed)
        ]
    if corrections.flip is None and found.flip_note:
        notes.append(found.flip_note)
    if corrections.swap_red_blue is None and found.swap_note:
        notes.append(found.swap_note)
    return notes


def _open(
    recording: Recording, cameras: Sequence[str], origin: Origin, corrections: Corrections
) -> Episode:
    """The episode through these cameras. Raises UserError if a file is missing or broken."""
    if recording.fault is not None:
        raise UserError(recording.fault)
    if not cameras:
        raise UserError(f"{origin.path}: it names no video. Add the key `video`.")
    for text in (recording.instruction, *(wording.text for wording in recording.wordings)):
        check_instruction(text, origin.path)
    streams = {name: recording.cameras[name]() for name in cameras}
    for stream in streams.values():
        stream.read([0])
    length, main = _common_length(streams, origin), streams[cameras[0]]
    labels = _labels(recording, length, origin)
    load_goal = None if recording.goal is None else partial(_read_goal, recording.goal, corrections)
    if load_goal is not None:
        load_goal()
    fps = corrections.fps or recording.fps or (main.fps if isinstance(main, Video) else 30.0)
    return Episode(
        id=recording.id,
        instruction=recording.instruction,
        task=recording.task or recording.instruction,
        fps=fps,
        frame_times=None if corrections.fps else _uneven_times(recording, main, length, fps),
        streams={name: _corrected(recording, name, streams[name], corrections) for name in streams},
        joints=_joints(recording, length),
        joint_names=recording.joint_names,
        labels=labels,
        curve=recording.curve,
        wordings=recording.wordings,
        origin=origin,
        load_goal=load_goal,
        known_fingerprint=recording.fingerprint(streams) or main.fingerprint(),
        # RoboPulse++ keeps a frame a second, so each step would look like a cut.
        is_excerpt=labels.hops is not None or labels.segments is not None,
    )


def _common_length(streams: dict[str, Stream], origin: Origin) -> int:
    lengths = {name: len(stream) for name, stream in streams.items()}
    if max(lengths.values()) - min(lengths.values()) > MAX_FRAMES_APART:
        counts = ", ".join(f"{name} has {count}" for name, count in lengths.items())
        raise UserError(
            f"{origin.path}: its cameras differ in frames ({counts}). Cut them to one length and "
            "rate, or choose one with --cameras."
        )
    return min(lengths.values())


def _joints(recording: Recording, length: int) -> FloatArray | None:
    """A log that was kept apart is cut to the video's length, or its last row is repeated."""
    joints = recording.joints
    if joints is None or recording.joint_log is None:
        return joints
    if abs(len(joints) - length) > MAX_FRAMES_APART:
        raise UserError(
            f"{recording.joint_log}: the joints have {len(joints)} rows, and the video has "
            f"{length} frames. Resample them to one row for each frame."
        )
    return joints[np.minimum(np.arange(length), len(joints) - 1)]


def _labels(recording: Recording, length: int, origin: Origin) -> Labels:
    labels = dict(recording.labels)
    past_the_end = f"but its frames run from 0 to {length - 1}. Correct the label."
    if labels.get("done_frame", 0) >= length:
        raise UserError(f"{origin.path}: done_frame is {labels['done_frame']}, {past_the_end}")
    if stages := labels.get("stages"):
        name, start, _ = stages[-1]
        if start >= length:
            raise UserError(f"{origin.path}: the stage {name} starts at {start}, {past_the_end}")
        labels["stages"] = tuple(stage._replace(stop=min(stage.stop, length)) for stage in stages)
    return Labels(progress=recording.progress(length) if recording.progress else None, **labels)


def _uneven_times(recording: Recording, main: Stream, length: int, fps: float) -> FloatArray | None:
    """Each frame's seconds from the first. None if `fps` gives them to within half a frame."""
    seconds = recording.seconds
    if recording.fps is None and isinstance(main, Video):
        seconds = main.seconds
    if seconds is None or len(seconds) < length:
        return None
    times = seconds[:length] - seconds[0]
    is_uneven = np.abs(times * fps - np.arange(length)).max() > 0.5
    return times if is_uneven and (np.diff(times) > 0).all() else None


def _corrected(
    recording: Recording, camera: str, stream: Stream, corrections: Corrections
) -> Stream:
    """The stream, changed wherever a flag differs from what the reader has already done."""
    flip = corrections.flip not in (None, recording.flipped)
    swap = corrections.swap_red_blue not in (None, camera in recording.swapped_cameras)
    return Corrected(stream, flip, swap) if flip or swap else stream


def _read_goal(path: Path, corrections: Corrections) -> Pixels:
    image = decode_image(path, path)
    return correct(image, bool(corrections.flip), bool(corrections.swap_red_blue))
