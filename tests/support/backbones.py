"""Tiny random models of the real architectures, with real processors. They need no download."""

from functools import partial

import torch
import transformers as hf

from benchmarking.random_backbone import chat_template, new_tokenizer, qwen_processor
from densejudge.models.backbone.loading import load_backbone
from densejudge.models.hardware import Runtime
from densejudge.models.settings import BackboneSettings

FAMILIES = ["smolvlm", "qwen2_5_vl", "qwen3_vl"]  # most tests run on each of these
PACKED_FAMILIES = [*FAMILIES, "qwen3_vl_moe"]
PLAIN_FAMILIES = ["qwen3_5", "gemma3"]  # with linear attention, and with a sliding window
ALL_FAMILIES = [*PACKED_FAMILIES, *PLAIN_FAMILIES]
IMAGE_SIZE = 32  # 2 x 2 tokens in every family

_WORDS = "Task Start Goal How far along is the task now move block to the left right wrist User"
_TEXT = {
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 3,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "initializer_range": 0.1,  # large enough that attention, and so position, matters
}
_SIGLIP = {
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "patch_size": 8,
}
_MROPE = {"rope_type": "default", "rope_theta": 100.0, "mrope_section": [2, 3, 3]}


def _smolvlm(words):
    tokenizer = new_tokenizer(
        words, ["<image>", "<fake_token_around_image>", "<global-img>", "<end_of_utterance>"]
    )
    size = {"longest_edge": IMAGE_SIZE}
    processor = hf.SmolVLMProcessor(
        hf.SmolVLMImageProcessor(do_image_splitting=False, size=size, max_image_size=size),
        tokenizer,
        hf.SmolVLMVideoProcessor(),
        image_seq_len=4,
        chat_template=chat_template(
            "<|im_start|>User:", "<image>", "<end_of_utterance>", "Answer:"
        ),
    )
    config = hf.SmolVLMConfig(
        text_config={**_TEXT, "model_type": "llama", "vocab_size": len(tokenizer)},
        vision_config={**_SIGLIP, "image_size": 64},
        scale_factor=2,
        image_token_id=tokenizer.convert_tokens_to_ids("<image>"),
        pad_token_id=tokenizer.pad_token_id,
    )
    return config, processor


def _qwen(family, words):
    processor, ids = qwen_processor(family, words, patch_size=8)
    text = {**_TEXT, "vocab_size": len(processor.tokenizer), "bos_token_id": 1, "eos_token_id": 2}
    vision = {"depth": 2, "hidden_size": 32, "intermediate_size": 32, "num_heads": 2}
    vision |= {"out_hidden_size": 32, "patch_size": 8}
    if family == "qwen2_5_vl":
        config = hf.Qwen2_5_VLConfig(
            text_config={**text, "rope_parameters": _MROPE},
            vision_config={**vision, "window_size": 16, "fullatt_block_indexes": [1]},
            **ids,
        )
        return config, processor

    text |= {"head_dim": 16, "rope_parameters": _MROPE}
    vision |= {"num_position_embeddings": 16}
    if family == "qwen3_5":
        text |= {
            "layer_types": ["linear_attention", "full_attention", "linear_attention"],
            "rope_parameters": _MROPE | {"partial_rotary_factor": 1.0},
            **{f"linear_{part}_head_dim": 16 for part in ("key", "value")},
            **{f"linear_num_{part}_heads": 2 for part in ("key", "value")},
        }
    else:
        vision |= {"deepstack_visual_indexes": [0, 1]}
    if family == "qwen3_vl_moe":
        text |= {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16}
    config = hf.AutoConfig.for_model(
        family,
        text_config=text,
        vision_config=vision,
        tie_word_embeddings=family == "qwen3_vl",  # as in the 2B and 4B models
        **ids,
    )
    return config, processor


def _gemma3(words):
    marks = {
        "boi_token": "<start_of_image>",
        "eoi_token": "<end_of_image>",
        "image_token": "<image_soft_token>",
    }
    special = [*marks.values(), "<end_of_turn>"]
    tokenizer = new_tokenizer(words, special, extra_special_tokens=marks)
    processor = hf.Gemma3Processor(
        hf.Gemma3ImageProcessor(size={"height": IMAGE_SIZE, "width": IMAGE_SIZE}),
        tokenizer,
        chat_template("<|im_start|>User:", "<start_of_image>", "<end_of_turn>", "Answer:"),
        image_seq_length=4,
    )
    config = hf.Gemma3Config(
        text_config={
            **_TEXT,
            "vocab_size": len(tokenizer),
            "head_dim": 16,
            "query_pre_attn_scalar": 16,
            "sliding_window": 8,
            "layer_types": ["sliding_attention", "full_attention", "sliding_attention"],
        },
        vision_config={**_SIGLIP, "image_size": IMAGE_SIZE, "vision_use_head": False},
        mm_tokens_per_image=4,
        initializer_range=0.1,
        **{f"{name}_index": tokenizer.convert_tokens_to_ids(mark) for name, mark in marks.items()},
        tie_word_embeddings=False,  # or a random model would only repeat its last token
    )
    return config, processor


def save_tiny_backbone(family, folder, writes=None, phrases=()):
    """One that `writes` has a token for each word of that text, and can be sure of its next.

    Each of `phrases` is one token, which makes answers quick to generate.
    """
    words = f"{_WORDS} {writes}" if writes else _WORDS
    build = {"smolvlm": _smolvlm, "gemma3": _gemma3}.get(family, partial(_qwen, family))
    config, processor = build(words)
    config.get_text_config().vocab_size += processor.tokenizer.add_tokens(list(phrases))
    torch.manual_seed(0)
    model = hf.AutoModelForImageTextToText.from_config(config)
    if family == "gemma3":  # its projector starts at zero, and would hide the images
        torch.nn.init.normal_(model.model.multi_modal_projector.mm_input_projection_weight, std=0.1)
    if writes:
        # These two families multiply by 1 + weight, and the others by weight.
        model.get_decoder().norm.weight.data.fill_(5 if family in PLAIN_FAMILIES else 6)
        if family.startswith("qwen"):  # a random Qwen's images are far fainter than its words
            *_, last_weight, _ = model.model.visual.merger.parameters()
            last_weight.data *= 36 if family == "qwen3_vl" else 12
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return folder


def save_tiny_dino(folder):
    torch.manual_seed(0)
    shape = {"hidden_size": 16, "num_hidden_layers": 3, "num_attention_heads": 1, "mlp_ratio": 1}
    config = hf.Dinov2Config(**shape, image_size=32, patch_size=2, initializer_range=0.1)
    hf.Dinov2Model(config).save_pretrained(folder)
    return folder


def load(folder, runtime=None, **settings):
    """A backbone in float32 on the CPU. `runtime` has changes to that."""
    settings = BackboneSettings(model=str(folder), **{"image_size": IMAGE_SIZE, **settings})
    runtime = Runtime(**{"device": torch.device("cpu"), "cpu_bf16": False, **(runtime or {})})
    return load_backbone(settings, runtime).eval()
