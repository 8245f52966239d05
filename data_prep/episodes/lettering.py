"""Draw a line of a user's text on an image, in any script for which a font is installed."""

from contextlib import suppress
from itertools import groupby

from PIL import Image, ImageDraw, ImageFont

Font = ImageFont.FreeTypeFont | ImageFont.ImageFont

# Pillow looks for these in the system's font folders. Its own font has only Latin letters.
FONT_FILES = (
    "DejaVuSans.ttf",
    "NotoSansCJK-Regular.ttc",
    "NotoSansCJK-VF.ttc",
    "wqy-microhei.ttc",
    "wqy-zenhei.ttc",
    "DroidSansFallbackFull.ttf",
    "Hiragino Sans GB.ttc",
    "Arial Unicode.ttf",
)
_NOT_A_CHARACTER = "\uffff"  # every font draws it as its sign for a missing one
_MAX_CHARACTERS = 300  # more than fit on a line


class Lettering:
    def __init__(self, size: int) -> None:
        self.size = size
        self.lacks_font = False
        self._fonts: list[Font] = []
        for name in FONT_FILES:
            with suppress(OSError):
                self._fonts.append(ImageFont.truetype(name, size))
        self._fonts.append(ImageFont.load_default(size))
        self._font_of: dict[str, Font] = {" ": self._fonts[0]}

    def write(
        self, image: Image.Image, corner: tuple[int, int], text: str, colour: str, width: int
    ) -> None:
        """Write one line, and end it with dots if it is wider than `width`."""
        line = "".join(c if c.isprintable() else "?" for c in " ".join(text.split()))
        line, used = line[:_MAX_CHARACTERS], 0.0
        for count, character in enumerate(line):
            used += self._font(character).getlength(character)
            if used > width - self.size and count < len(line) - 1:
                line = f"{line[:count]}..."
                break
        draw, left = ImageDraw.Draw(image), float(corner[0])
        for font, characters in groupby(line, self._font):
            run = "".join(characters)
            draw.text((left, corner[1] + self.size + 1), run, colour, font, anchor="ls")
            left += font.getlength(run)

    def _font(self, character: str) -> Font:
        if character not in self._font_of:
            able = (f for f in self._fonts if _shape(f, character) != _shape(f, _NOT_A_CHARACTER))
            font = next(able, None)
            self.lacks_font |= font is None
            self._font_of[character] = font or self._fonts[0]
        return self._font_of[character]


def _shape(font: Font, character: str) -> bytes:
    return bytes(font.getmask(character))
