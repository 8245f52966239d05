"""Tell from a video file's structure whether it was cut off.

FFmpeg reads a fragmented MP4, or a Matroska file, up to the cut and reports no error. Both formats
state the size of each part, so a part that runs past the end of the file shows the cut.
"""

from pathlib import Path
from typing import BinaryIO

_MP4_PICTURE_BOXES = (b"mdat", b"moof")
_EBML_HEADER, _SEGMENT = 0x1A45DFA3, 0x18538067


def is_cut_off(path: Path, format_name: str) -> bool:
    """`format_name` is FFmpeg's name for the container."""
    size = path.stat().st_size
    with path.open("rb") as file:
        if "mp4" in format_name:
            return _mp4_is_cut_off(file, size)
        return "matroska" in format_name and _matroska_is_cut_off(file, size)


def _mp4_is_cut_off(file: BinaryIO, size: int) -> bool:
    position, kind, fragmented = 0, b"", False
    while position + 8 <= size:
        file.seek(position)
        header = file.read(16)
        length, kind = int.from_bytes(header[:4]), header[4:8]
        fragmented |= kind == b"moof"
        if length == 1:
            length = int.from_bytes(header[8:])
        if length < 8:  # 0 stands for the rest of the file
            return False
        position += length
    if position > size:  # phones append private data, which is not an MP4 box
        return kind in _MP4_PICTURE_BOXES
    return kind == b"moof" or (fragmented and position < size and kind == b"mdat")


def _matroska_is_cut_off(file: BinaryIO, size: int) -> bool:
    position = 0
    while position < size:
        file.seek(position)
        name, length = _ebml_number(file), _ebml_number(file)
        if file.tell() > size:
            return True
        if not name or not length or (not position and int.from_bytes(name) != _EBML_HEADER):
            return False
        position = file.tell()
        all_ones = (1 << 7 * len(length)) - 1
        content = int.from_bytes(length) & all_ones
        if content == all_ones:  # a live recording leaves sizes open, so its parts are walked
            continue
        position += content
        if int.from_bytes(name) == _SEGMENT:
            break
    return position > size


def _ebml_number(file: BinaryIO) -> bytes:
    """The bytes of a number whose leading zero bits give its width. Empty if it is invalid."""
    start, first = file.tell(), file.read(1)
    if first == b"\0":
        return b""
    width = 9 - first[0].bit_length() if first else 1
    number = first + file.read(width - 1)
    file.seek(start + width)  # past the end of the file, if the number is cut
    return number
