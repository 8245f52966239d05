"""Scripted stand-ins for the sentence embedding and the entailment model."""

import numpy as np

from densejudge.data_prep.language import meaning
from densejudge.data_prep.language.normalisation import content_words

_SYNONYMS = dict.fromkeys(["slide", "shove", "push", "nudge"], "move")


class Embedding:
    """Every text is near every other."""

    def __init__(self, *_):
        pass

    def embed(self, texts):
        return np.ones((len(texts), 1))


class Inference:
    """A text entails another if it has all of that one's words, or their synonyms."""

    def __init__(self, *_):
        pass

    def both_ways(self, text, instructions):
        own = _words(text)
        return np.array([[own <= _words(i), _words(i) <= own] for i in instructions], float)

    def chances(self, text, instructions):
        entailment = self.both_ways(text, instructions)
        return {"entailment": entailment, "contradiction": np.zeros_like(entailment)}


def script_routing(patch, inference=Inference):
    patch.setattr(meaning, "embedding_model", Embedding)
    patch.setattr(meaning, "entailment_model", inference)


def _words(text):
    return {_SYNONYMS.get(word, word) for word in content_words(text)}
