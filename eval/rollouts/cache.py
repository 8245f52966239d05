"""Judgements and thumbnails on disk, keyed by all their inputs, so that an audit can resume."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

from densejudge.data_prep.episodes.episode import Episode
from densejudge.data_prep.episodes.streams import Stream, digest, digest_each, read_in_order
from densejudge.data_prep.episodes.video import Video

FORMAT_VERSION = 2
CACHE_FOLDER = "judgements"
_FRAMES_IN_A_DIGEST = 64


@dataclass(frozen=True)
class ResultCache:
    output_dir: Path | None  # None: nothing is stored
    earlier_dir: Path | None = None  # another audit's, which is only read

    def get_or_compute(self, work: Callable[[], Any], episode: Episode, *depends_on: object) -> Any:
        """The stored result for this input. If there is none, `work` computes it."""
        return self.get_or_compute_many(lambda _: [work()], [episode], [depends_on])[0]

    def get_or_compute_many(
        self,
        work: Callable[[list[int]], Sequence[Any]],
        episodes: Sequence[Episode],
        depends_on: Sequence[Sequence[object]],
    ) -> list[Any]:
        """A result for each episode. `depends_on` has the rest of each one's key.

        `work` is given the indices of the episodes that have no stored result, and is not called
        if there are none.
        """
        if self.output_dir is None and self.earlier_dir is None:
            return list(work(list(range(len(episodes)))))
        files = [_file_name(*pair) for pair in zip(episodes, depends_on, strict=True)]
        results = {file: self._read(file) for file in files}
        missing = [files.index(file) for file, result in results.items() if result is None]
        if missing:
            for index, result in zip(missing, work(missing), strict=True):
                results[files[index]] = result
                self._write(files[index], result)
        return [results[file] for file in files]

    def _write(self, file: Path, result: Any) -> None:
        if self.output_dir is not None:
            (self.output_dir / CACHE_FOLDER).mkdir(parents=True, exist_ok=True)
            (self.output_dir / file).write_text(json.dumps(result))

    def _read(self, file: Path) -> Any:
        for folder in filter(None, [self.output_dir, self.earlier_dir]):
            # A file that an interruption cut short is not valid JSON.
            with suppress(FileNotFoundError, json.JSONDecodeError):
                return json.loads((folder / file).read_bytes())
        return None


def _file_name(episode: Episode, depends_on: Sequence[object]) -> Path:
    key = json.dumps([FORMAT_VERSION, _episode_digest(episode), *depends_on])
    return Path(CACHE_FOLDER, f"{digest(key.encode())}.json")


@lru_cache(maxsize=64)  # the PRM and then the grader look up the same batch
def _episode_digest(episode: Episode) -> str:
    """A digest of all that a judge can see. The episode's fingerprint covers one camera only."""
    facts = (episode.instruction, episode.fps, episode.cameras, episode.joint_names)
    setting = (episode.labels.robot, episode.origin.cameras_chosen, episode.origin.joints)
    arrays = [
        b"" if array is None else array.tobytes()
        for array in (episode.joints, episode.goal, episode.frame_times)
    ]
    pictures = [
        part.encode() for stream in episode.streams.values() for part in _stream_digests(stream)
    ]
    return digest(repr((facts, setting)).encode(), *arrays, *pictures)


def _stream_digests(stream: Stream) -> Iterator[str]:
    frames = range(len(stream))
    if isinstance(stream, Video):
        yield stream.fingerprint()
        frames = frames[:1]  # the packets cover every frame, but not which way is up
    images = (image.tobytes() for image in read_in_order(stream, frames))
    for _ in frames[::_FRAMES_IN_A_DIGEST]:
        yield digest_each(islice(images, _FRAMES_IN_A_DIGEST))
