"""The spatio-temporal aggregator: many frames for the tokens of a few."""

import numpy as np
from einops import rearrange

from densejudge.data_prep.episodes.episode import Episode
from densejudge.data_prep.episodes.streams import Pixels
from densejudge.models.frames import FrameLoader, resize


def tiled_frames(last: int, key_frames: int, tile_size: int) -> list[int]:
    """Sampled evenly, and ending with the last. A short episode repeats some."""
    return np.linspace(last, 0, key_frames * tile_size**2)[::-1].round().astype(int).tolist()


def tiles(
    loader: FrameLoader, episode: Episode, camera: str, key_frames: int, tile_size: int
) -> list[Pixels]:
    """An image for each key frame, which is at its bottom right, after those sampled before it."""
    sampled = tiled_frames(len(episode) - 1, key_frames, tile_size)
    frames = np.stack(loader.load(episode, camera, sampled))
    grids = rearrange(
        frames,
        "(key row column) h w c -> key (row h) (column w) c",
        row=tile_size,
        column=tile_size,
    )
    return [resize(grid, loader.side) for grid in grids]
