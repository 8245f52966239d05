"""Find each episode's frames in one video that several episodes share.

The spans in the metadata and the episodes' counts of rows are compared with the file's own
frames. An episode gets frames only where they leave no doubt that the frames are its own.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise

import numpy as np

from densejudge.data_prep.episodes.video import Video
from densejudge.data_prep.readers.lerobot.meta import Span
from densejudge.data_prep.readers.recording import MAX_FRAMES_APART

_CORRECT = "Correct the timestamps in meta/episodes, or restore the video."
COUNTED = "have spans in meta/episodes that miss their frames, and are found by their lengths"
SURPLUS = "have more frames in their video than rows of data, and the last frames are left out"


@dataclass(frozen=True)
class Claim:
    """What the metadata says of one episode in one camera's videos."""

    episode: int
    length: int
    span: Span


@dataclass(frozen=True)
class Placement:
    """An episode's frames, or why it has none."""

    video: Video | None = None
    fault: str | None = None
    note: str | None = None  # completes the sentence "3 episode(s) ..."


def place_in_file(
    claims: Sequence[Claim], video: Video, fps: float, unlisted_rows: Collection[int] = ()
) -> dict[int, Placement]:
    """A placement for each of `claims`, which are in the order of their episodes.

    `unlisted_rows` are the numbers of frames that unlisted episodes may add to the file's end.
    """
    spans = _frames_in_spans(claims, video, fps)
    if sum(claim.length for claim in claims) == len(video):
        return _by_counting(claims, spans, video, fps)
    placed = {c.episode: take_rows(video, spans[c.episode], c.length, fps) for c in claims}
    surplus = _surplus(claims, video, fps)
    explained = surplus in unlisted_rows or (surplus < 0 and _lacks_its_end(claims, video, spans))
    if surplus and not explained:
        fault = (
            f"{video.path}: it has {abs(surplus)} frame(s) {'more' if surplus > 0 else 'fewer'} "
            "than the spans in meta/episodes cover, so this episode's frames cannot be told from "
            f"its neighbours'. {_CORRECT}"
        )
        starts = _certain_starts(claims, spans, video, surplus)
        for claim in claims:
            if (start := starts.get(claim.episode)) is not None:
                frames = range(start, min(start + claim.length, len(video)))
                placement = take_rows(video, frames, claim.length, fps)
                note = f"share a video whose length is {surplus:+} frame(s) off their spans"
                placed[claim.episode] = replace(placement, note=note)
            elif len(claims) > 1 or surplus > 0:
                placed[claim.episode] = Placement(fault=fault)
    for episode, other in overlaps(claims, fps).items():
        fault = f"{video.path}: its span there overlaps that of episode {other}. {_CORRECT}"
        placed[episode] = Placement(fault=fault)
    return placed


def take_rows(video: Video, frames: range, length: int, fps: float) -> Placement:
    """The first `length` of an episode's `frames`, if they are in step with its rows."""
    clip = replace(video, numbers=frames)
    if len(clip) == length:
        return Placement(clip)
    if len(clip) > length > 0:
        # More frames at the dataset's rate are left over from a discarded take. At another rate,
        # or with a gap among them, frame i is not row i.
        behind = (clip.seconds[: length + 1] - clip.seconds[0]) * fps - np.arange(length + 1)
        if len(clip) - length <= MAX_FRAMES_APART or np.abs(behind).max() < 0.5:
            return Placement(clip.first(length), note=SURPLUS)
    counts = f"it has {len(clip)} frames for this episode's {length} rows"
    if video.frame_index.is_cut_off:
        fault = f"the video is cut off, and {counts}. Copy or download it again."
    else:
        fault = f"{counts}, so the two are not in step. Encode it again at the dataset's rate."
    return Placement(fault=f"{video.path}: {fault}")


def fills(claims: Sequence[Claim], video: Video, fps: float) -> bool:
    """Whether the spans follow one another from the video's start to its end."""
    spans = sorted((claim.span.from_timestamp, claim.span.to_timestamp) for claim in claims)
    ends = [float(video.seconds[0]), *(end for _, end in spans)]
    touch = all(abs(start - end) < 0.5 / fps for (start, _), end in zip(spans, ends, strict=False))
    return touch and not _surplus(claims, video, fps)


def overlaps(claims: Sequence[Claim], fps: float) -> dict[int, int]:
    """For each episode whose span overlaps another's, one such other."""
    found: dict[int, int] = {}
    furthest, *later = sorted(claims, key=lambda claim: claim.span.from_timestamp)
    for claim in later:
        if claim.span.from_timestamp < furthest.span.to_timestamp - 0.5 / fps:
            found |= {claim.episode: furthest.episode, furthest.episode: claim.episode}
        furthest = max(furthest, claim, key=lambda claim: claim.span.to_timestamp)
    return found


