"""Read a reply to the question whether the task is complete."""

import re

import numpy as np
from scipy.special import expit, logsumexp

from densejudge.models.judge import Readings
from densejudge.models.prompted.endpoint.messages import Reply
from densejudge.models.prompted.untuned import Completion, reading_of
from densejudge.models.reasoner.answer import Broken

# Not "No idea", and not "Yes or No".
_YES_OR_NO = re.compile(r"\W*(yes|no)(?![\w'’-]| +[^\W\d]| */)", re.IGNORECASE)
# With its sign, or all alone. A lone 0.4 or 1 could be a share, and is not read.
_PERCENTAGE = re.compile(r"(?<![\w.])([0-9]+(?:\.[0-9]+)?) ?%|^\W*([0-9]{2,3}(?:\.[0-9]+)?)\W*$")
_NEITHER = "it does not start with Yes or No"
_MOST_IF_INCOMPLETE = 0.99


def from_probabilities(reply: Reply) -> Completion:
    """A refusal has Yes and No among its likely tokens too, so the text must start with one."""
    if not _YES_OR_NO.match(reply.text):
        return Broken(_NEITHER, reply.text)
    words = [(token.strip(" \n*▁Ġ").lower(), logprob) for token, logprob in reply.first_word]
    # A model that thinks aloud starts with another word. One listed token says nothing of the rest.
    if len(words) < 2 or max(words, key=lambda pair: pair[1])[0] not in ("yes", "no"):
        return Broken("it has no token probabilities", reply.text)
    # A word that is not listed is at most as likely as the last one that is.
    least = [min(logprob for _, logprob in words)]
    yes, no = ([lp for word, lp in words if word == choice] or least for choice in ("yes", "no"))
    return reading_of(float(expit(logsumexp(yes) - logsumexp(no))))


def from_text(reply: Reply) -> Completion:
    """Progress is the percentage, or with none, 1 for Yes and 0 for No.

    The chance of success is halfway between the word and the progress. So the word decides at a
    threshold of one half, and the percentage ranks the episodes on each side.
    """
    if not (said := _YES_OR_NO.match(reply.text)):
        return Broken(_NEITHER, reply.text)
    is_complete = said[1].lower() == "yes"
    shares = {float(a or b) / 100 for a, b in _PERCENTAGE.findall(reply.text[said.end() :])}
    if len(shares) > 1 or max(shares, default=0) > 1:
        return Broken("it does not give one percentage, up to 100", reply.text)
    progress = shares.pop() if shares else float(is_complete)
    p_success = (1 + progress if is_complete else min(progress, _MOST_IF_INCOMPLETE)) / 2
    return Readings(*np.array([[progress], [np.nan], [p_success]]))
