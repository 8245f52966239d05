"""An endpoint's name, `openai:MODEL,KEY=VALUE,...`, and its address and key."""

import os
import re
from dataclasses import dataclass, field
from typing import Self
from urllib.parse import urlsplit

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from densejudge.errors import UserError
from densejudge.settings import Settings

URL_VARIABLE, KEY_VARIABLE = "OPENAI_BASE_URL", "OPENAI_API_KEY"


class EndpointSettings(Settings):
    model: str
    image_size: int = Field(448, ge=16, le=2048)
    """Frames are sent as squares of this side."""
    concurrency: int = Field(16, ge=1, le=256)
    """How many requests are under way at once."""
    timeout: PositiveFloat = 120
    """The seconds to wait for one answer."""
    retries: NonNegativeInt = 5
    """How often a request is sent again after a rate limit, a time-out or a server's error."""
    max_tokens: PositiveInt = 4096
    """The most tokens in an answer, with any thinking. One that runs past this is broken."""
    probabilities: bool = True
    """Turn off to ask for progress in writing, even if the server gives token probabilities."""
    structured: bool = True
    """Turn off to ask for plain text, even if the server can hold its model to a JSON schema."""

    @classmethod
    def from_name(cls, name: str) -> Self:
        model, *options = (part.strip() for part in name.partition(":")[2].split(","))
        if not model:
            raise UserError(f"{name}: it names no model. Write it as openai:MODEL.")
        values, known = {"model": model}, [key for key in cls.model_fields if key != "model"]
        for key, _, value in (option.partition("=") for option in options):
            if key not in known or key in values:
                # The option is not quoted, since it could be a key.
                raise UserError(
                    f"openai:{model}: an option is unknown, or given twice. Write each as "
                    f"NAME=VALUE, of: {', '.join(known)}. The address and the key are read from "
                    f"{URL_VARIABLE} and {KEY_VARIABLE}."
                )
            values[key] = value
        return cls.checked(values, dict.fromkeys(values, name))


@dataclass(frozen=True)
class Address:
    host: str  # the only part that is shown, since a URL may hold a password
    url: str = field(repr=False)
    key: str = field(repr=False)  # empty if there is none, as for most local servers

    @classmethod
    def from_environment(cls, name: str) -> Self:
        """There is no default address, so that frames go only where the user said."""
        url, key = (
            os.environ.get(variable, "").strip() for variable in (URL_VARIABLE, KEY_VARIABLE)
        )
        example = "such as http://127.0.0.1:8000/v1, or https://api.openai.com/v1 for OpenAI"
        if not url:
            raise UserError(f"{name}: {URL_VARIABLE} is not set. Name the endpoint, {example}.")
        try:
            parts = urlsplit(url)
            is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            is_valid = False
        if not is_valid:
            raise UserError(f"{name}: {URL_VARIABLE} is no address. Give one {example}.")
        if not (key.isascii() and key.isprintable()):
            raise UserError(f"{name}: {KEY_VARIABLE} has a character that no key has. Set it anew.")
        return cls(parts.netloc.rpartition("@")[2], url.rstrip("/"), key)

    @property
    def is_this_machine(self) -> bool:
        return urlsplit(self.url).hostname in ("localhost", "127.0.0.1", "::1")

    def without_secrets(self, text: str) -> str:
        """A server's error may quote the key that it was given."""
        for secret in filter(None, [self.key, urlsplit(self.url).password]):
            # Whole words only, since people set a key such as `x` for a server that needs none.
            text = re.sub(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", "***", text)
        return text
