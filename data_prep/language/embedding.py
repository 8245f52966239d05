"""Embed sentences as unit vectors."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from densejudge.data_prep.episodes.episode import FloatArray

DEFAULT_EMBEDDING = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


class Embedder:
    def __init__(self, name: str | Path, device: str | None) -> None:
        # Imported here, so that --help and a bad table do not wait for torch.
        from densejudge.data_prep.language.loading import model_folder
        from densejudge.pretrained import chosen_device, loading

        place, folder = chosen_device(device), model_folder(name)
        from sentence_transformers import SentenceTransformer

        with loading(name):
            self.model = SentenceTransformer(
                str(folder),
                device=str(place),
                trust_remote_code=False,
                model_kwargs={"use_safetensors": True, "dtype": "float32"},
            )

    def embed(self, texts: Sequence[str]) -> FloatArray:
        """[texts, width]"""
        vectors = self.model.encode(list(texts), normalize_embeddings=True, show_progress_bar=False)
        return np.asarray(vectors)
