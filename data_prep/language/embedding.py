"""Sentences as unit vectors."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from densejudge.data_prep.episodes.episode import FloatArray
from densejudge.data_prep.language.loading import model_folder

DEFAULT_EMBEDDING = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


class Embedder:
    def __init__(self, name: str | Path, device: torch.device) -> None:
        from sentence_transformers import SentenceTransformer  # slow to import, even for --help

        with model_folder(name) as folder:
            self.model = SentenceTransformer(
                str(folder),
                device=str(device),
                trust_remote_code=False,
                model_kwargs={"use_safetensors": True, "dtype": torch.float32},
            )

    def embed(self, texts: Sequence[str]) -> FloatArray:
        """[texts, width]"""
        vectors = self.model.encode(list(texts), normalize_embeddings=True, show_progress_bar=False)
        return np.asarray(vectors)