def _frames_in_spans(claims: Sequence[Claim], video: Video, fps: float) -> dict[int, range]:
    times = np.array([(claim.span.from_timestamp, claim.span.to_timestamp) for claim in claims])
    # The listed times are sums of rounded durations, so they may be up to half a frame late.
    bounds = np.searchsorted(video.seconds, times - 0.5 / max(fps, video.fps)).tolist()
    return {claim.episode: range(*pair) for claim, pair in zip(claims, bounds, strict=True)}


def _surplus(claims: Sequence[Claim], video: Video, fps: float) -> int:
    """By how many frames the video outlasts the last span."""
    end = float(video.seconds[-1]) + 1 / video.fps
    frames = (end - max(claim.span.to_timestamp for claim in claims)) * max(fps, video.fps)
    return round(float(np.clip(frames, -1e15, 1e15)))


def _by_counting(
    claims: Sequence[Claim], spans: dict[int, range], video: Video, fps: float
) -> dict[int, Placement]:
    """For a file with exactly as many frames as its episodes have rows."""
    plausible = fills(claims, video, fps)
    if plausible and all(len(spans[claim.episode]) == claim.length for claim in claims):
        return {c.episode: Placement(replace(video, numbers=spans[c.episode])) for c in claims}
    placed = {}
    for claim, end in zip(claims, accumulate(claim.length for claim in claims), strict=True):
        listed, counted = spans[claim.episode], range(end - claim.length, end)
        duration = claim.span.to_timestamp - claim.span.from_timestamp
        if len(listed) < claim.length and (plausible or duration * fps < claim.length - 0.5):
            placement = take_rows(video, listed, claim.length, fps)
        elif plausible and listed.start != counted.start:
            placement = Placement(
                fault=f"{video.path}: its span starts at frame {listed.start}, but the episodes "
                f"before it have {counted.start} rows, and either may be right. {_CORRECT}"
            )
        else:
            note = None if listed == counted else COUNTED
            placement = Placement(replace(video, numbers=counted), note=note)
        placed[claim.episode] = placement
    return placed


def _lacks_its_end(claims: Sequence[Claim], video: Video, spans: dict[int, range]) -> bool:
    """Whether the frames that a video lacks are known to be its last."""
    if video.frame_index.is_cut_off:
        return True
    # The last episodes were never added, unless earlier ones of that length could be the absent.
    present = [claim for claim in claims if spans[claim.episode]]
    absent = sum(claim.length for claim in claims if not spans[claim.episode])
    ends = {0, *accumulate(claim.length for claim in present)}
    whole = all(len(spans[claim.episode]) == claim.length for claim in present)
    return whole and not any(end + absent in ends for end in ends)


def _certain_starts(
    claims: Sequence[Claim], spans: dict[int, range], video: Video, surplus: int
) -> dict[int, int]:
    """The first frames that are known, in a file that gained or lost frames at an unknown place.

    LeRobot encodes each episode alone and joins the clips. So an episode starts with a key frame,
    and a key frame that comes sooner than the encoder's usual interval marks such a start.
    """
    ordered = sorted(claims, key=lambda claim: claim.span.from_timestamp)
    index = video.frame_index
    keys = np.searchsorted(index.ticks, index.key_ticks)
    gaps = np.diff(keys)
    usual = int(gaps.max(initial=0))
    early = set(keys[1:][gaps < usual].tolist()) if (gaps == usual).sum() > 1 else set()
    times = [*(claim.span.from_timestamp for claim in ordered), ordered[-1].span.to_timestamp]
    bounds = [round(time * video.fps) for time in np.clip(times, -1e9, 1e9).tolist()]
    if len(early) > len(bounds):  # the encoder also put key frames at changes of scene
        early = set()

    ends = {0, *accumulate(claim.length for claim in ordered)}
    if surplus < 0 and sum(end - surplus in ends for end in ends) > 1:
        return {}  # whole episodes may be absent, and there are several that it could be

    is_key, few_more = set(keys.tolist()), 0 < surplus <= MAX_FRAMES_APART
    before = _confirmed(bounds, is_key, early)
    # Where a few frames were gained, a known start is enough. Otherwise the end must be known too.
    kept = before if few_more else max(before - 1, 0)
    if few_more and not spans[ordered[0].episode].start:
        kept = max(kept, 1)
    forward = {claim.episode: spans[claim.episode].start for claim in ordered[:kept]}
    from_the_end = [bound + surplus for bound in reversed(bounds)]
    after = _confirmed(from_the_end, is_key | {len(video)}, early)
    episodes = (claim.episode for claim in reversed(ordered))
    backward = dict(zip(episodes, from_the_end[1:after], strict=False))
    either = forward | backward
    return {episode: either[episode] for episode in forward.keys() ^ backward.keys()}


def _confirmed(bounds: Sequence[int], keys: set[int], early: set[int]) -> int:
    """How many of the first `bounds` are right: those up to the last that an early key marks."""
    confirmed, marks = 0, np.array(sorted(early))
    for count, (last, bound) in enumerate(pairwise([bounds[0], *bounds]), 1):
        skipped = ((marks > min(last, bound)) & (marks < max(last, bound))).any()
        if bound not in keys or skipped:
            break
        if bound in early:
            confirmed = count
    return confirmed
