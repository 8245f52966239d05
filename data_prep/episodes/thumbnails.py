"""Small copies of frames, and the measures by which broken pictures are found in them.

These need no model, so `data check` and a served judge's client use them too.
"""

from functools import cached_property
from math import inf

import numpy as np
from PIL import Image

from densejudge.data_prep.episodes.episode import FloatArray
from densejudge.data_prep.episodes.streams import Pixels

_SIDE, _BLOCK = 64, 8
# These levels are in steps of an 8-bit colour.
_FLAT_DEVIATION = 2.5  # a picture or a block that varies by less shows nothing
_DARKEST_HIGHLIGHT = 12
_VISIBLE_CHANGE = 14  # well above a sensor's noise, once that is averaged into a thumbnail
_NOISE_CORRELATION = 0.3  # between neighbouring pixels; in a scene it is above 0.7
_SAME_BLOCK_CORRELATION = 0.7


class Thumbnail:
    def __init__(self, frame: Pixels) -> None:
        image = Image.fromarray(frame)
        # Enlarging a tiny picture would make its noise look smooth.
        size = [min(_SIDE, max(_BLOCK, side // _BLOCK * _BLOCK)) for side in image.size]
        small = image.resize((size[0], size[1]), Image.Resampling.BOX)
        self.colours: FloatArray = np.asarray(small, np.float32)
        self.grey: FloatArray = self.colours.mean(axis=2)

    @cached_property
    def brightness(self) -> float:
        return float(self.grey.mean())

    @cached_property
    def is_blank(self) -> bool:
        """Whether it is one colour, nearly black, or only noise."""
        if self.colours.std(axis=(0, 1)).max() < _FLAT_DEVIATION:
            return True
        if self.colours.max() < _DARKEST_HIGHLIGHT:
            return True
        centred = self.colours - self.colours.mean(axis=(0, 1))
        neighbours = max(
            (centred[1:] * centred[:-1]).mean(), (centred[:, 1:] * centred[:, :-1]).mean()
        )
        return bool(neighbours < _NOISE_CORRELATION * centred.var())

    @cached_property
    def detail(self) -> float:
        """The share of its blocks that have an edge or a texture."""
        return float(self._has_detail.mean())

    @cached_property
    def extent_of_detail(self) -> float:
        """The share of its width, or of its height if that is less, along which it has detail."""
        grid = self._has_detail.reshape(len(self.grey) // _BLOCK, -1)
        return float(min(grid.any(axis=0).mean(), grid.any(axis=1).mean()))

    def distance(self, other: "Thumbnail") -> float:
        """The mean difference in colour."""
        if other.grey.shape != self.grey.shape:
            return inf
        return float(np.abs(self.colours - other.colours).mean())

    def differs_visibly(self, other: "Thumbnail") -> bool:
        """Whether anything has changed anywhere, apart from the exposure."""
        if self.is_blank or other.is_blank or other.grey.shape != self.grey.shape:
            return self.distance(other) > _VISIBLE_CHANGE
        exposed_alike = other.colours * self.brightness / max(other.brightness, 1)
        return bool(np.abs(self.colours - exposed_alike).max() > _VISIBLE_CHANGE)

    def share_in_place(self, later: "Thumbnail") -> float:
        """The share of its detailed blocks that look the same in `later`, in any light.

        A robot changes some of them. A camera that moves, or is covered, changes nearly all.
        """
        if later.grey.shape != self.grey.shape or not self._has_detail.any():
            return 0.0
        correlations = (self._unit_blocks * later._unit_blocks).sum(axis=1)
        return float((correlations[self._has_detail] > _SAME_BLOCK_CORRELATION).mean())

    @cached_property
    def _blocks(self) -> FloatArray:
        """[blocks, pixels]: each block less the plane that fits it, which leaves its detail."""
        rows, columns = (side // _BLOCK for side in self.grey.shape)
        blocks = self.grey.reshape(rows, _BLOCK, columns, _BLOCK).swapaxes(1, 2)
        blocks = blocks - blocks.mean(axis=(2, 3), keepdims=True)
        ramp = np.arange(_BLOCK, dtype=np.float32) - (_BLOCK - 1) / 2
        for slope in (ramp[:, None], ramp[None, :]):
            fit = (blocks * slope).mean(axis=(2, 3), keepdims=True) / ramp.var()
            blocks = blocks - fit * slope
        return blocks.reshape(rows * columns, -1)

    @cached_property
    def _has_detail(self) -> FloatArray:
        return self._blocks.std(axis=1) > _FLAT_DEVIATION

    @cached_property
    def _unit_blocks(self) -> FloatArray:
        return self._blocks / np.linalg.norm(self._blocks, axis=1, keepdims=True).clip(min=1e-3)
