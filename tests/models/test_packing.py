from dataclasses import replace

import numpy as np
import pytest
import torch

from densejudge import UserError
from densejudge.models.backbone import load_backbone
from densejudge.models.packing import Prompt, read_branches, read_in_turn
from densejudge.models.settings import BackboneSettings
from densejudge.models.writing import write_replies

IMAGES = list(np.random.default_rng(0).integers(0, 256, (7, 32, 32, 3), np.uint8))


def load(folder, **settings):
    settings = BackboneSettings(model=str(folder), **{"image_size": 32, **settings})
    return load_backbone(settings, torch.device("cpu")).eval()


def in_float32(backbone):
    backbone.model.float()
    return backbone


def stock_inputs(backbone, pieces):
    """One whole message through the family's own processor."""
    content = [
        {"type": "text", "text": p} if isinstance(p, str) else {"type": "image"} for p in pieces
    ]
    processor = backbone.processor
    text = processor.apply_chat_template(
        [{"role": "user", "content": content}], add_generation_prompt=True
    )
    images = [piece for piece in pieces if not isinstance(piece, str)]
    return processor(text=[text], images=[images], return_tensors="pt")


def stock_pass(backbone, pieces):
    inputs = stock_inputs(backbone, pieces)
    hidden = backbone.model.model(**inputs).last_hidden_state[0]
    return hidden[-1], hidden[inputs["input_ids"][0] == backbone.image_token_id][-4:]


@torch.no_grad()
def test_a_shared_context_equals_separate_passes_of_the_stock_model(backbone):
    model = in_float32(load(backbone))
    a, b, c, d, e, f, g = IMAGES
    prompts = [
        Prompt("short", [a], [[b]]),
        Prompt("move the block", [a, "Goal", b, "now"], [[c], [d, "wrist", e], [f], [c]]),
        Prompt("left", [g], [[a]]),
    ]
    packed = read_branches(model, prompts)
    alone = [
        stock_pass(model, [f" {p.task}", *p.context, *branch])
        for p in prompts
        for branch in p.branches
    ]
    answers, images = map(torch.stack, zip(*alone, strict=True))
    assert (answers[1] - answers[3]).abs().max() > 1e-3
    torch.testing.assert_close(packed.answer, answers, atol=2e-5, rtol=0)
    torch.testing.assert_close(packed.image.flatten(1, 2), images, atol=2e-5, rtol=0)


def test_an_instruction_cannot_smuggle_in_an_image_token(backbone):
    model = load(backbone)
    spelt = model.processor.image_token
    assert model.special_tokens(spelt) == [model.image_token_id]
    assert model.image_token_id not in model.text_tokens(f"press {spelt} now")


@torch.no_grad()
def test_branches_read_in_turn_give_what_they_give_in_one_pass(backbone):
    model, (a, b, *others) = load(backbone), IMAGES
    prompt = Prompt("move the block", [a, "now"], [[b, "wrist", image] for image in others])
    together, parts = read_branches(model, [prompt]), list(read_in_turn(model, prompt, 2))
    assert len(parts) == 3
    for whole, pieces in zip(together, zip(*parts, strict=True), strict=True):
        torch.testing.assert_close(torch.cat(pieces), whole, atol=2e-5, rtol=0)


def test_only_adapters_of_the_language_model_train_and_in_float32(backbone):
    model = load(backbone)
    trained = {name: w for name, w in model.named_parameters() if w.requires_grad}
    assert len(trained) == 3 * 7 * 2
    assert all(name.startswith("language.") and "lora_" in name for name in trained)
    assert {weight.dtype for weight in trained.values()} == {torch.float32}


def test_each_distinct_image_is_encoded_once(backbone):
    model, encoded = load(backbone), []
    tower = model.model.model.get_submodule(model.vision_paths[0])
    tower.register_forward_hook(lambda *_: encoded.append(1))
    first = model.encode([IMAGES[0], IMAGES[1], IMAGES[0].copy()])
    second = model.encode([IMAGES[1], IMAGES[2]])
    assert len(encoded) == 3
    assert torch.equal(first[1], second[0])


