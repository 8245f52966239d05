"""The `Stream` protocol for one camera's frames, and the streams that are not videos."""

import hashlib
import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from densejudge.errors import UserError
from densejudge.limits import MAX_FRAME_SIDE, check_frame_size

Pixels = NDArray[np.uint8]  # RGB: [height, width, 3], or [n, height, width, 3]

MAX_BYTES_AT_ONCE = 64 << 20  # of decoded frames: two at 4K, and 341 at 256 pixels


class Stream(Protocol):
    """One camera of one episode."""

    def __len__(self) -> int: ...

    def read(self, indices: Sequence[int]) -> list[Pixels]:
        """The frames at these indices, which are in range but may repeat and come in any order."""

    def fingerprint(self) -> str:
        """A short digest of the content, which does not depend on any name or path."""


def read_in_order(stream: Stream, indices: Sequence[int]) -> Iterator[Pixels]:
    """The frames at these rising indices, of which only a few are in memory at a time.

    A stream for which many small reads are slow has a method of this name.
    """
    if hasattr(stream, "read_in_order"):
        yield from stream.read_in_order(indices)
        return
    start, count = 0, 1  # the first frame tells how large they are
    while start < len(indices):
        frames = stream.read(indices[start : start + count])
        start, count = start + count, max(1, MAX_BYTES_AT_ONCE // max(1, frames[0].nbytes))
        yield from frames


def digest(*parts: bytes) -> str:
    return digest_each(parts)


def digest_each(parts: Iterable[bytes]) -> str:
    """The same as `digest`, with one part in memory at a time."""
    total = hashlib.sha256()
    for number, part in enumerate(parts):
        total.update(b"\0" if number else b"")
        total.update(part)
    return total.hexdigest()[:20]


def _fingerprint_from_a_few_frames(stream: Stream) -> str:
    frames = stream.read(np.linspace(0, len(stream) - 1, 5).astype(int).tolist())
    return digest(str(len(stream)).encode(), *(frame.tobytes() for frame in frames))


def decode_image(source: Path | bytes, where: object) -> Pixels:
    """An image file as it is meant to be seen: upright and in RGB."""
    try:
        with Image.open(io.BytesIO(source) if isinstance(source, bytes) else source) as image:
            check_frame_size(*image.size, where)
            upright = ImageOps.exif_transpose(image)
            if upright.mode.startswith("I;16"):  # Pillow would clip 16-bit grey to white
                upright = Image.fromarray((np.asarray(upright) >> 8).astype(np.uint8))
            return np.array(upright.convert("RGB"))
    except Image.DecompressionBombError:  # raised before the size can be seen
        raise UserError(
            f"{where}: the picture is past the limit of {MAX_FRAME_SIDE:,} pixels on a side. "
            "Scale it down."
        ) from None
    except FileNotFoundError:
        raise UserError(f"{where}: the image is missing. Restore it or correct its path.") from None
    except Image.UnidentifiedImageError:
        raise UserError(
            f"{where}: the image is broken, or not a JPEG or PNG. Save it as one."
        ) from None
    except (OSError, SyntaxError, ValueError) as error:
        raise UserError(f"{where}: the image is broken ({error}). Copy it again.") from None


@dataclass(frozen=True)
class LazyStream:
    """Frames that a function loads: from an array, from image files or from another stream."""

    length: int
    load: Callable[[Sequence[int]], list[Pixels]]

    def __len__(self) -> int:
        return self.length

    def read(self, indices: Sequence[int]) -> list[Pixels]:
        return self.load(indices)

    def fingerprint(self) -> str:
        return _fingerprint_from_a_few_frames(self)


@dataclass(frozen=True)
class Selection:
    """Some frames of another stream."""

    stream: Stream
    kept: Sequence[int]

    def __len__(self) -> int:
        return len(self.kept)

    def read(self, indices: Sequence[int]) -> list[Pixels]:
        return from_selection(self.stream, self.kept, indices)

    def read_in_order(self, indices: Sequence[int]) -> Iterator[Pixels]:
        rising: list[int] = []
        for frame in (self.kept[index] for index in indices):
            if rising and frame <= rising[-1]:
                yield from read_in_order(self.stream, rising)
                rising = []
            rising.append(frame)
        yield from read_in_order(self.stream, rising)

    def fingerprint(self) -> str:
        return _fingerprint_from_a_few_frames(self)


@dataclass(frozen=True)
class Corrected:
    """Another stream's frames, mirrored top to bottom or with red and blue swapped."""

    stream: Stream
    flip: bool
    swap_red_blue: bool

    def __len__(self) -> int:
        return len(self.stream)

    def read(self, indices: Sequence[int]) -> list[Pixels]:
        return [
            correct(frame, self.flip, self.swap_red_blue) for frame in self.stream.read(indices)
        ]

    def read_in_order(self, indices: Sequence[int]) -> Iterator[Pixels]:
        for frame in read_in_order(self.stream, indices):
            yield correct(frame, self.flip, self.swap_red_blue)

    def fingerprint(self) -> str:
        return digest(self.stream.fingerprint().encode(), bytes([self.flip, self.swap_red_blue]))


def correct(frame: Pixels, flip: bool, swap_red_blue: bool) -> Pixels:
    return np.ascontiguousarray(frame[:: -1 if flip else 1, :, :: -1 if swap_red_blue else 1])


# The loaders are named functions, bound with `partial`, so that an episode can be pickled to a
# data loader's worker.
def from_array(frames: Pixels, indices: Sequence[int]) -> list[Pixels]:
    return [frames[index] for index in indices]


def from_selection(stream: Stream, kept: Sequence[int], indices: Sequence[int]) -> list[Pixels]:
    return stream.read([kept[index] for index in indices])
