"""What a judge is made of and how it builds its inputs. All of this is saved in its checkpoint."""

from typing import Literal

from pydantic import (
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationInfo,
    field_validator,
)

from densejudge.settings import Settings


class ImageSettings(Settings):
    """What every trained judge has, with a backbone or without."""

    image_size: int = Field(448, ge=16, le=2048)
    """Images are resized to a square of about this side: the nearest that the backbone takes."""

    @property
    def tunes_vision(self) -> bool:
        """Whether training changes the features of an image."""
        return False


class BackboneSettings(ImageSettings):
    model: str = "Qwen/Qwen3-VL-4B-Instruct"
    """The backbone: an instruction-tuned image-text model of transformers, by Hub id or folder."""
    revision: str | None = None
    """The backbone's revision on the Hub. By default the newest, which is then recorded."""
    max_cameras: int = Field(3, ge=1, le=3)
    """How many of an episode's cameras are used."""
    vision_layers: PositiveInt | None = None
    """Keep only this many layers of the vision tower. By default all."""
    language_layers: PositiveInt | None = None
    """Keep only this many layers of the language model. By default all."""
    route_instructions: bool = False
    """Show the backbone the trained instruction that a text means, and give no verdict if none."""
    lora_rank: NonNegativeInt = 16
    """The rank of the adapters. 0 leaves the language model frozen."""
    lora_alpha: PositiveFloat = 32
    """The adapters' output is scaled by lora_alpha / lora_rank."""
    full_fine_tuning: bool = False
    """Train the language model's layers themselves, in place of adapters."""
    vision_tuning: Literal["frozen", "lora", "last_blocks", "full"] = "frozen"
    """How the vision tower trains. Any but `frozen` encodes each image again at every step."""
    vision_tuned_blocks: PositiveInt = 2
    """How many of the tower's blocks train under `last_blocks`."""

    @field_validator("vision_tuning")
    @classmethod
    def _lora_needs_a_rank(cls, tuning: str, info: ValidationInfo) -> str:
        if tuning == "lora" and info.data.get("lora_rank") == 0:
            raise ValueError("lora_rank is 0. Raise it, or choose last_blocks")
        return tuning

    @property
    def tunes_vision(self) -> bool:
        return self.vision_tuning != "frozen"

    @property
    def tunes_language(self) -> bool:
        return self.full_fine_tuning or self.lora_rank > 0
