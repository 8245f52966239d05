"""A path that the user gave, which may be a Hugging Face id."""

import hashlib
import logging
import os
import re
import shlex
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partialmethod
from pathlib import Path
from typing import Any, Literal, TypeVar
from urllib.parse import unquote

from cachetools.func import ttl_cache

from densejudge.errors import UserError, is_full_disk

log = logging.getLogger(__name__)

T = TypeVar("T")

MOVED_VARIABLE = "DENSEJUDGE_MOVED_MODELS"
BAR_DELAY_SECONDS = 5  # files that are cached load sooner, and so show no progress bar

_PATIENCE_SECONDS = 5
_MOST_WAITS = 12  # for a rate limit, in one request
_USUAL_WAIT_SECONDS, _LONGEST_WAIT_SECONDS = 60, 600  # the first, if the Hub names no time
_PINNED = re.compile(r"(\w[\w.-]*/\w[\w.-]*)@([^/@]+)(/.*)?")


def is_hub_id(text: str) -> bool:
    return re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", text) is not None


def split_revision(text: str) -> tuple[str, str | None]:
    """`owner/name/folder` and the revision, from `owner/name@REVISION/folder`."""
    pinned = _PINNED.fullmatch(text)
    if pinned is None or Path(text.partition("/")[0]).is_dir():
        return text, None
    return pinned[1] + (pinned[3] or ""), unquote(pinned[2])  # as in refs%2Fpr%2F1


def without_revision(text: str) -> str:
    return split_revision(text)[0]


def split_hub_path(text: str) -> tuple[str, str] | None:
    """The id in `owner/name/sub/folder` and the path inside it, or None if the path is local."""
    names = without_revision(text).rstrip("/").split("/")
    id, inner = "/".join(names[:2]), names[2:]
    # `data/typo` has the shape of an id, but beside a folder `data` it is a slip of the hand.
    if not is_hub_id(id) or Path(names[0]).is_dir() or {"", ".", ".."} & {*inner}:
        return None
    return id, "/".join(inner)


def after_moving(model: str) -> str:
    """Where a model's folder is now, if it is gone and the user has said where to."""
    old_place = Path(model).expanduser()
    if old_place.exists():
        return model
    for move in filter(None, os.environ.get(MOVED_VARIABLE, "").split(os.pathsep)):
        old, _, new = move.partition("=")
        if not old or not new:
            raise UserError(
                f"{MOVED_VARIABLE} has {move!r}. Write each move as OLD=NEW, with {os.pathsep!r} "
                "between them."
            )
        if old_place.is_relative_to(Path(old).expanduser()):
            return str(Path(new, old_place.relative_to(Path(old).expanduser())))
    return model


def local_path(
    path: str | Path,
    repo_type: Literal["dataset", "model"],
    *,
    revision: str | None = None,
    only: list[str] | None = None,
    without: list[str] | None = None,
) -> Path:
    """The path itself if it exists, else the folder that the Hub repository is downloaded to."""
    local = Path(path).expanduser()
    if local.exists():
        return local
    id, pinned = split_revision(str(path)) if repo_type == "dataset" else (str(path), None)
    if not is_hub_id(id) or not split_hub_path(id):
        raise UserError(
            f"{path}: there is no such file or folder. Check the path, or give a Hugging Face id "
            "as owner/name."
        )
    from huggingface_hub import snapshot_download  # slow to import, and seldom needed
    from huggingface_hub.utils.tqdm import tqdm

    class DelayedBar(tqdm):
        __init__ = partialmethod(tqdm.__init__, delay=BAR_DELAY_SECONDS)

    cut_off, revision = why_cut_off(), pinned or revision
    with one_process_at_a_time(id), download_errors(path, repo_type, cut_off, revision):
        snapshot = waiting_out_rate_limits(
            snapshot_download,
            id,
            repo_type=repo_type,
            revision=revision,
            allow_patterns=only,
            ignore_patterns=without,
            local_files_only=cut_off is not None,
            tqdm_class=DelayedBar,
        )
    return Path(snapshot)


def model_path(name: str, *, revision: str | None, only: list[str]) -> Path:
    """`local_path` for the model that a judge is built on, whose folder may have moved since."""
    place = after_moving(name)
    if Path(place).is_absolute() and not Path(place).exists():
        raise UserError(
            f"{place}: there is no such file or folder. If the model has moved, set "
            f"{MOVED_VARIABLE}={shlex.quote(name + '=NEW')}, where NEW is its folder or Hub id."
        )
    return local_path(place, "model", revision=revision, only=only)


@contextmanager
def one_process_at_a_time(id: str) -> Iterator[None]:
    """One process of a node downloads. The others wait here, and then find the files cached.

    A lock needs no process group, so it also serves before the processes have connected.
    """
    from filelock import FileLock, Timeout
    from huggingface_hub import constants

    name = hashlib.sha256(f"{os.getuid()} {constants.HF_HUB_CACHE} {id}".encode()).hexdigest()
    lock = FileLock(Path(tempfile.gettempdir(), f"densejudge-{name[:16]}.lock"))
    try:
        held = lock.acquire(timeout=_PATIENCE_SECONDS)
    except Timeout:
        log.info(f"{id}: another process on this machine is downloading it, so this one waits.")
        held = lock.acquire()
    with held:
        yield


