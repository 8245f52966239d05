"""Other light, framing and focus for an episode, and a camera's noise and faults."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from einops import rearrange
from numpy.random import Generator
from scipy import ndimage
from torchvision.transforms.v2 import functional

from densejudge.data_prep.episodes.episode import Episode
from densejudge.data_prep.episodes.streams import Pixels
from densejudge.models.frames import FrameLoader


@dataclass(frozen=True)
class Augmentation:
    """There is no flip and no change of hue, since an instruction may say "left" or "blue"."""

    margins: tuple[float, ...]  # cut from the top, bottom, left and right, as shares of a side
    gains: tuple[float, ...]  # of red, green and blue
    contrast: float
    saturation: float
    blur: float  # the Gaussian's deviation, as a share of a side

    @classmethod
    def draw(cls, random: Generator) -> "Augmentation":
        return cls(
            margins=tuple(random.uniform(0, 0.06, 4)),
            gains=tuple(random.uniform(0.7, 1.3) * random.uniform(0.94, 1.06, 3)),
            contrast=random.uniform(0.75, 1.25),
            saturation=random.uniform(0.75, 1.25),
            blur=max(0.0, random.uniform(-0.007, 0.007)),
        )

    def __call__(self, image: Pixels) -> Pixels:
        side = len(image)
        top, bottom, left, right = (round(share * side) for share in self.margins)
        pixels = rearrange(torch.from_numpy(image), "h w c -> c h w")
        pixels = functional.resize(pixels[:, top : side - bottom, left : side - right], [side] * 2)
        scaled = (pixels / 255 * torch.tensor(self.gains).float()[:, None, None]).clamp(0, 1)
        # About a fixed grey, so that what stays still looks the same in every frame.
        scaled = (0.5 + (scaled - 0.5) * self.contrast).clamp(0, 1)
        scaled = functional.adjust_saturation(scaled, self.saturation)
        if (sigma := self.blur * side) > 0.3:
            scaled = functional.gaussian_blur(scaled, [2 * round(2 * sigma) + 1] * 2, [sigma] * 2)
        return rearrange((scaled * 255).round().byte(), "c h w -> h w c").contiguous().numpy()


class AugmentedLoader(FrameLoader):
    """Another loader's frames, all changed in the same way."""

    def __init__(self, loader: FrameLoader, augmentation: Augmentation) -> None:
        super().__init__(loader.side)
        self.loader, self.augmentation = loader, augmentation

    def load(self, episode: Episode, camera: str, frames: Sequence[int]) -> list[Pixels]:
        return list(map(self.augmentation, self.loader.load(episode, camera, frames)))


def shifted(images: Sequence[Pixels], random: Generator) -> list[Pixels]:
    """The images, all moved alike by up to an eighth of a side. The edges are repeated."""
    shift = np.round(len(images[0]) * random.uniform(-1, 1, 2) / 8)
    return [ndimage.shift(image, [*shift, 0], order=0, mode="nearest") for image in images]


def with_camera_noise(image: Pixels, random: Generator) -> Pixels:
    """The same scene a moment later: sensor noise, flicker, and a shake of up to one pixel."""
    down, across = random.integers(3, size=2)
    padded = np.pad(image, [(1, 1), (1, 1), (0, 0)], mode="edge")
    shaken = padded[down : down + image.shape[0], across : across + image.shape[1]]
    noise = random.normal(0, random.uniform(0, 4), image.shape)
    return (shaken * random.uniform(0.93, 1.07) + noise).round().clip(0, 255).astype(np.uint8)


def with_camera_fault(image: Pixels, random: Generator) -> Pixels:
    """The image gone blank or to noise, partly covered, or seen by a camera that has slipped."""
    side, colour = len(image), random.integers(256, size=3) * random.random()
    match random.choice(["blank", "noise", "covered", "displaced"]):
        case "blank":
            broken = np.broadcast_to(colour, image.shape)
        case "noise":
            broken = random.normal(colour, random.uniform(10, 80), image.shape)
        case "covered":
            broken = image.copy()
            from_one_side = np.rot90(broken, int(random.integers(4)))
            from_one_side[: round(side * random.uniform(0.3, 0.9))] = colour
        case _:
            shift = side * random.uniform(0.05, 0.3) * random.choice([-1, 1], 2)
            broken = ndimage.shift(image, [*shift, 0], order=0, mode="reflect")
    return with_camera_noise(broken.clip(0, 255).astype(np.uint8), random)
