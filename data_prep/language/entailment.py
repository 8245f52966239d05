"""Ask a model of natural language inference whether one text follows from another."""

from collections.abc import Sequence

import torch
from transformers import AutoModelForSequenceClassification

from densejudge.data_prep.episodes.episode import FloatArray
from densejudge.data_prep.language.loading import load_model
from densejudge.errors import UserError


class Entailment:
    def __init__(self, name: str, device: torch.device) -> None:
        self.model, self.tokenizer = load_model(
            name, AutoModelForSequenceClassification, device, dtype="float32"
        )
        labels = self.model.config.id2label
        self._labels = [labels[index].lower() for index in range(len(labels))]
        if "entailment" not in self._labels:
            raise UserError(
                f"{name}: its labels are {', '.join(self._labels)}, and none is entailment. Give "
                "--entailment_models a model trained on natural language inference."
            )

    def both_ways(self, text: str, instructions: Sequence[str]) -> FloatArray:
        """[instructions, 2]: the chance that each entails the text, and the reverse."""
        return self.chances(text, instructions)["entailment"]

    @torch.inference_mode()
    def chances(self, text: str, instructions: Sequence[str]) -> dict[str, FloatArray]:
        """The same for each of the model's labels, such as `contradiction`."""
        pairs = [pair for one in instructions for pair in ((one, text), (text, one))]
        inputs = self.tokenizer(pairs, padding=True, truncation=True, return_tensors="pt")
        logits = self.model(**inputs.to(self.model.device)).logits
        by_label = logits.softmax(-1).T.reshape(len(self._labels), -1, 2).cpu().numpy()
        return dict(zip(self._labels, by_label, strict=True))
