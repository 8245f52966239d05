import numpy as np
import pytest
from einops import rearrange

from densejudge import Episode, read_episodes
from densejudge.models.frames import FrameLoader
from densejudge.models.grader.tiles import tiles
from tests.support.datasets import numbered_frames


def stamps(episode, camera, key_frames, tile_size, side, bits):
    """The bars that each cell shows, [key frame, row, column, bit]."""
    images = np.stack(tiles(FrameLoader(side), episode, camera, key_frames, tile_size))
    cells = rearrange(images[..., 0], "k (r h) (c w) -> k r c h w", r=tile_size, c=tile_size)
    height, width = cells.shape[-2:]
    return cells[..., height // 4, width // bits // 2 :: width // bits] > 127


@pytest.mark.parametrize("tile_size", [1, 2, 3])
def test_each_tile_holds_the_right_frames_in_the_right_places(real_data, tile_size):
    episode = read_episodes(real_data / "stamped-v3")[2]
    expected = {
        1: [[[0]], [[56]]],
        2: [[[0, 8], [16, 24]], [[32, 40], [48, 56]]],
        3: [[[0, 3, 7], [10, 13, 16], [20, 23, 26]], [[30, 33, 36], [40, 43, 46], [49, 53, 56]]],
    }[tile_size]
    for camera in episode.cameras:
        numbers = (stamps(episode, camera, 2, tile_size, 384, 16) << np.arange(15, -1, -1)).sum(-1)
        assert (numbers - (2 << 12)).tolist() == expected


@pytest.mark.parametrize(
    ("length", "tile_size", "expected"), [(1, 2, [0] * 4), (2, 2, [0, 0, 1, 1]), (9, 1, [8])]
)
def test_an_episode_of_any_length_fills_its_tiles_and_ends_with_its_last_frame(
    length, tile_size, expected
):
    episode = Episode.from_arrays(numbered_frames(length), "count")
    assert (stamps(episode, "main", 1, tile_size, 128, 8) << np.arange(8)).sum(
        -1
    ).ravel().tolist() == expected
