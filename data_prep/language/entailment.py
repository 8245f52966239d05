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
        labels = {label.lower(): index for index, label in self.model.config.id2label.items()}
        if "entailment" not in labels:
            raise UserError(
                f"{name}: its labels are {', '.join(labels)}, and none is entailment. Give "
                "--entailment_models a model trained on natural language inference."
            )
        self._label = labels["entailment"]

    @torch.inference_mode()
    def both_ways(self, text: str, instructions: Sequence[str]) -> FloatArray:
        """[instructions, 2]: the chance that each entails the text, and the reverse."""
        pairs = [pair for one in instructions for pair in ((one, text), (text, one))]
        inputs = self.tokenizer(pairs, padding=True, truncation=True, return_tensors="pt")
        logits = self.model(**inputs.to(self.model.device)).logits
        return logits.softmax(-1)[:, self._label].view(-1, 2).cpu().numpy()