def waiting_out_rate_limits(download: Callable[..., T], *args: Any, **options: Any) -> T:
    """The client retries some of its requests, and reports the others' 429 as a missing file."""
    for _ in range(_MOST_WAITS):
        try:
            return download(*args, **options)
        except Exception as error:
            if (seconds := _rate_limit_wait(error)) is None:
                raise
        _log_waiting(args[0])
        time.sleep(seconds)
    return download(*args, **options)


@ttl_cache(ttl=_USUAL_WAIT_SECONDS)  # several threads meet the limit at once
def _log_waiting(id: str) -> None:
    """As an error, since only the first process shows warnings, and any may be downloading."""
    log.error(
        f"{id}: the Hub's rate limit is reached, so the download waits until it lifts. After "
        "`hf auth login`, the limit is higher."
    )


def _rate_limit_wait(error: BaseException | None) -> float | None:
    """How long to wait, if a rate limit caused this error."""
    from huggingface_hub.utils import parse_ratelimit_headers

    while error is not None:
        response = getattr(error, "response", None)
        if response is not None and getattr(response, "status_code", None) == 429:
            limit, after = (
                parse_ratelimit_headers(response.headers),
                response.headers.get("Retry-After", ""),
            )
            named = limit.reset_in_seconds if limit else int(after) if after.isdecimal() else None
            return _USUAL_WAIT_SECONDS if named is None else min(named + 1, _LONGEST_WAIT_SECONDS)
        if "429 Too Many Requests" in str(error) and error.__cause__ is None:  # from Xet's client
            return _USUAL_WAIT_SECONDS
        error = error.__cause__
    return None


@contextmanager
def download_errors(
    path: str | Path, repo_type: str, cut_off: str | None, revision: str | None = None
) -> Iterator[None]:
    """Turn a failed download into a user's error. `cut_off` is what `why_cut_off` returned."""
    from huggingface_hub.errors import GatedRepoError, RevisionNotFoundError

    try:
        yield
    except Exception as error:  # the Hub client lets through the errors of its HTTP library
        if _rate_limit_wait(error) is not None:
            raise UserError(
                f"{path}: the Hub's rate limit did not lift in {_MOST_WAITS} waits. What was "
                "downloaded is kept. Run `hf auth login` for a higher limit, and try again."
            ) from error
        if isinstance(error, RevisionNotFoundError):
            raise UserError(
                f"{path}: the {repo_type} has no revision {revision}. Give a branch, a tag or a "
                "commit from its page on the Hub."
            ) from error
        if is_full_disk(error):
            remedy = "The disk is full. Make room, or set HF_HOME to a folder on another."
        elif cut_off:
            held = "only part" if hasattr(error, "snapshot_path") else "no copy"
            wanted = f"revision {revision}" if revision else "it"
            remedy = (
                f"{cut_off}, and the cache has {held} of {wanted}. "
                "Download it where there is a network, or give its folder."
            )
        elif isinstance(error, GatedRepoError):
            remedy = "Ask for access on its page on the Hub, and then run `hf auth login`."
        else:
            remedy = "Check the name and the network, or run `hf auth login` if it is private."
        raise UserError(
            f"{path}: there is no such file or folder, and it could not be downloaded as a Hugging "
            f"Face {repo_type} ({type(error).__name__}). {remedy}"
        ) from error


def upload_model(folder: Path, id: str, *, public: bool) -> bool:
    """Upload, and return whether the repository is public. An existing one stays as it is set."""
    if not is_hub_id(id):
        raise UserError(f"{id}: this is not a Hugging Face id. Write it as owner/name.")
    from huggingface_hub import HfApi, is_offline_mode

    if not is_offline_mode() and (cut_off := why_cut_off()):  # offline, the client refuses
        raise UserError(f"{id}: nothing was uploaded. {cut_off}. Check the network.")
    api = HfApi()
    with _upload_errors(id):
        api.create_repo(id, private=not public, exist_ok=True)
        is_public = not api.model_info(id).private  # if the Hub does not say, assume the worse
    if is_public and not public:
        raise UserError(
            f"{id}: this repository is public, so nothing was uploaded. Add --public to let "
            "anyone download the judge, or choose another --hub_id."
        )
    with _upload_errors(id):
        api.upload_folder(repo_id=id, folder_path=folder)
    return is_public


@contextmanager
def _upload_errors(id: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the Hub client lets through the errors of its HTTP library
        raise UserError(
            f"{id}: the upload failed ({type(error).__name__}). Check the network, and run "
            "`hf auth login` with a token that may write there."
        ) from error


@ttl_cache(ttl=60)  # one command asks for several repositories, and should wait only once
def why_cut_off() -> str | None:
    """None if the Hub answers at all.

    The client asks for a repository's listing with no timeout. Behind a firewall that drops
    packets, it would wait for ever before it turned to its cache.
    """
    from huggingface_hub import constants, get_session, is_offline_mode

    if is_offline_mode():
        return "HF_HUB_OFFLINE is set"
    try:
        get_session().head(constants.ENDPOINT, timeout=_PATIENCE_SECONDS, follow_redirects=False)
    except Exception as error:
        return f"The Hub does not answer ({type(error).__name__})"
    return None
