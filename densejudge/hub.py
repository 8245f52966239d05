"""A path that the user gave, which may be a Hugging Face id."""

import re
from pathlib import Path
from typing import Literal

from densejudge.errors import UserError


def is_hub_id(text: str) -> bool:
    return re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", text) is not None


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
    # `data/typo` has the shape of an id, but beside a folder `data` it is a slip of the hand.
    if not is_hub_id(str(path)) or local.parent.is_dir():
        raise UserError(
            f"{path}: there is no such file or folder. Check the path, or give a Hugging Face id "
            "as owner/name."
        )
    from huggingface_hub import snapshot_download  # slow to import, and seldom needed

    try:
        return Path(
            snapshot_download(
                str(path),
                repo_type=repo_type,
                revision=revision,
                allow_patterns=only,
                ignore_patterns=without,
            )
        )
    except Exception as error:  # the Hub client lets through the errors of its HTTP library
        raise UserError(
            f"{path}: there is no such file or folder, and it could not be downloaded as a Hugging "
            f"Face {repo_type} ({type(error).__name__}). Check the name and the network, or run "
            "`hf auth login` if it is private."
        ) from error


def upload_model(folder: Path, id: str, *, private: bool) -> None:
    """`private` applies to a repository that is new."""
    if not is_hub_id(id):
        raise UserError(f"{id}: this is not a Hugging Face id. Write it as owner/name.")
    from huggingface_hub import create_repo, upload_folder

    try:
        create_repo(id, private=private, exist_ok=True)
        upload_folder(repo_id=id, folder_path=folder)
    except Exception as error:
        raise UserError(
            f"{id}: the upload failed ({type(error).__name__}). Check the network, and run "
            "`hf auth login` with a token that may write there."
        ) from error
