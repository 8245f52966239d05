"""How large an input may be. Past these, it is more likely a mistake than a recording."""

from densejudge.errors import UserError

MAX_FRAME_SIDE = 8192  # 8K video fits, and one frame of this size already takes 200 MB
MAX_EPISODE_FRAMES = 200_000  # nearly two hours at 30 frames a second; real ones last minutes
MAX_INSTRUCTION_CHARACTERS = 2_000  # a page, where real ones are a sentence; every prompt holds it
MAX_IMAGE_BYTES = 64 << 20  # in an archive, unpacked; an uncompressed 4K frame has 24 MiB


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


def check_instruction(text: str, where: object) -> None:
    if len(text) > MAX_INSTRUCTION_CHARACTERS:
        raise UserError(
            f"{where}: the instruction has {len(text):,} characters, and the limit is "
            f"{MAX_INSTRUCTION_CHARACTERS:,}. Say the task in a sentence or two."
        )
