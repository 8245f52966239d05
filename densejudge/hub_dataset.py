"""A dataset on the Hub, whose files are listed first and downloaded only when asked for."""

import logging
import shutil
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from rich.filesize import decimal
from tqdm.auto import tqdm
from tqdm.contrib.concurrent import thread_map

from densejudge.errors import UserError
from densejudge.hub import (
    download_errors,
    split_hub_path,
    split_revision,
    waiting_out_rate_limits,
    why_cut_off,
)

log = logging.getLogger(__name__)

_MAX_PARTS_SHOWN = 20
_THREADS = 8
_OWN_PROGRESS_BAR_BYTES = 100_000_000


class _NoProgressBar(tqdm):
    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options | {"disable": True})


class HubDataset:
    """One revision of the repository `id`, of which the user named `part` ("" for all of it)."""

    def __init__(self, id: str, part: str = "", revision: str | None = None) -> None:
        from huggingface_hub import get_cached_repo_tree, snapshot_download
        from huggingface_hub.errors import CachedRepoTreeNotFoundError

        self.id, self.part, self.name = id, part, f"{id}/{part}".rstrip("/")
        self._cut_off = why_cut_off()
        with download_errors(self.name, "dataset", self._cut_off, revision):
            # This caches the list of files, for use offline. Online, the client warns if no file
            # matches, so it is given the small one that every repository has.
            snapshot = waiting_out_rate_limits(
                snapshot_download,
                id,
                repo_type="dataset",
                revision=revision,
                allow_patterns=[] if self._cut_off else [".gitattributes"],
                local_files_only=self._cut_off is not None,
                tqdm_class=_NoProgressBar,
            )
        self.folder = Path(snapshot)
        try:
            tree = get_cached_repo_tree(id, repo_type="dataset", revision=self.folder.name)
            self.sizes = {file.path: file.size for file in tree}
        except CachedRepoTreeNotFoundError:  # an older client filled the cache
            held = filter(Path.is_file, self.folder.rglob("*"))
            self.sizes = {self.name_of(file): file.stat().st_size for file in held}

    def name_of(self, path: Path) -> str:
        """The name in the repository of a path in its local folder."""
        return "/".join(path.relative_to(self.folder).parts)

    def files_below(self, folder: str) -> list[str]:
        return [name for name in self.sizes if not folder or name.startswith(f"{folder}/")]

    def describe_parts(self, folder: str, names: Iterable[str] | None = None) -> str:
        """The folder's files and sub-folders with their sizes, counting only `names` if given."""
        prefix = f"{folder}/" if folder else ""
        sizes: Counter[str] = Counter()
        for name in self.files_below(folder) if names is None else names:
            if name.startswith(prefix) and not name.startswith("."):
                sizes[name.removeprefix(prefix).partition("/")[0]] += self.sizes[name]
        shown = [
            f"{self.id}/{prefix}{part} ({decimal(size)})"
            for part, size in sorted(sizes.most_common(_MAX_PARTS_SHOWN))
        ]
        more = len(sizes) - len(shown)
        return (", ".join(shown) or "none") + (f" and {more:,} smaller" if more else "")

    def download(self, names: Iterable[str]) -> None:
        """Names that the repository lacks are passed over, since the readers report those."""
        from huggingface_hub import hf_hub_download

        listed = sorted(self.sizes.keys() & set(names))
        missing = [name for name in listed if not (self.folder / name).exists()]
        if not missing:
            return
        size = sum(self.sizes[name] for name in missing)
        amount = f"{len(missing):,} file(s) of {decimal(size)}"
        if self._cut_off:
            raise UserError(
                f"{self.name}: {self._cut_off}, and the cache lacks {amount}, such as "
                f"{missing[0]}. Download it where there is a network, or give its folder."
            )
        self._require_room(size, listed)
        whole = decimal(sum(self.sizes.values()))
        log.info(f"{self.name}: downloading {amount}. The whole repository has {whole}.")

        def download_one(name: str) -> None:
            is_large = self.sizes[name] >= _OWN_PROGRESS_BAR_BYTES
            waiting_out_rate_limits(
                hf_hub_download,
                self.id,
                name,
                repo_type="dataset",
                revision=self.folder.name,
                tqdm_class=None if is_large else _NoProgressBar,
            )

        # Not snapshot_download, which would match every file against every name as a pattern.
        with download_errors(self.name, "dataset", None), _checking_the_listing_once():
            thread_map(download_one, missing, max_workers=_THREADS, leave=False, disable=None)

    def _require_room(self, size: int, names: list[str]) -> None:
        repository = self.folder.parents[1]
        free = shutil.disk_usage(repository).free
        if size <= free:
            return
        if self.part in self.sizes:
            parts = self.describe_parts(self.part.rpartition("/")[0])
        else:
            parts = self.describe_parts(self.part, names)
        raise UserError(
            f"{self.name}: it needs {decimal(size)} more, and the disk of {repository.parent} has "
            f"{decimal(free)} free. Set HF_HOME to a folder on a larger disk, or give a smaller "
            f"part. The parts: {parts}."
        )


def pinned(path: str) -> str:
    """`owner/name@COMMIT`, for a Hub dataset that has been read. Any other path stays as it is."""
    if (on_hub := split_hub_path(path)) is None:
        return path
    from huggingface_hub import snapshot_download
    from huggingface_hub.errors import LocalEntryNotFoundError

    id, part = on_hub
    try:
        snapshot = snapshot_download(
            id,
            repo_type="dataset",
            revision=split_revision(path)[1],
            allow_patterns=[],
            local_files_only=True,
        )
    except LocalEntryNotFoundError:  # it has not been read
        return path
    return f"{id}@{Path(snapshot).name}/{part}".rstrip("/")


@contextmanager
def _checking_the_listing_once() -> Iterator[None]:
    """For each file, the client checks every entry of its cached listing again.

    That takes half an hour for 45,000 files. A commit's listing never changes, so once is enough.
    """
    from huggingface_hub import file_download

    read = file_download.read_tree_cache
    file_download.read_tree_cache = cache(read)
    try:
        yield
    finally:
        file_download.read_tree_cache = read
