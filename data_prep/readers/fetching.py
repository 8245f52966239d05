"""Download the files of a Hub dataset that the readers will open, and no others.

The formats are tried in the order of `formats.py`. For each, the metadata is
downloaded first, and then the files that it names.
"""

import posixpath
import re
import shlex
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path, PurePosixPath

from PIL import Image
from rich.filesize import decimal

from densejudge.data_prep.episodes.video import VIDEO_SUFFIXES
from densejudge.data_prep.readers import unlisted
from densejudge.data_prep.readers.arrays import hdf5, rlds, zarr_store
from densejudge.data_prep.readers.benchmarks import pairs, robopulse_plus_plus, roboreward
from densejudge.data_prep.readers.files import side_tables
from densejudge.data_prep.readers.files.images import ARCHIVE, ImageStore
from densejudge.data_prep.readers.files.instructions import (
    INSTRUCTION_FILE,
    INSTRUCTION_FILES,
    METADATA_FILES,
)
from densejudge.data_prep.readers.folders import image_folders, videos
from densejudge.data_prep.readers.lerobot.meta import (
    INFO_FILE,
    read_entries,
    read_info,
    video_pattern,
)
from densejudge.data_prep.readers.tables import manifest
from densejudge.data_prep.tables.labels import LABEL_FILES
from densejudge.data_prep.tables.rows import Row, read_rows
from densejudge.data_prep.tables.wordings import WORDING_FILES
from densejudge.errors import UserError
from densejudge.hub import one_process_at_a_time
from densejudge.hub_dataset import HubDataset

_SIDE_FILES = {
    *(*LABEL_FILES, *WORDING_FILES),
    *(*INSTRUCTION_FILES, videos.STAGES_FILE, videos.CURVE_FILE),
}
# Several JSON files are downloaded to see which holds pair records only if they are this small.
_MAX_BYTES_TO_INSPECT = 100_000_000
_ARCHIVE_SUFFIX = re.compile(r"\.(zip|tar|tgz|7z)\b.*")  # also .tar.gz and .tar.part-aa


def fetch_dataset(id: str, part: str, revision: str | None = None) -> Path:
    """The local path of this file or folder of the repository, ready to be read."""
    with one_process_at_a_time(id):
        return _fetch(HubDataset(id, part, revision), part)


def _fetch(dataset: HubDataset, part: str) -> Path:
    if part in dataset.sizes:
        folder = posixpath.dirname(part)
        needed = [*_needed_by_file(dataset, part), *_side_files(dataset, folder)]
    elif dataset.files_below(part):
        folder, needed = part, _needed_by_folder(dataset, part)
    else:
        above = (str(parent) for parent in PurePosixPath(part).parents)
        nearest = next(filter(dataset.files_below, above), "")
        raise UserError(
            f"{dataset.name}: the dataset has no such file or folder. Give one that it has: "
            f"{dataset.describe_parts(nearest)}."
        )
    if not needed:
        raise UserError(
            f"{dataset.name}: no episodes lie directly in it. Give a part that holds a dataset or "
            f"a file of pair records. The parts: {dataset.describe_parts(part)}."
        )
    # An episode's folder of videos takes its instruction from the folder above.
    from_above = posixpath.join(posixpath.dirname(folder), INSTRUCTION_FILE)
    dataset.download([*needed, from_above, *_instruction_files(needed)])
    return dataset.folder / part


def _instruction_files(names: Iterable[str]) -> set[str]:
    """The files that may hold the instructions of these recordings, among other things."""
    files: set[Path] = set()
    for name in names:
        if (format := unlisted.format_of(name)) is None:
            continue
        files.update(folder / file for folder in Path(name).parents for file in METADATA_FILES)
        if format != image_folders.FORMAT:
            files.add(Path(name).with_suffix(".json"))
        if format == hdf5.FORMAT:
            files.add(hdf5.robotwin_file(Path(name), "instructions", ".json"))
    return {file.as_posix() for file in files}


def _needed_by_file(dataset: HubDataset, name: str) -> list[str]:
    dataset.download([name])
    path = dataset.folder / name
    if roboreward.metadata_files(path):
        return [name, *_named_in_rows(dataset, path, _cell("file_name"))]
    if pairs.pair_file(path):
        return [name, *_pair_images(dataset, path)]
    if robopulse_plus_plus.rows_file(path):
        folders = _named_in_rows(dataset, path, _cell(robopulse_plus_plus.FOLDER_KEY))
        inside = tuple(f"{folder}/" for folder in folders)
        return [name, *(image for image in dataset.sizes if image.startswith(inside))]
    if path.suffix.lower() in (".jsonl", ".ndjson"):
        return [name, *_named_in_rows(dataset, path, manifest.named_files)]
    return [name, *_rlds_metadata([name])]


