"""The spatio-temporal aggregator: many frames for the tokens of a few."""

import numpy as np
from einops import rearrange

from densejudge.data_prep.episodes.episode import Episode
from densejudge.data_prep.episodes.streams import Pixels
from densejudge.models.frames import FrameLoader, resize


def tiles(
    loader: FrameLoader, episode: Episode, camera: str, key_frames: int, tile_size: int
) -> list[Pixels]:
    """An image for each key frame, which is at its bottom right, after those sampled before it.

    Frames are sampled evenly and end with the last. A short episode repeats some.
    """
    sampled = np.linspace(len(episode) - 1, 0, key_frames * tile_size**2)[::-1].round().astype(int)
    frames = np.stack(loader.load(episode, camera, sampled.tolist()))
    grids = rearrange(
        frames,
        "(key row column) h w c -> key (row h) (column w) c",
        row=tile_size,
        column=tile_size,
    )
    return [resize(grid, loader.side) for grid in grids]
