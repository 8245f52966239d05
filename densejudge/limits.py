"""How large an input may be. Past these, it is more likely a mistake than a recording."""

from densejudge.errors import UserError

MAX_FRAME_SIDE = 8192  # 8K video fits, and one frame of this size already takes 200 MB
MAX_EPISODE_FRAMES = 200_000  # nearly two hours at 30 frames a second; real ones last minutes
MAX_INSTRUCTION_CHARACTERS = 2_000  # a page, where real ones are a sentence; every prompt holds it
MAX_IMAGE_BYTES = 64 << 20  # in an archive, unpacked; an uncompressed 4K frame has 24 MiB
MAX_CHUNK_BYTES = 256 << 20  # of an HDF5 or Zarr array; a chunk is unpacked whole to read one frame
MAX_ARRAY_BYTES = 256 << 20  # of an array that is read whole, such as joints or rewards
MAX_RECORD_BYTES = 1 << 30  # of one RLDS episode, which is parsed whole
MAX_STORE_EPISODES = 1_000_000  # in one Zarr store; the largest real ones have thousands
MIN_FPS, MAX_FPS = 0.01, 10_000  # from a time-lapse to a high-speed camera


def check_frame_size(width: int, height: int, where: object) -> None:
    if max(width, height) > MAX_FRAME_SIDE:
        raise UserError(
            f"{where}: the picture is {width}×{height} pixels, and the limit is "
            f"{MAX_FRAME_SIDE:,} on a side. Scale it down."
        )


def check_episode_length(frames: int, where: object) -> None:
    if frames > MAX_EPISODE_FRAMES:
        raise UserError(
            f"{where}: the episode has more frames than the limit of {MAX_EPISODE_FRAMES:,}. Cut "
            "it into single attempts, or lower its frame rate."
        )


def check_fps(fps: float, where: object) -> None:
    if not MIN_FPS <= fps <= MAX_FPS:
        raise UserError(
            f"{where}: the frame rate is {fps}. Give one from {MIN_FPS} to {MAX_FPS:,} a second."
        )


def check_instruction(text: str, where: object) -> None:
    if len(text) > MAX_INSTRUCTION_CHARACTERS:
        raise UserError(
            f"{where}: the instruction has {len(text):,} characters, and the limit is "
            f"{MAX_INSTRUCTION_CHARACTERS:,}. Say the task in a sentence or two."
        )


def check_bytes(size: int, limit: int, what: str, where: object, remedy: str) -> None:
    if size > limit:
        raise UserError(
            f"{where}: {what} takes {size:,} bytes, and the limit is {limit >> 20:,} MiB. {remedy}"
        )


def check_chunk_size(size: int, where: object) -> None:
    check_bytes(size, MAX_CHUNK_BYTES, "one chunk", where, "Save it in chunks of a few frames.")


def check_array_size(size: int, where: object) -> None:
    check_bytes(size, MAX_ARRAY_BYTES, "the array", where, "Save fewer episodes in each file.")
