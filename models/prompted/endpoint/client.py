"""Send one question to the endpoint, and tell apart the ways in which that can fail."""

import re
from dataclasses import dataclass
from typing import Any

import openai

from densejudge.errors import FatalError
from densejudge.models.prompted.endpoint.messages import ChatCompletion, Question, Reply
from densejudge.models.prompted.endpoint.settings import (
    KEY_VARIABLE,
    URL_VARIABLE,
    Address,
    EndpointSettings,
)

_MAX_QUOTED = 300  # characters of a server's error
# As vLLM, SGLang and hosted models word it.
_ABOUT_A_LIMIT = re.compile(r"at most|too many|more than|limit|maximum|exceed|only (?:one|1|supp)")
_WRONG_MODEL = re.compile(
    r"model_not_found|is pinned to|(?:invalid|unknown|not a valid) model"
    r"|model\b.{0,100}(?:not found|does not exist)"
)


@dataclass
class Unanswered(Exception):
    """The server gave no reply to this question. It may to the next."""

    cause: str
    detail: str = ""  # in the server's words
    is_transient: bool = False  # the same question may be answered later


@dataclass(frozen=True)
class Answered:
    reply: Reply
    retries: int
    tokens: int


class Client:
    """Threads may share one. The `openai` package retries rate limits, time-outs and 5xx."""

    def __init__(self, settings: EndpointSettings, address: Address) -> None:
        self.settings, self.address = settings, address
        self.name = f"openai:{settings.model} at {address.host}"
        self.too_many_images: int | None = None  # the fewest that the server has turned down
        self._options: dict[str, Any] = {"temperature": 0}
        self._openai = openai.OpenAI(
            base_url=address.url,
            api_key=address.key or "none",
            timeout=settings.timeout,
            max_retries=settings.retries,
            # A redirect would take the frames to a host that the user did not name. So would a
            # proxy, for a server on this machine.
            http_client=openai.DefaultHttpxClient(
                follow_redirects=False, trust_env=not address.is_this_machine
            ),
        )

    def send(self, question: Question) -> Answered:
        """Raises `Unanswered`, or a `FatalError` if no other question would be answered either."""
        images, options = len(question.images), self._options
        if self.too_many_images is not None and images >= self.too_many_images:
            return self.send(question.in_one_picture())
        try:
            return self._post(question, options)
        except Unanswered as failure:
            said = "" if failure.is_transient else failure.detail.lower()
            if images > 1 and "image" in said and _ABOUT_A_LIMIT.search(said):
                self.too_many_images = min(images, self.too_many_images or images)
            elif "temperature" in said and options:  # hosted models that think take none
                self._options = {}
            else:
                raise
        return self.send(question)

    def _post(self, question: Question, options: dict[str, Any]) -> Answered:
        message: Any = {"role": "user", "content": question.content()}
        try:
            response = self._openai.chat.completions.with_raw_response.create(
                model=self.settings.model,
                messages=[message],
                max_completion_tokens=self.settings.max_tokens,
                **options | question.options(),
            )
        except openai.APITimeoutError:
            cause = f"no answer came in {self.settings.timeout:g} seconds"
            raise Unanswered(cause, is_transient=True) from None
        except openai.APIConnectionError:
            raise Unanswered("the server cannot be reached", is_transient=True) from None
        except openai.APIStatusError as error:
            raise self._failure(error.status_code, error.body) from None
        try:
            completion = ChatCompletion.model_validate_json(response.content)
            reply = completion.reply()
        except ValueError:
            raise Unanswered(
                "the response is no whole chat completion", is_transient=True
            ) from None
        tokens = (completion.usage and completion.usage.total_tokens) or 0
        return Answered(reply, response.retries_taken, tokens)

    def _failure(self, status: int, body: object) -> Exception:
        if isinstance(body, dict):  # servers that are built on FastAPI write `detail`
            body = body.get("message") or body.get("detail") or body
        said = " ".join(self.address.without_secrets(str(body or "")).split())[:_MAX_QUOTED]
        # OpenAI's answer is 403 if a model does not give token probabilities.
        if status == 401 or (status == 403 and "logprob" not in said.lower()):
            fault = "was refused" if self.address.key else "is not set"
            # The message is not quoted, since hosted models repeat a part of the key in it.
            return FatalError(f"{self.name}: {KEY_VARIABLE} {fault} ({status}). Set a valid key.")
        if status == 404 or (status < 500 and _WRONG_MODEL.search(said.lower())):
            return FatalError(
                f"{self.name}: the server has no such model ({said}). Check its name, and that "
                f"{URL_VARIABLE} has the whole path, which mostly ends in /v1."
            )
        if 300 <= status < 400:
            return FatalError(
                f"{self.name}: the server points to another address, and frames are not sent on. "
                f"If you trust that one, set {URL_VARIABLE} to it."
            )
        if status == 429:
            return Unanswered("the server's rate limit was reached", said, is_transient=True)
        is_transient = status >= 500 or status in (408, 409)
        return Unanswered(f"the server answered {status}", said, is_transient)
