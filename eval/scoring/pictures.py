"""A plot of progress curves, ends beside the nearest good ends, and a clip with its curve."""

import warnings
from collections.abc import Sequence
from fractions import Fraction
from math import ceil
from pathlib import Path
from textwrap import shorten

import av
import numpy as np
from matplotlib.figure import Figure
from PIL import Image, ImageDraw

from densejudge.data_prep.episodes.lettering import Lettering
from densejudge.data_prep.episodes.streams import read_in_order
from densejudge.eval.scoring.curves import ScoredEpisode
from densejudge.models.explanation import CAPTION, Explanation

Explained = Sequence[tuple[ScoredEpisode, Explanation]]

MAX_PLOTTED = 24
_END_WIDTH = 288
_COLUMNS = 4
_PROGRESS, _SUCCESS, _MUTED = "#2563c9", "#d9670f", "#9aa5b8"
_CLIP_WIDTH, _PANEL_HEIGHT, _MARGIN = 640, 140, 12
_MAX_CLIP_HEIGHT = 1280
_TIME_BASE = Fraction(1, 90_000)


def write_plot(scored: Sequence[ScoredEpisode], path: Path) -> None:
    """A panel for each of the first episodes."""
    shown = scored[:MAX_PLOTTED]
    columns = min(len(shown), _COLUMNS)
    rows, scale = ceil(len(shown) / columns), 1.7 if len(shown) == 1 else 1
    figure = Figure(figsize=(4 * scale * columns, 2.4 * scale * rows + 0.4), layout="constrained")
    for place, result in enumerate(shown, start=1):
        axes = figure.add_subplot(rows, columns, place, xlabel="seconds", ylim=(-0.03, 1.03))
        axes.plot(result.seconds, result.progress, color=_PROGRESS, linewidth=2, label="progress")
        axes.plot(result.seconds, result.p_success, color=_SUCCESS, label="chance of success")
        if result.grade.success is not None:  # or the line would show the verdict that is withheld
            label = "chance needed to pass"
            axes.axhline(result.threshold, color=_SUCCESS, linestyle=":", label=label)
        axes.set_title(_title(result), fontsize=9, parse_math=False)
        axes.spines[["top", "right"]].set_visible(False)
    lines = max((list(axes.lines) for axes in figure.axes), key=len)
    figure.legend(handles=lines, loc="outside lower center", ncols=3, frameon=False)
    _save(figure, path)


def write_ends(explained: Explained, path: Path) -> None:
    pictures = [explanation.picture(_END_WIDTH) for _, explanation in explained]
    columns = min(len(pictures), _COLUMNS - 1)
    rows, height = ceil(len(pictures) / columns), 5 * pictures[0].height / pictures[0].width + 0.5
    figure = Figure(figsize=(5 * columns, height * rows + 0.6), layout="constrained")
    for place, ((result, _), picture) in enumerate(zip(explained, pictures, strict=True), start=1):
        axes = figure.add_subplot(rows, columns, place)
        axes.imshow(picture)
        axes.set_title(_title(result), fontsize=9, parse_math=False)
        axes.set_axis_off()
    figure.supxlabel(CAPTION, fontsize=9, wrap=True)
    _save(figure, path)


def _title(result: ScoredEpisode) -> str:
    id = result.episode.id if len(result.episode.id) <= 45 else f"…{result.episode.id[-44:]}"
    task = "" if result.episode.instruction == id else shorten(result.episode.instruction, 50)
    return f"{id}: {result.verdict}\n{task}"


def _save(figure: Figure, path: Path) -> None:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # one for each character that the font lacks
        figure.savefig(path, dpi=120)


def write_clip(scored: ScoredEpisode, path: Path) -> None:
    """The main camera, above a curve that grows as it plays."""
    episode, lettering = scored.episode, Lettering(15)
    height, width = episode.frames([0]).shape[1:3]
    size = _CLIP_WIDTH, min(2 * max(1, round(height / width * _CLIP_WIDTH / 2)), _MAX_CLIP_HEIGHT)
    seconds = episode.seconds()
    progress = np.interp(seconds, scored.seconds, np.nan_to_num(scored.progress))
    across = np.interp(seconds, seconds[[0, -1]], [_MARGIN, _CLIP_WIDTH - _MARGIN])
    down = size[1] + np.interp(progress, [0, 1], [_PANEL_HEIGHT - _MARGIN, 3 * _MARGIN])
    points = list(zip(across.tolist(), down.tolist(), strict=True))

    # The curve is drawn once, a step at a time, so a long clip costs no more for each frame.
    background = Image.new("RGB", (_CLIP_WIDTH, size[1] + _PANEL_HEIGHT), "white")
    ImageDraw.Draw(background).line(points, _MUTED, 1)
    with av.open(path, "w") as file:
        stream = file.add_stream("libx264", Fraction(episode.fps).limit_denominator(1001))
        (stream.width, stream.height), stream.pix_fmt = background.size, "yuv420p"
        stream.codec_context.time_base, tick = _TIME_BASE, -1
        frames = read_in_order(episode.streams[episode.cameras[0]], range(len(episode)))
        for number, frame in enumerate(frames):
            ImageDraw.Draw(background).line(points[max(number - 1, 0) : number + 1], _PROGRESS, 3)
            image = background.copy()
            image.paste(Image.fromarray(frame).resize(size))
            ImageDraw.Draw(image).circle(points[number], 5, _PROGRESS)
            caption = f"{progress[number]:.0%}  {episode.instruction}"
            lettering.write(image, (_MARGIN, size[1] + 6), caption, "black", _CLIP_WIDTH - _MARGIN)
            tick = max(tick + 1, round(seconds[number] / _TIME_BASE))  # two may not share a time
            encoded = av.VideoFrame.from_image(image)
            encoded.pts, encoded.time_base = tick, _TIME_BASE
            file.mux(stream.encode(encoded))
        file.mux(stream.encode())