@torch.no_grad()
def test_a_shortened_backbone_runs_at_the_nearest_size_it_takes(backbone):
    model = load(backbone, image_size=50, vision_layers=1, language_layers=1)
    image = np.zeros((48, 48, 3), np.uint8)
    assert (model.image_size, len(model.language.layers)) == (48, 1)
    assert read_branches(model, [Prompt("a", [image], [[image]])]).image.shape == (1, 3, 3, 32)


def test_another_family_is_refused_by_name(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "llava"}')
    with pytest.raises(UserError, match=r"llava model.*qwen3_vl"):
        load(tmp_path)


@torch.no_grad()
def test_replies_written_together_are_those_that_the_stock_model_writes_alone(backbone):
    model = in_float32(load(backbone))
    a, b, c, *_ = IMAGES
    prompts = [Prompt("short", [a], [[]]), Prompt("move the block", [b, "Goal", c, "now"], [[]])]
    alone = []
    for prompt in prompts:
        inputs = stock_inputs(model, [f" {prompt.task}", *prompt.context])
        written = model.model.generate(
            **inputs, max_new_tokens=12, do_sample=False, eos_token_id=-1
        )
        alone.append(written[0, -12:].tolist())
    # One reply stops early, so that the other goes on in a smaller batch.
    stop = next(token for token in alone[0][2:] if token not in alone[1])
    model.stop_tokens = [stop]
    short = alone[0][: alone[0].index(stop) + 1]
    assert len(short) < 12
    assert write_replies(model, prompts, [0, 1, 0], most_tokens=12) == [short, alone[1], short]


@torch.no_grad()
def test_a_tint_is_the_same_in_writing_a_reply_and_in_reading_it(backbone):
    model = in_float32(load(backbone))
    plain = Prompt("left", IMAGES[:1], [[]])
    prompts = [plain, replace(plain, tint=torch.linspace(-1, 1, model.hidden_size) / 4)]
    replies = write_replies(model, prompts, [0, 1], most_tokens=8)
    answered = [replace(p, replies=[reply]) for p, reply in zip(prompts, replies, strict=True)]
    likeliest = model.next_token_logits(read_branches(model, answered).reply).argmax(1)
    assert replies[0] != replies[1]
    assert likeliest.tolist() == replies[0] + replies[1]


@torch.no_grad()
def test_sampling_follows_the_models_distribution_at_that_temperature(backbones):
    model, prompts = load(backbones["smolvlm"]), [Prompt("short", IMAGES[:1], [[]])]
    chances = (model.next_token_logits(read_branches(model, prompts).answer[0]) / 0.2).softmax(0)
    options = {"most_tokens": 1, "temperature": 0.2, "draws": torch.linspace(0, 1, 2000)[:, None]}
    drawn = torch.tensor(write_replies(model, prompts, [0] * 2000, **options))
    assert chances.max() > 0.05
    shares = drawn[:, 0].bincount(minlength=len(chances)) / 2000
    torch.testing.assert_close(shares, chances, atol=0.002, rtol=0)


@torch.no_grad()
def test_vectors_stand_in_for_the_embeddings_of_words(backbone):
    model = load(backbone)
    vectors = model.language.get_input_embeddings()(torch.tensor(model.text_tokens("Goal now")))
    as_text, as_vectors = (
        read_branches(model, [Prompt("left", [IMAGES[0], piece], [[IMAGES[1]]])]).answer
        for piece in ("Goal now", vectors)
    )
    torch.testing.assert_close(as_vectors, as_text)


def test_fully_tuned_layers_in_float32_run_among_frozen_weights_in_bf16(backbone):
    """As on a GPU, where only what trains is kept in float32."""
    model = load(backbone, full_fine_tuning=True)
    prompts = [Prompt("left", [IMAGES[0]], [[IMAGES[1]]])]
    exact = read_branches(model, prompts).answer
    for weight in model.parameters():
        weight.data = weight.data if weight.requires_grad else weight.data.bfloat16()
    mixed = read_branches(model, prompts).answer
    torch.testing.assert_close(mixed.float(), exact, atol=0.15, rtol=0)
    mixed.sum().backward()
    trained = {name for name, weight in model.named_parameters() if weight.grad is not None}
    assert trained == {f"language.layers.{n}" for n, _ in model.language.layers.named_parameters()}
    assert write_replies(model, prompts, [0], most_tokens=2)[0]
