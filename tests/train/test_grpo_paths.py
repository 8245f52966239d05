"""GRPO's faster path is held to its plain one, which is TRL's trainer on the stock model."""

import shutil
from types import SimpleNamespace

import pytest
import torch
from transformers import AutoModelForImageTextToText
from trl import GRPOTrainer
from trl.generation import vllm_generation

from densejudge import UserError, load_judge
from densejudge.models.backbone.packed import PackedBackbone
from densejudge.models.checkpoint import trained_weights
from densejudge.models.hardware import Runtime
from densejudge.train.autoeval_p import main
from densejudge.train.reasoning import arguments
from densejudge.train.reasoning.grpo import ReasonerTrainer
from tests.support.datasets import LEFT, RIGHT
from tests.support.reasoners import FORMAT, grpo
from tests.support.runs import PLAIN_DESCENT, assert_same_weights, history

pytestmark = pytest.mark.cpu

SMALL = PLAIN_DESCENT | {"max_steps": 2, "logging_steps": 1, "num_generations": 4}
SMALL |= {"per_device_train_batch_size": 4, "gradient_accumulation_steps": 2}
UNCUT = {"connector_frames": 0, "answer_vocabulary": False}
WHOLE = UNCUT | {"vision_layers": "none", "language_layers": "none"}


