"""A path that the user gave, which may be a Hugging Face id."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from cachetools.func import ttl_cache

from densejudge.errors import UserError, is_full_disk

_PATIENCE_SECONDS = 5


def is_hub_id(text: str) -> bool:
    return re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", text) is not None


def split_hub_path(text: str) -> tuple[str, str] | None:
    """The id in `owner/name/sub/folder` and the path inside it, or None if the path is local."""
    names = text.rstrip("/").split("/")
    id, inner = "/".join(names[:2]), names[2:]
    # `data/typo` has the shape of an id, but beside a folder `data` it is a slip of the hand.
    if not is_hub_id(id) or Path(names[0]).is_dir() or {"", ".", ".."} & {*inner}:
        return None
    return id, "/".join(inner)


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
    if not is_hub_id(str(path)) or not split_hub_path(str(path)):
        raise UserError(
            f"{path}: there is no such file or folder. Check the path, or give a Hugging Face id "
            "as owner/name."
        )
    from huggingface_hub import snapshot_download  # slow to import, and seldom needed

    cut_off = why_cut_off()
    with download_errors(path, repo_type, cut_off, revision):
        return Path(
            snapshot_download(
                str(path),
                repo_type=repo_type,
                revision=revision,
                allow_patterns=only,
                ignore_patterns=without,
                local_files_only=cut_off is not None,
            )
        )


@contextmanager
def download_errors(
    path: str | Path, repo_type: str, cut_off: str | None, revision: str | None = None
) -> Iterator[None]:
    """Turn a failed download into a user's error. `cut_off` is what `why_cut_off` returned."""
    from huggingface_hub.errors import GatedRepoError

    try:
        yield
    except Exception as error:  # the Hub client lets through the errors of its HTTP library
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
