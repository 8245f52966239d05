"""Why a few-shot judge gave its verdict, as a picture."""

from collections.abc import Sequence
from dataclasses import dataclass

from PIL import Image, ImageDraw

from densejudge.data_prep.episodes.streams import Pixels

CAPTION = (
    "Left: this episode's end, with the patches least like any good end in orange. Right: the "
    "nearest good end, with the patches that show that it is done in green."
)
_STRAY, _KEY, _GAP = "#ff8c1a", "#1fd66f", 4


@dataclass(frozen=True, eq=False)
class Explanation:
    """Patches are numbered row by row, in a square grid with `grid` on a side."""

    end: Pixels
    stray_patches: Sequence[int]  # of the end: those least like any good end
    good_end: Pixels  # the example whose key patches the end comes nearest to having
    key_patches: Sequence[int]  # of the good end
    grid: int

    def picture(self, width: int) -> Image.Image:
        """The two ends side by side, as `CAPTION` describes them. Each is `width` wide."""
        size = width, max(1, round(width * self.end.shape[0] / self.end.shape[1]))
        picture = Image.new("RGB", (2 * width + _GAP, size[1]), "white")
        picture.paste(self._marked(self.end, self.stray_patches, _STRAY, size))
        picture.paste(self._marked(self.good_end, self.key_patches, _KEY, size), (width + _GAP, 0))
        return picture

    def _marked(
        self, frame: Pixels, patches: Sequence[int], colour: str, size: tuple[int, int]
    ) -> Image.Image:
        image = Image.fromarray(frame).resize(size)
        across, down = (side / self.grid for side in size)
        for row, column in (divmod(patch, self.grid) for patch in patches):
            box = column * across, row * down, (column + 1) * across, (row + 1) * down
            ImageDraw.Draw(image).rectangle(box, outline=colour, width=2)
        return image
