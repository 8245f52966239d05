"""Tiny random models of the real architectures, with real processors. They need no download."""

import torch
import transformers as hf

from benchmarking.random_backbone import chat_template, new_tokenizer, qwen_processor

FAMILIES = ["smolvlm", "qwen2_5_vl", "qwen3_vl"]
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
        vision_config={
            "hidden_size": 32,
            "intermediate_size": 32,
            "num_hidden_layers": 2,
            "num_attention_heads": 2,
            "image_size": 64,
            "patch_size": 8,
        },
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
    if family == "qwen3_vl":
        config = hf.Qwen3VLConfig(
            text_config={**text, "head_dim": 16, "rope_parameters": _MROPE},
            vision_config={
                **vision,
                "deepstack_visual_indexes": [0, 1],
                "num_position_embeddings": 16,
            },
            tie_word_embeddings=True,  # as in the 2B and 4B models
            **ids,
        )
    else:
        config = hf.Qwen2_5_VLConfig(
            text_config={**text, "rope_parameters": _MROPE},
            vision_config={**vision, "window_size": 16, "fullatt_block_indexes": [1]},
            **ids,
        )
    return config, processor


def save_tiny_backbone(family, folder, writes=None):
    """One that `writes` has a token for each word of that text, and can be sure of its next."""
    words = f"{_WORDS} {writes}" if writes else _WORDS
    config, processor = _smolvlm(words) if family == "smolvlm" else _qwen(family, words)
    torch.manual_seed(0)
    model = hf.AutoModelForImageTextToText.from_config(config)
    if writes:
        model.get_decoder().norm.weight.data *= 6
        if family != "smolvlm":  # a random Qwen's images are far fainter than its words
            *_, last_weight, _ = model.model.visual.merger.parameters()
            last_weight.data *= 12
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return folder
