"""Replies on disk, so that none is paid for twice and an interrupted run goes on."""

import os
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path
from pydantic import ValidationError

from densejudge.data_prep.episodes.streams import digest
from densejudge.errors import FatalError
from densejudge.models.backbone.feature_cache import FOLDER_VARIABLE
from densejudge.models.prompted.endpoint.messages import Question, Reply
from densejudge.staging import staged


class ReplyCache:
    """A file holds only the reply. Its name is a hash, so no frame, address or key is stored."""

    def __init__(self, *depends_on: object) -> None:
        root = Path(os.environ.get(FOLDER_VARIABLE) or user_cache_path("densejudge")).expanduser()
        self.folder = root / "replies" / digest(repr(depends_on).encode())

    def get(self, question: Question) -> Reply | None:
        with suppress(OSError, ValidationError):
            return Reply.model_validate_json((self.folder / f"{question.digest}.json").read_bytes())
        return None

    def put(self, question: Question, reply: Reply) -> None:
        try:
            with staged(self.folder) as scratch:
                (scratch / f"{question.digest}.json").write_text(reply.model_dump_json(), "utf-8")
        except OSError as error:
            raise FatalError(
                f"{self.folder}: replies cannot be kept here ({error.strerror}). Set "
                f"{FOLDER_VARIABLE} to a folder with room, in which you may write."
            ) from None
