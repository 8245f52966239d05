"""Finished work, filed under all that it depends on, so that an audit can stop and go on."""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from densejudge.data_prep.episodes.episode import Episode
from densejudge.data_prep.episodes.streams import Stream, digest
from densejudge.data_prep.episodes.video import Video

FORMAT_VERSION = 1
STORE_FOLDER = "judgements"
_FRAMES_AT_ONCE = 64


@dataclass(frozen=True)
class Store:
    output_dir: Path
    earlier_dir: Path | None = None  # another audit's, which is only read

    def fetch(self, work: Callable[[], Any], episode: Episode, *depends_on: object) -> Any:
        """The result of `work`, which is done only if it has not been for this very input."""
        key = json.dumps([FORMAT_VERSION, _content(episode), *depends_on])
        name = Path(STORE_FOLDER, f"{digest(key.encode())}.json")
        for folder in filter(None, [self.output_dir, self.earlier_dir]):
            # A file that an interruption cut short is not valid JSON.
            with suppress(FileNotFoundError, json.JSONDecodeError):
                return json.loads((folder / name).read_bytes())
        result = work()
        (self.output_dir / STORE_FOLDER).mkdir(parents=True, exist_ok=True)
        (self.output_dir / name).write_text(json.dumps(result))
        return result


@lru_cache(maxsize=1)
def _content(episode: Episode) -> str:
    """A digest of all that a judge can see. The episode's fingerprint covers one camera only."""
    facts = (episode.instruction, episode.fps, episode.cameras, episode.joint_names)
    setting = (episode.labels.robot, episode.origin.cameras_chosen, episode.origin.joints)
    arrays = [b"" if a is None else a.tobytes() for a in (episode.joints, episode.goal)]
    pictures = [part.encode() for stream in episode.streams.values() for part in _digests(stream)]
    return digest(repr((facts, setting)).encode(), *arrays, *pictures)


def _digests(stream: Stream) -> Iterator[str]:
    frames = range(len(stream))
    if isinstance(stream, Video):
        yield stream.fingerprint()
        frames = frames[:1]  # the packets cover every frame, but not which way is up
    for start in range(0, len(frames), _FRAMES_AT_ONCE):
        yield digest(*(f.tobytes() for f in stream.read(frames[start : start + _FRAMES_AT_ONCE])))
