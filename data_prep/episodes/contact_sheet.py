"""One picture of a dataset as it was understood: cameras, orientation, tasks and outcomes."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain, islice, zip_longest
from typing import NamedTuple, TypeVar

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from densejudge.data_prep.episodes.cameras import SCENE, role
from densejudge.data_prep.episodes.episode import Episode
from densejudge.data_prep.episodes.lettering import Lettering
from densejudge.data_prep.episodes.streams import read_in_order
from densejudge.errors import UserError

MAX_EPISODES = 12
MAX_OTHER_CAMERAS = 2
_MAIN_FRAMES = 5
_GOLDEN_RATIO = 1.618
_TILE_WIDTH, _TILE_HEIGHT, _GAP, _LINE, _MARGIN = 200, 150, 6, 22, 16
_INK, _GREY, _GREEN, _RED, _AMBER = "#1a1a1a", "#666666", "#17753a", "#b3261e", "#9a6700"

T = TypeVar("T")


class ContactSheet(NamedTuple):
    image: Image.Image
    shown: int  # episodes
    lacks_font: bool  # whether some text has characters that no installed font can draw


def draw_contact_sheet(episodes: Sequence[Episode]) -> ContactSheet:
    """A row for each of a few episodes: its main camera from start to end, then its others."""
    chosen, lettering = _varied(episodes), Lettering(size=15)
    others = min(MAX_OTHER_CAMERAS, max(len(episode.cameras) for episode in chosen) - 1)
    width = (_MAIN_FRAMES + others) * (_TILE_WIDTH + _GAP) - _GAP
    rows = [_row(episode, width, lettering) for episode in chosen]
    height = 2 * _MARGIN + _LINE + sum(row.height + _MARGIN for row in rows)
    sheet = Image.new("RGB", (width + 2 * _MARGIN, height), "white")
    title = f"{len(chosen)} of {len(episodes):,} usable episodes, as they are read for training"
    lettering.write(sheet, (_MARGIN, _MARGIN), title, _GREY, width)
    top = 2 * _MARGIN + _LINE
    for row in rows:
        sheet.paste(row, (_MARGIN, top))
        top += row.height + _MARGIN
    return ContactSheet(sheet, len(chosen), lettering.lacks_font)


def _varied(episodes: Sequence[Episode]) -> list[Episode]:
    """Episodes of each dataset, set of cameras and outcome in turn, and within those each task."""
    kinds: dict[object, dict[str, list[Episode]]] = defaultdict(lambda: defaultdict(list))
    for episode in episodes:
        kind = (episode.origin.path, episode.cameras, _outcome(episode))
        kinds[kind][episode.task].append(episode)
    by_kind = [_in_turn([*map(_spread, _spread([*tasks.values()]))]) for tasks in kinds.values()]
    chosen = set(_in_turn(by_kind))
    return [episode for episode in episodes if episode in chosen]


def _spread(items: list[T]) -> list[T]:
    """Up to a sheet's worth, from the first to the last. Even the first few are far apart."""
    places = np.linspace(0, len(items) - 1, min(len(items), MAX_EPISODES))
    order = sorted(range(len(places)), key=lambda at: at * _GOLDEN_RATIO % 1)
    return [items[round(places[at])] for at in order]


def _in_turn(groups: Sequence[Sequence[Episode]]) -> list[Episode]:
    mixed = chain.from_iterable(zip_longest(*groups))
    return list(islice((episode for episode in mixed if episode is not None), MAX_EPISODES))


def _outcome(episode: Episode) -> tuple[str, str]:
    """The outcome in words, and its colour."""
    labels = episode.labels
    if labels.success is None:
        return "outcome unknown", _GREY
    if labels.success_assumed:
        return "success (assumed)", _AMBER
    return ("success", _GREEN) if labels.success else ("failure", _RED)


def _row(episode: Episode, width: int, lettering: Lettering) -> Image.Image:
    outcome, colour = _outcome(episode)
    facts = f"episode {episode.id}, {len(episode):,} frames"
    if stages := episode.labels.stages:
        facts += ", stages: " + " > ".join(f"{stage.name} ({stage.start})" for stage in stages)
    top = 2 * _LINE + _GAP
    row = Image.new("RGB", (width, top + _TILE_HEIGHT + _LINE), "white")
    ImageDraw.Draw(row).rectangle((0, 0, _TILE_WIDTH - 1, top - _GAP), colour)
    lettering.write(row, (2 * _GAP, _LINE // 2), outcome, "white", _TILE_WIDTH)
    left = _TILE_WIDTH + _GAP
    lettering.write(row, (left, 0), episode.instruction or "(no instruction)", _INK, width - left)
    lettering.write(row, (left, _LINE), facts, _GREY, width - left)
    try:
        for place, (tile, caption) in enumerate(_tiles(episode)):
            row.paste(tile, (place * left, top))
            lettering.write(row, (place * left, top + _TILE_HEIGHT), caption, _GREY, _TILE_WIDTH)
    except UserError as error:
        lettering.write(row, (0, top), f"Cannot be shown: {error}", _RED, width)
    return row


def _tiles(episode: Episode) -> list[tuple[Image.Image, str]]:
    """Each thumbnail with its caption."""
    main, *others = episode.cameras
    spread = np.unique(np.linspace(0, len(episode) - 1, _MAIN_FRAMES).round().astype(int)).tolist()
    wanted = {main: spread} | {name: [len(episode) // 2] for name in others[:MAX_OTHER_CAMERAS]}
    tiles = []
    for camera, frames in wanted.items():
        use = "main" if camera == main else role(camera).replace(SCENE, "extra")
        images = read_in_order(episode.streams[camera], frames)
        for frame, image in zip(frames, images, strict=True):
            name = f"{use}: {camera.rsplit('.', 1)[-1]}, " if frame == frames[0] else ""
            tiles.append((_thumbnail(Image.fromarray(image)), f"{name}frame {frame}"))
    return tiles


def _thumbnail(image: Image.Image) -> Image.Image:
    scale = min(_TILE_WIDTH / image.width, _TILE_HEIGHT / image.height)
    small = image.resize((max(1, round(image.width * scale)), max(1, round(image.height * scale))))
    return ImageOps.pad(small, (_TILE_WIDTH, _TILE_HEIGHT), color="#e8e8e8")