def answers(reasoner, count):
    """Of several lengths, and with several rewards in each group."""
    texts = [("So", "yes"), ("So So So", "no"), ("So", "no"), ("So So", "yes")]
    parts = (FORMAT.parts(reasoning, {"success": word}) for reasoning, word in texts)
    ids = [[id for part in reasoner.tokenize_answer(answer) for id in part] for answer in parts]
    return ids * (count // len(ids))


@pytest.mark.parametrize(
    ("family", "changes"),
    [
        ("qwen3_vl", {"activation_checkpointing": True}),
        ("smolvlm", {"full_fine_tuning": True, "vision_tuning": "last_blocks"}),
    ],
)
def test_the_policy_gives_the_log_probabilities_and_gradients_of_the_plain_path(
    lit_flags, backbones, tmp_path, monkeypatch, family, changes
):
    # TRL's own tokens for a wording that spells a special token are not the judge's.
    wordings = tmp_path / "wordings.csv"
    wordings.write_text(f"instruction,wording\n{LEFT},<image> <|image_pad|>\n{RIGHT},go right")
    log_probabilities, gradients, score = {}, {}, GRPOTrainer._get_per_token_logps_and_entropies

    def scored(trainer, model, input_ids, mask, length, **options):
        result = score(trainer, model, input_ids, mask, length, **options)
        rows = zip(result[0].detach(), mask[:, -length:].bool(), strict=True)
        log_probabilities.setdefault(plain, []).extend(row[kept].sum() for row, kept in rows)
        return result

    def clipped(trainer, *_):
        weights = trained_weights(trainer.reasoner)
        gradients.setdefault(plain, []).append({n: w.grad.clone() for n, w in weights.items()})
        return torch.tensor(0.0)

    monkeypatch.setattr(GRPOTrainer, "_get_per_token_logps_and_entropies", scored)
    monkeypatch.setattr(GRPOTrainer, "_clip_grad_norm", clipped)
    monkeypatch.setattr(
        GRPOTrainer,
        "_generate_single_turn",
        lambda trainer, prompts, *_: (answers(trainer.reasoner, len(prompts)), None, None),
    )
    options = SMALL | UNCUT | changes | {"model": backbones[family], "wordings": wordings}
    options |= {"stages": "grpo", "key_frames": 1, "max_completion_length": 8, "beta": 1}
    for plain in (True, False):
        main(lit_flags(tmp_path / str(plain), plain_grpo=plain, temperature=0.8, **options))

    # The plain path takes a step's rows in another order.
    sums = {
        path: torch.stack(rows).view(4, 8).sort().values for path, rows in log_probabilities.items()
    }
    assert len(sums[True][0].unique()) == 8
    torch.testing.assert_close(sums[False], sums[True], atol=1e-3, rtol=0)
    assert max(gradient.abs().max() for gradient in gradients[True][0].values()) > 1e-3
    torch.testing.assert_close(gradients[False], gradients[True], atol=1e-5, rtol=0)
    assert history(tmp_path / "True", "kl")[-1] > 0


def test_each_pass_of_the_policy_reads_each_prompt_once(lit_flags, biased, tmp_path, monkeypatch):
    read, to_blocks, step = [], PackedBackbone._blocks, ReasonerTrainer.training_step

    def counting(trainer, *args):
        with monkeypatch.context() as patch:
            patch.setattr(
                PackedBackbone, "_blocks", lambda b, p: read.append(len(p)) or to_blocks(b, p)
            )
            return step(trainer, *args)

    monkeypatch.setattr(ReasonerTrainer, "training_step", counting)
    main(
        grpo(
            lit_flags,
            tmp_path,
            biased,
            **SMALL | {"max_steps": 1, "gradient_accumulation_steps": 4},
        )
    )
    assert read == [4, *[1] * 4, *[1] * 4]  # to generate, for the reference, and for the gradient


def test_the_plain_path_samples_with_trls_options_and_resumes(lit_flags, biased, tmp_path):
    options = SMALL | {"save_steps": 1, "repetition_penalty": 1.01, "entropy_coef": 0.01}
    main(grpo(lit_flags, tmp_path / "whole", biased, **options))
    assert history(tmp_path / "whole", "entropy_coef") == [0.01] * 2
    assert min(history(tmp_path / "whole", "rewards/format")) > 0
    assert b"Grade this attempt" in next(tmp_path.glob("whole/completions/*")).read_bytes()
    shutil.copytree(tmp_path / "whole/checkpoint-1", tmp_path / "cut/checkpoint-1")
    main(grpo(lit_flags, tmp_path / "cut", biased, **options, resume_from_checkpoint="latest"))
    assert_same_weights(tmp_path / "whole/checkpoint-2", tmp_path / "cut/checkpoint-2", 1e-6)


def test_the_plain_path_trains_float32_adapters_among_bf16_weights(
    lit_flags, biased, tmp_path, monkeypatch
):
    """As on a GPU."""
    monkeypatch.setattr(Runtime, "language_dtype", torch.bfloat16)
    main(grpo(lit_flags, tmp_path, biased, **SMALL, plain_grpo=True))
    first, second = history(tmp_path, "kl")
    assert first < 1e-4 < second


def test_the_plain_path_trains_on_a_cpu_with_fast_bf16(lit_flags, backbones, tmp_path):
    """SmolVLM's own forward pass fails if its tower has another dtype than its embeddings."""
    options = SMALL | UNCUT | {"max_steps": 1, "model": backbones["smolvlm"], "bf16": True}
    main(grpo(lit_flags, tmp_path, None, **options, plain_grpo=True))
    assert history(tmp_path, "kl") == [pytest.approx(0, abs=1e-3)]


def test_trl_sends_vllm_the_judges_prompts_and_its_merged_weights_under_the_stock_names(
    lit_flags, backbones, tmp_path, monkeypatch
):
    """vLLM needs a GPU, so a stand-in takes its place behind TRL's own code."""
    engines = []

    class StandIn:
        def __init__(self, model, gpu_memory_utilization, **_):
            self.stock = AutoModelForImageTextToText.from_pretrained(model)
            self.memory, self.loaded, self.prompts = gpu_memory_utilization, set(), []
            worker = SimpleNamespace(model_runner=SimpleNamespace(model=self))
            self.llm_engine = SimpleNamespace(model_executor=SimpleNamespace(driver_worker=worker))
            engines.append(self)

        def load_weights(self, weights):
            for name, weight in weights:
                self.stock.get_parameter(name).data.copy_(weight)
                self.loaded.add(name)

        def reset_prefix_cache(self):
            pass

        def generate(self, prompts, **_):
            self.prompts += prompts
            return list(map(output, prompts, answers(judge.model, len(prompts))))

    def output(prompt, ids):
        chances = [{id: SimpleNamespace(logprob=-5.0, rank=1)} for id in ids]
        completion = SimpleNamespace(token_ids=ids, logprobs=chances)
        return SimpleNamespace(prompt_token_ids=prompt["prompt_token_ids"], outputs=[completion])

    for module in (arguments, vllm_generation):
        monkeypatch.setattr(module, "is_vllm_available", lambda min_version=None: not min_version)
    for name, value in {"LLM": StandIn, "SamplingParams": dict}.items():
        monkeypatch.setattr(vllm_generation, name, value, raising=False)
    monkeypatch.setattr(vllm_generation, "os", SimpleNamespace(environ={}))
    monkeypatch.setattr(vllm_generation, "ensure_master_addr_port", lambda: None)
    options = WHOLE | {"model": backbones["qwen3_vl"], "key_frames": 1, "max_completion_length": 60}
    main(lit_flags(tmp_path / "start", stages="warmup", max_steps=1, **options))
    judge = load_judge(tmp_path / "start")
    vllm = {"use_vllm": True, "vllm_gpu_memory_utilization": 0.2, "save_steps": 1}
    vllm |= {"vllm_importance_sampling_correction": False, "learning_rate": 0.5}
    main(grpo(lit_flags, tmp_path / "run", tmp_path / "start", **SMALL | vllm))

    [engine], stepped = engines, load_judge(tmp_path / "run/checkpoint-1").model.backbone
    assert (engine.memory, len(engine.prompts)) == (0.2, 16)
    assert engine.loaded == dict(engine.stock.named_parameters()).keys()
    assert len(engine.prompts[0]["multi_modal_data"]["image"]) == 2
    ids = torch.tensor([judge.model.backbone.processor.text_ids("move the block")])
    in_vllm, trained, at_first = (
        model(input_ids=ids).logits
        for model in (engine.stock, stepped.model, judge.model.backbone.model)
    )
    torch.testing.assert_close(in_vllm, trained, atol=1e-5, rtol=0)
    assert (trained - at_first).abs().max() > 1e-3

    changes = {"model": backbones["smolvlm"], "image_size": 48, "use_vllm": True}
    with pytest.raises(UserError, match="vLLM would resize or tile an image of 48 pixels"):
        main(lit_flags(tmp_path / "other", **options | changes))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"use_vllm": True}, "use_vllm: .* the connector gives soft tokens.*--connector_frames 0"),
        ({"repetition_penalty": 1.1}, "repetition_penalty: .* soft tokens"),
        ({"plain_grpo": True, "connector_frames": 0}, "plain_grpo: .*--answer_vocabulary false"),
        (UNCUT | {"use_vllm": True}, "vLLM loads the whole model.*--language_layers none"),
        (WHOLE | {"use_vllm": True}, r"vLLM is not installed. Run pip install 'trl\[vllm\]'"),
        ({"steps_per_generation": 2}, "steps_per_generation does not apply, since each step"),
    ],
)
def test_a_path_that_cannot_work_is_refused_before_anything_loads(
    flags, tmp_path, monkeypatch, changes, message
):
    monkeypatch.setattr(arguments, "is_vllm_available", lambda: False)
    absent = {"model": tmp_path / "no model", "data": tmp_path / "no data"}
    with pytest.raises(UserError, match=message):
        main(flags(tmp_path / "run", frames_per_example=None, **absent, **changes))
    assert not [*tmp_path.iterdir()]
