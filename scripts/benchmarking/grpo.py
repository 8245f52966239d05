"""A GRPO step, against TRL's stock trainer on the same prompts and the same number of tokens."""

from collections.abc import Iterator
from statistics import mean
from unittest.mock import patch

from datasets import Dataset
from peft import LoraConfig
from PIL import Image
from trl import GRPOConfig, GRPOTrainer

from benchmarking.bench import (
    Bench,
    Line,
    answers_of_full_length,
    message,
    script,
    step_seconds,
    with_caches,
)
from densejudge.compatibility import CHECKPOINTING
from densejudge.models.backbone import parts
from densejudge.models.backbone.backbone import Backbone
from densejudge.models.backbone.prompt import Prompt
from densejudge.models.hardware import has_fast_bf16
from densejudge.pretrained import chosen_device

GROUP = 4


def measure(bench: Bench) -> Iterator[Line]:
    steps, tokens = (1, 8) if bench.quick else (3, 48)
    shared = {
        "num_generations": GROUP,
        "per_device_train_batch_size": 8,
        "max_completion_length": tokens,
        "beta": 0.04,
        CHECKPOINTING: False,
    }
    # The paper's inputs are only text and images, so the stock trainer can be given them too.
    recipe = {"config": "smolvlm2_cpu", "stages": "grpo", "inputs": "paper"}
    flags = bench.flags(**recipe, **shared)
    with (
        answers_of_full_length(bench),
        patch.object(
            Backbone, "generate", autospec=True, side_effect=Backbone.generate
        ) as generate,
        with_caches(bench.empty_cache),
    ):
        ours = mean(step_seconds(script("autoeval_p", flags), steps))
        prompts = [prompt for call in generate.call_args_list for prompt in call.args[1][::GROUP]]
        stock = mean(step_seconds(_stock_trainer(bench, prompts, shared).train, steps))
    yield Line(
        "A stock GRPO step, over ours",
        stock / ours,
        "≥ 2",
        f"{stock:.1f} s against {ours:.1f} s for 8 answers of {tokens} tokens, on new images",
    )


def _stock_trainer(bench: Bench, prompts: list[Prompt], shared: dict[str, object]) -> GRPOTrainer:
    model, processor = bench.stock()
    rows = [
        {
            "prompt": message([f" {prompt.instruction}", *prompt.context]),
            "images": [Image.fromarray(p) for p in prompt.context if not isinstance(p, str)],
        }
        for prompt in prompts
    ]
    device = chosen_device()
    arguments = GRPOConfig(
        output_dir=str(bench.new_folder()),
        use_cpu=device.type == "cpu",
        bf16=has_fast_bf16(device),
        shuffle_dataset=False,
        report_to="none",
        disable_tqdm=True,
        **shared,
    )
    targets = parts.linear_names(parts.language_layers(model))
    lora = LoraConfig(
        r=bench.backbone.lora_rank,
        target_modules=rf".*(text|language)_model.*\.({'|'.join(targets)})",
    )
    return GRPOTrainer(
        model,
        lambda completions, **_: [float(at % 2) for at in range(len(completions))],
        arguments,
        Dataset.from_list(rows),
        processing_class=processor,
        peft_config=lora,
    )
