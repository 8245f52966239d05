"""The formats that are read, in the order in which they are tried.

To add a reader:

1. Write a function that returns a `Found`, with a `Recording` for each episode. `folders/gif.py` is
   a short example. A camera is a function that opens a `Stream`, which must survive pickling. Give
   a bad episode a `fault`, and raise `UserError` only if nothing can be read. Call
   `recording.set_rate` for the frame rate, and `InstructionFinder.fill_in` for the instruction.
2. Add a row to `LISTED` if a file of metadata lists the episodes. Add it to `UNLISTED` if the
   names of the files show the format. Name it in the message of `finding.py`.
3. For a listed format on the Hub, say in `fetching.py` which files its metadata names.
4. For an unlisted one, add a writer to `WRITERS` in `tests/support/formats.py`. The tests of order,
   fingerprints, workers, flags and downloads then cover it.

Label tables, outcomes in names, the flags and the account of skipped episodes are applied to what
every reader returns, so a reader does none of that.
"""

import posixpath
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from densejudge.data_prep.readers import lerobot
from densejudge.data_prep.readers.arrays import hdf5, rlds, zarr_store
from densejudge.data_prep.readers.benchmarks import pairs, robopulse_plus_plus, roboreward
from densejudge.data_prep.readers.folders import gif, image_folders
from densejudge.data_prep.readers.recording import Found
from densejudge.data_prep.readers.tables import manifest


class ListedFormat(NamedTuple):
    find: Callable[[Path], Any]  # the metadata at the user's path; something false if there is none
    read: Callable[[Any, str | None], Found]  # given what `find` returned, and --joints
    side_folders: tuple[str, ...] = ()  # these are searched for unread files of outcomes


class UnlistedFormat(NamedTuple):
    has_file: Callable[[str], bool]  # given a file's relative path
    read: Callable[[Sequence[Path], Path, str | None], Found]  # given those, their root, --joints


LISTED = (
    ListedFormat(lerobot.dataset_root, lerobot.read_lerobot, (".", "meta")),
    ListedFormat(manifest.manifest_in, lambda file, _: manifest.read_manifest(file), (".",)),
    ListedFormat(roboreward.metadata_files, lambda files, _: roboreward.read_roboreward(files)),
    ListedFormat(pairs.pair_file, lambda file, _: pairs.read_pairs(file)),
    ListedFormat(
        robopulse_plus_plus.rows_file,
        lambda file, _: robopulse_plus_plus.read_robopulse_plus_plus(file),
    ),
)

# By the name in `Found.format`. Plain videos come before all of these.
UNLISTED = {
    rlds.FORMAT: UnlistedFormat(
        lambda name: rlds.SHARD.fullmatch(posixpath.basename(name)) is not None, rlds.read_rlds
    ),
    zarr_store.FORMAT: UnlistedFormat(
        lambda name: name.lower().endswith(zarr_store.SUFFIXES), zarr_store.read_zarr
    ),
    hdf5.FORMAT: UnlistedFormat(lambda name: name.lower().endswith(hdf5.SUFFIXES), hdf5.read_hdf5),
    image_folders.FORMAT: UnlistedFormat(
        image_folders.is_frame, lambda files, root, _: image_folders.read_image_folders(files, root)
    ),
    gif.FORMAT: UnlistedFormat(
        lambda name: name.lower().endswith(gif.SUFFIX),
        lambda files, root, _: gif.read_gifs(files, root),
    ),
}
