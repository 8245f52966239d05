"""Find out what a server offers, by asking about a grey picture. No frame is sent for this."""

import numpy as np

from densejudge.errors import FatalError
from densejudge.models.prompted.endpoint.client import Unanswered
from densejudge.models.prompted.endpoint.completion import from_probabilities, from_text
from densejudge.models.prompted.endpoint.messages import Question
from densejudge.models.prompted.endpoint.session import Session
from densejudge.models.prompted.endpoint.settings import URL_VARIABLE
from densejudge.models.prompted.endpoint.structured import CompletionJson
from densejudge.models.reasoner.answer import Broken

_TOP_TOKENS = (20, 5)  # most servers give up to 20, and some only 5
_ASKED = (np.full((64, 64, 3), 128, np.uint8), "Is this picture grey? Answer Yes or No.")


def count_top_tokens(session: Session, *, wanted: bool) -> int:
    """How many token probabilities to ask for, or 0. This also checks the key and the model."""
    for top_tokens in (*(_TOP_TOKENS if wanted else ()), 0):
        try:
            reply = session.probe(Question(_ASKED, top_tokens))
        except Unanswered as failure:
            if top_tokens and not failure.is_transient and "logprob" in failure.detail.lower():
                continue
            raise _unusable(session, failure) from None
        return 0 if isinstance(from_probabilities(reply), Broken) else top_tokens
    return 0


def keeps_to_schema(session: Session) -> bool:
    """The question does not ask for JSON, so only a server that enforces the schema gives it."""
    try:
        reply = session.probe(Question(_ASKED, schema=CompletionJson))
    except Unanswered as failure:
        if failure.is_transient:
            raise _unusable(session, failure) from None
        return False
    return not isinstance(CompletionJson.read_by(from_text, reply), Broken)


def _unusable(session: Session, failure: Unanswered) -> FatalError:
    said = f" ({failure.detail})" if failure.detail else ""
    return FatalError(
        f"{session.client.name}: {failure.cause}{said}. Check {URL_VARIABLE}, and that the server "
        "runs this model and takes images."
    )