def _needed_by_folder(dataset: HubDataset, folder: str) -> list[str]:
    if folder in _zarr_folders(dataset.files_below(folder)):
        return dataset.files_below(folder)
    if described := _needed_by_metadata(dataset, folder):
        return described + _side_files(dataset, folder)
    below = dataset.files_below(folder)
    # An audit takes a folder with a dataset for each policy.
    marked = (_dataset_marked_by(name) for name in below)
    inner = sorted({one for one in marked if one and posixpath.dirname(one) == folder})
    prefixes = tuple(f"{one}/" for one in inner)
    needed = [name for one in inner for name in _needed_by_folder(dataset, one)]
    if not inner and (others := _unlisted_files(dataset, folder)):
        return others + [name for name in below if _is_side_file(name)]
    return needed + [
        name
        for name in below
        if not name.startswith(prefixes)
        # With its info file, a LeRobot dataset further down is not taken for plain videos.
        and (_is_video(name) or _is_side_file(name) or name.endswith(f"/{INFO_FILE}"))
    ]


def _unlisted_files(dataset: HubDataset, folder: str) -> list[str]:
    """The files of RLDS, Zarr, HDF5, images or GIFs. Empty if the folder is in another format."""
    below = dataset.files_below(folder)
    if any(name.endswith(f"/{INFO_FILE}") for name in below):
        return []
    stores = _zarr_folders(below)
    inside = tuple(f"{store}/" for store in stores)
    groups = unlisted.group_by_format((n for n in below if not n.startswith(inside)), stores)
    format, names = next(iter(groups.items()), (unlisted.VIDEOS, []))
    if format == unlisted.VIDEOS:
        return []
    if format == rlds.FORMAT:
        return names + _rlds_metadata(names)
    if format == zarr_store.FORMAT:
        return names + [name for name in below if name.startswith(inside)]
    # Large JSON files further down are likely pair records, and the rest their raw material.
    records = [n for n in below if n.lower().endswith(pairs.SUFFIXES) and not _is_side_file(n)]
    if sum(dataset.sizes[name] for name in records) > _MAX_BYTES_TO_INSPECT:
        return []
    if format != image_folders.FORMAT:
        return names
    near = [n for n in records if n.removeprefix(f"{folder}/").count("/") <= 2]
    dataset.download(near)
    if any(pairs.pair_file(dataset.folder / name) for name in near):
        return []
    return names + [n for n in below if PurePosixPath(n).name in image_folders.GOAL_FILES]


def _zarr_folders(names: Iterable[str]) -> set[str]:
    marks = tuple(f"/{zarr_store.ENDS}/{file}" for file in zarr_store.HEADER_FILES)
    return {f"/{n}".removesuffix(m)[1:] for n in names for m in marks if f"/{n}".endswith(m)}


def _rlds_metadata(names: Iterable[str]) -> list[str]:
    folders = {posixpath.dirname(n) for n in names if unlisted.format_of(n) == rlds.FORMAT}
    return [
        posixpath.join(f, file) for f in folders for file in (rlds.FEATURES_FILE, rlds.INFO_FILE)
    ]


def _needed_by_metadata(dataset: HubDataset, folder: str) -> list[str]:
    """Empty if the folder has no file that lists its episodes."""
    if posixpath.join(folder, INFO_FILE) in dataset.sizes:
        return list(_lerobot_files(dataset, folder))
    below = dataset.files_below(folder)
    direct = [name for name in below if posixpath.dirname(name) == folder]
    for name in direct:
        if posixpath.basename(name).lower() == manifest.MANIFEST_FILE:
            return _needed_by_file(dataset, name)

    splits = ("", *roboreward.SPLIT_FOLDERS)
    dataset.download(posixpath.join(folder, split, roboreward.METADATA_FILE) for split in splits)
    if tables := roboreward.metadata_files(dataset.folder / folder):
        return [
            name for table in tables for name in _named_in_rows(dataset, table, _cell("file_name"))
        ]

    records = [n for n in direct if n.lower().endswith(pairs.SUFFIXES) and not _is_side_file(n)]
    is_large = sum(dataset.sizes[name] for name in records) > _MAX_BYTES_TO_INSPECT
    if len(records) > 1 and is_large and not any(map(_is_video, below)):
        raise UserError(
            f"{dataset.name}: it holds {len(records)} JSON files. Give each that you mean: "
            f"{dataset.describe_parts(folder, records)}."
        )
    dataset.download(records)
    found = pairs.pair_file(dataset.folder / folder)
    return _needed_by_file(dataset, dataset.name_of(found)) if found else []


