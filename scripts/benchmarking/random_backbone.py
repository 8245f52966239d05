"""Backbones with random weights and a tokenizer built on the spot, which need no download."""

from pathlib import Path
from typing import Any

import torch
import transformers as hf
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

from densejudge.data_prep.readers import SAMPLE, read_episodes
from densejudge.models.grader.inputs import _MOTION_NAMES
from densejudge.models.reasoner.answer import AnswerFormat
from densejudge.pretrained import chosen_device
from densejudge.train.reasoning.templates import every_sentence

TINY = "random_qwen3_vl_tiny"  # it makes as many tokens of an image as the others
_ROPE = {"rope_type": "default", "rope_theta": 5e6, "mrope_section": [24, 20, 20]}
# The shapes of Qwen/Qwen3-VL-2B-Instruct and -4B-Instruct, from their config.json.
TEXT_SHAPES = {
    "random_qwen3_vl_2b": {
        "hidden_size": 2048,
        "intermediate_size": 6144,
        "num_hidden_layers": 28,
        "num_attention_heads": 16,
    },
    "random_qwen3_vl_4b": {
        "hidden_size": 2560,
        "intermediate_size": 9728,
        "num_hidden_layers": 36,
        "num_attention_heads": 32,
    },
    TINY: {
        "hidden_size": 32,
        "intermediate_size": 64,
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
        "num_key_value_heads": 1,
        "head_dim": 16,
        "rope_parameters": _ROPE | {"mrope_section": [4, 2, 2]},
    },
}
_TEXT = {"num_key_value_heads": 8, "head_dim": 128, "vocab_size": 151936, "rope_parameters": _ROPE}
_VISION = {
    "depth": 24,
    "hidden_size": 1024,
    "intermediate_size": 4096,
    "num_heads": 16,
    "patch_size": 16,
    "num_position_embeddings": 2304,
    "deepstack_visual_indexes": [5, 11, 17],
}
_TINY_VISION = {"depth": 2, "hidden_size": 32, "intermediate_size": 32, "num_heads": 2}
_TINY_VISION |= {"deepstack_visual_indexes": [0]}


def save_random_qwen3_vl(
    name: str, folder: Path, *, layers: int | None = None, with_weights: bool = True
) -> Path:
    # With a token for each of these words, prompts are about as long as the real ones.
    episodes = read_episodes(SAMPLE)
    texts = [AnswerFormat().request, "Start Goal Video How far along is the task now Grade attempt"]
    texts += {e.instruction for e in episodes} | {w.text for e in episodes for w in e.wordings}
    texts += [*_MOTION_NAMES, *every_sentence([])]
    processor, ids = qwen_processor("qwen3_vl", " ".join(sorted(texts)), patch_size=16)
    text = _TEXT | TEXT_SHAPES[name]
    vision = _VISION | {"out_hidden_size": text["hidden_size"]}
    if name == TINY:
        text, vision = text | {"vocab_size": len(processor.tokenizer)}, vision | _TINY_VISION
    if layers is not None:
        text["num_hidden_layers"] = layers
    config = hf.Qwen3VLConfig(
        text_config=text, vision_config=vision, tie_word_embeddings=True, **ids
    )
    config.save_pretrained(folder)
    processor.save_pretrained(folder)
    if with_weights:
        with chosen_device():
            model = hf.AutoModelForImageTextToText.from_config(config, dtype=torch.bfloat16)
        model.save_pretrained(folder)
    return folder


def qwen_processor(family: str, words: str, patch_size: int) -> tuple[Any, dict[str, int]]:
    """The processor, and its special tokens' ids under the names that a config takes."""
    names = ["image_pad", "video_pad", "vision_start", "vision_end"]
    tokenizer = new_tokenizer(words, [f"<|{name}|>" for name in names])
    ids = {
        f"{name.removesuffix('_pad')}_token_id": tokenizer.convert_tokens_to_ids(f"<|{name}|>")
        for name in names
    }
    images = hf.Qwen2VLImageProcessor(
        patch_size=patch_size, size={"shortest_edge": 16**2, "longest_edge": 2048**2}
    )
    template = chat_template(
        "<|im_start|>User:",
        "<|vision_start|><|image_pad|><|vision_end|>",
        "<|im_end|>",
        "<|im_start|>Answer:",
    )
    if family.startswith("qwen3"):
        videos, processor = hf.Qwen3VLVideoProcessor(), hf.Qwen3VLProcessor
    else:
        videos, processor = hf.Qwen2VLVideoProcessor(), hf.Qwen2_5_VLProcessor
    return processor(images, tokenizer, videos, chat_template=template), ids


def chat_template(opening: str, image: str, closing: str, answer: str) -> str:
    return (
        f"{{% for m in messages %}}{opening}{{% for c in m['content'] %}}"
        f"{{% if c['type'] == 'text' %}}{{{{ c['text'] }}}}{{% else %}}{image}{{% endif %}}"
        f"{{% endfor %}}{closing}{{% endfor %}}"
        f"{{% if add_generation_prompt %}}{answer}{{% endif %}}"
    )


def new_tokenizer(words: str, special: list[str], **options: Any) -> hf.PreTrainedTokenizerFast:
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        special_tokens=["<pad>", "<|im_start|>", "<|im_end|>", *special],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator([words], trainer)
    return hf.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, pad_token="<pad>", eos_token="<|im_end|>", **options
    )
