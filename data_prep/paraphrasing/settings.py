"""The flags of writing wordings."""

from typing import Literal

from pydantic import Field, PositiveFloat, PositiveInt

from densejudge.data_prep.language.embedding import DEFAULT_EMBEDDING
from densejudge.settings import Settings

CPU_WRITER = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
# It is not the model that routes English, which would pass every test wording that it checked.
_CHECKER = "MoritzLaurer/mDeBERTa-v3-base-xnli-multilingual-nli-2mil7"


class ParaphraseSettings(Settings):
    model: str = "Qwen/Qwen3-4B-Instruct-2507"
    """The chat model that writes, by Hub id or folder."""
    entailment_models: list[str] = Field(default=[_CHECKER], min_length=1)
    """Models of natural language inference. Each must accept a wording."""
    entailment_threshold: float = Field(default=0.5, gt=0, lt=1)
    """The least probability of entailment, in each direction."""
    embedding_model: str = DEFAULT_EMBEDDING
    """The sentence embedding that measures similarity."""
    similarity_threshold: float = Field(default=0.6, ge=-1, lt=1)
    """The least cosine similarity of a wording to its instruction."""
    per_type: PositiveInt = 6
    """How many wordings of each type to keep for an instruction."""
    near_misses: bool = True
    """Also write near misses: another object or place, the reverse, swapped roles, a negation."""
    test_share: float = Field(default=1 / 3, ge=0, lt=1)
    """The share of them that is reserved for testing."""
    rounds: PositiveInt = 4
    """How many times the model is asked, at most, for one type of one instruction."""
    temperature: PositiveFloat = 0.9
    """Higher gives more varied wordings, and more that are rejected."""
    batch_size: PositiveInt = 12
    """How many requests the model answers at once."""
    device: str | None = None
    """Such as cpu or cuda:1. By default a GPU if there is one."""
    dtype: Literal["auto", "bfloat16", "float32"] = "auto"
    """The writer's precision. By default that of its weights. On many CPUs float32 is faster."""
    seed: int = Field(default=0, ge=0, lt=2**63)
    """Seeds the writing and the split."""