def _lerobot_files(dataset: HubDataset, folder: str) -> Iterator[str]:
    meta = dataset.files_below(posixpath.join(folder, "meta"))
    dataset.download(name for name in meta if "stats" not in posixpath.basename(name))
    yield posixpath.join(folder, INFO_FILE)
    info = read_info(dataset.folder / folder)
    for entry in read_entries(dataset.folder / folder, info):
        yield dataset.name_of(entry.data)
        yield from (dataset.name_of(video) for video, _ in entry.videos.values())
    if info.codebase_version == "v3.0":  # the file indexes may be stale or absent
        patterns = [video_pattern(dataset.folder / folder, info, k) for k in info.cameras("video")]
        below = dataset.files_below(folder)
        yield from (name for name in below if any(map(Path(name).match, patterns)))
    # Frames are numbered over all data files, also those of episodes that are no longer listed.
    data = dataset.files_below(posixpath.join(folder, "data"))
    yield from (name for name in data if name.endswith(".parquet"))
    if info.cameras("image"):  # a cell of a data file may hold the path of an image
        suffixes = tuple(Image.registered_extensions().keys() - {".h5", ".hdf"})
        yield from (name for name in dataset.files_below(folder) if name.lower().endswith(suffixes))


def _named_in_rows(
    dataset: HubDataset, table: Path, paths_of: Callable[[Row], list[str]]
) -> Iterator[str]:
    folder = dataset.name_of(table.parent)
    for row in read_rows(table):
        for name in paths_of(row):
            yield posixpath.normpath(posixpath.join(folder, name.replace("\\", "/")))


def _cell(key: str) -> Callable[[Row], list[str]]:
    return lambda row: [str(row.cells[key]).strip()] if row.cells.get(key) else []


def _pair_images(dataset: HubDataset, path: Path) -> list[str]:
    """The loose images that the records name, or else their archive, as `pairs` looks for them."""
    images = pairs.image_names(path)
    if not images:
        return []  # the reader says what is wrong with the records
    for place in path.parents[:3]:
        if not place.is_relative_to(dataset.folder):
            break
        folder = dataset.name_of(place)
        if loose := {posixpath.join(folder, image) for image in images} & dataset.sizes.keys():
            return list(loose)
        if (archive := posixpath.join(folder, ARCHIVE)) in dataset.sizes:
            dataset.download([archive])
            if any(map(ImageStore.at(place).has, images)):
                return [archive]
    raise UserError(
        f"{dataset.name}: its images, such as {min(images)}, are neither loose in the dataset nor "
        f"in an {ARCHIVE}. {_how_to_unpack(dataset, dataset.name_of(path), images)}"
    )


def _how_to_unpack(dataset: HubDataset, records: str, images: set[str]) -> str:
    """An archive is taken to hold the images if it is named after one of their folders."""
    folders = {folder for image in images for folder in image.split("/")[:-1]}
    archives = sorted(
        name
        for name in dataset.sizes
        if _ARCHIVE_SUFFIX.search(file := posixpath.basename(name))
        and _ARCHIVE_SUFFIX.sub("", file) in folders
    )
    then = "unpack them beside the records, and give the path of the records there"
    if not archives:
        return f"Download them with `hf download`, {then}. The parts: {dataset.describe_parts('')}."
    command = ["hf", "download", dataset.id, records, *archives, "--repo-type", "dataset"]
    command += ["--revision", dataset.folder.name]
    return (
        f"Archives of {decimal(sum(dataset.sizes[name] for name in archives))} are named after "
        f"their folders. Run `{shlex.join(command)} --local-dir pairs`, {then}."
    )


def _dataset_marked_by(name: str) -> str | None:
    """The folder that this file shows to be a LeRobot dataset or a manifest's."""
    marks = (f"/{INFO_FILE}", f"/{manifest.MANIFEST_FILE}")
    return next((name[: -len(mark)] for mark in marks if name.lower().endswith(mark)), None)


def _side_files(dataset: HubDataset, folder: str) -> list[str]:
    return [n for n in dataset.sizes if posixpath.dirname(n) == folder and _is_side_file(n)]


def _is_side_file(name: str) -> bool:
    file = posixpath.basename(name)
    return file.lower() in _SIDE_FILES or side_tables.is_named_like_labels(file)


def _is_video(name: str) -> bool:
    return posixpath.splitext(name)[1].lower() in VIDEO_SUFFIXES
