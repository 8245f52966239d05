"""The plain path is held to the stock model, and the packed path to the plain one."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from transformers import AutoModelForImageTextToText

from densejudge import UserError
from densejudge.models.backbone.attention import SharedCache
from densejudge.models.backbone.backbone import Backbone
from densejudge.models.backbone.packed import PackedBackbone
from densejudge.models.backbone.prompt import Prompt
from densejudge.models.backbone.sampling import Sampling
from densejudge.models.checkpoint import trained_weights
from tests.support.backbones import ALL_FAMILIES, PACKED_FAMILIES, load

IMAGES = list(np.random.default_rng(0).integers(0, 256, (7, 32, 32, 3), np.uint8))
A, B, C, D, E, F, G = IMAGES
PROMPTS = [
    Prompt("short", [A], [[B]]),
    Prompt("move the block", [A, "Goal", B, "now"], [[C], [D, "wrist", E], [F], [C]]),
    Prompt("left", [G], [[A]]),
]
QUESTIONS = [Prompt("short", [A], [[]]), Prompt("move the block", [B, "Goal", C, "now"], [[]])]
PLAIN = {"packing": False}
EACH_PATH = [(family, PLAIN) for family in ALL_FAMILIES] + [(f, {}) for f in PACKED_FAMILIES]


@pytest.fixture(params=EACH_PATH, ids=lambda path: f"{path[0]}-{'plain' if path[1] else 'packed'}")
def load_each(request, backbones):
    family, path = request.param
    return lambda runtime={}, **settings: load(backbones[family], path | runtime, **settings)


def assert_equal(actual, expected):
    torch.testing.assert_close(actual, expected, atol=2e-5, rtol=0)


def stock_inputs(backbone, pieces):
    """One whole message through the family's own processor."""
    content = [
        {"type": "text", "text": p} if isinstance(p, str) else {"type": "image"} for p in pieces
    ]
    processor = backbone.processor.processor
    text = processor.apply_chat_template(
        [{"role": "user", "content": content}], add_generation_prompt=True
    )
    images = [piece for piece in pieces if not isinstance(piece, str)]
    return processor(text=[text], images=[images], return_tensors="pt")


def stock_pass(backbone, pieces):
    inputs = stock_inputs(backbone, pieces)
    hidden = backbone.model.model(**inputs).last_hidden_state[0]
    return hidden[-1], hidden[inputs["input_ids"][0] == backbone.model.config.image_token_id][-4:]


@torch.no_grad()
def test_a_batch_equals_separate_passes_of_the_stock_model(load_each):
    backbone = load_each()
    states = backbone.hidden_states(PROMPTS)
    alone = [
        stock_pass(backbone, [f" {p.instruction}", *p.context, *branch])
        for p in PROMPTS
        for branch in p.branches
    ]
    last_tokens, images = map(torch.stack, zip(*alone, strict=True))
    assert (last_tokens[1] - last_tokens[3]).abs().max() > 1e-3
    assert_equal(states.last_token, last_tokens)
    assert_equal(states.image.flatten(1, 2), images)


@pytest.mark.parametrize("family", PACKED_FAMILIES)
@pytest.mark.parametrize("tuning", ["frozen", "full"])
def test_the_packed_path_gives_the_states_and_gradients_of_the_plain_one(backbones, family, tuning):
    soft = torch.randn(2, 32, generator=torch.manual_seed(0))
    results = []
    for path, expected in ((PLAIN, Backbone), ({}, PackedBackbone)):
        backbone = load(backbones[family], path, full_fine_tuning=True, vision_tuning=tuning)
        assert type(backbone) is expected
        completions = [[9, backbone.processor.image_token_id, 10], [11]]  # as sampling may give
        answered = Prompt("left", [A, soft, "now"], [[], []], completions)
        states = backbone.hidden_states([*PROMPTS, answered])
        sum(part.sin().mean() for part in states).backward()
        gradients = {name: weight.grad for name, weight in trained_weights(backbone).items()}
        assert all(gradient is not None for gradient in gradients.values())
        results.append((states, gradients, backbone.image_features([A, B])))
    assert_equal(*results)


@torch.no_grad()
def test_branches_in_chunks_give_what_they_give_in_one_pass(load_each):
    backbone = load_each()
    prompt = Prompt("move the block", [A, "now"], [[B, "wrist", image] for image in IMAGES[2:]])
    chunks = list(backbone.hidden_states_in_chunks(prompt, 2))
    assert len(chunks) >= 3
    for whole, parts in zip(
        backbone.hidden_states([prompt]), zip(*chunks, strict=True), strict=True
    ):
        assert_equal(torch.cat(parts), whole)


@torch.no_grad()
def test_an_instruction_that_spells_a_special_token_stays_text(load_each):
    backbone = load_each()
    processor = backbone.processor
    spelt = processor.tokenizer.convert_ids_to_tokens(processor.image_token_id)
    text = f"press {spelt} and <|densejudge_text|> now"
    assert processor.markup_ids(spelt) == [processor.image_token_id]
    assert processor.tokenizer.decode(processor.text_ids(text), skip_special_tokens=True) == text
    states = backbone.hidden_states([Prompt(text, [A], [[B]])])
    assert states.instruction.shape[1] == len(processor.instruction_ids(text))


def test_the_packed_pass_has_no_padding_and_attends_only_within_a_branch_and_its_context(
    backbones, monkeypatch
):
    backbone, rows, cells = load(backbones["qwen3_vl"], language_layers=1), [], []
    backbone.image_features(IMAGES)  # so that the tower's attention is not counted
    attend = torch.nn.functional.scaled_dot_product_attention

    def counted(query, key, *args, **options):
        cells.append(len(query) * query.shape[2] * key.shape[2])
        return attend(query, key, *args, **options)

    monkeypatch.setattr(torch.nn.functional, "scaled_dot_product_attention", counted)
    monkeypatch.setattr(  # torch's own stand-in for a mask knows only the function it replaced
        "densejudge.models.backbone.attention.causal_lower_right",
        lambda queries, keys: torch.ones(queries, keys).tril(keys - queries).bool(),
    )
    backbone.language.norm.register_forward_hook(lambda *call: rows.append(call[2].shape[:2]))
    backbone.hidden_states(PROMPTS)

    lengths = [
        [
            stock_inputs(backbone, [f" {p.instruction}", *p.context, *branch])["input_ids"].numel()
            for branch in p.branches
        ]
        for p in PROMPTS
    ]
    context = len(backbone._blocks(PROMPTS)[1][0])
    [short], shared, [left] = lengths
    assert rows == [(1, short + left + sum(shared) - 3 * context)]
    branches = sum((length - context) * length for length in shared)
    assert sum(cells) == short**2 + left**2 + context**2 + branches


@torch.no_grad()
def test_generation_reads_and_caches_a_prompt_once_and_runs_no_adapter(backbones, monkeypatch):
    packed, plain = (load(backbones["qwen3_vl"], path) for path in ({}, PLAIN))
    for weight in trained_weights(packed).values():
        weight.normal_(std=0.1)
    plain.load_state_dict(packed.state_dict())
    before = {name: weight.clone() for name, weight in packed.state_dict().items()}
    prompts = [QUESTIONS[0]] * 3 + [QUESTIONS[1]] * 5
    sampling = Sampling(6, torch.rand(8, 6, generator=torch.manual_seed(0)))
    with monkeypatch.context() as no_room:
        no_room.setattr("densejudge.models.backbone.backbone.MERGED_SHARE", 0)
        unmerged = plain.generate(prompts, sampling)

    tokens, caches, adapters, start_step = [], [], [], SharedCache.start_step
    monkeypatch.setattr(
        SharedCache, "start_step", lambda c, rows: caches.append(c) or start_step(c, rows)
    )
    layer = packed.language.layers[0]
    layer.register_forward_hook(lambda *call: tokens.append(call[2].shape[:2].numel()))
    layer.mlp.up_proj.register_forward_hook(lambda *_: adapters.append(1))
    assert packed.generate(prompts, sampling) == unmerged
    assert unmerged != load(backbones["qwen3_vl"]).generate(prompts, sampling)
    lengths = [sum(map(len, blocks)) for blocks in packed._blocks(QUESTIONS)]
    assert tokens[:2] == [sum(lengths), 8]
    assert caches[0]._layers[0][0].shape == (2, 1, max(lengths) + 5 * 5, 16)
    assert not adapters
    torch.testing.assert_close(packed.state_dict(), before, atol=0, rtol=0)


def test_a_prompts_samples_stay_in_one_chunk_if_they_fit(backbones):
    backbone = load(backbones["qwen3_vl"])
    prompts = [prompt for prompt in (*QUESTIONS, replace(QUESTIONS[0])) for _ in range(4)]
    [(_, whole)] = backbone.generation_chunks(prompts, 50)
    chunks = backbone.generation_chunks(prompts, 50, budget=whole - 1)
    assert [rows for rows, _ in chunks] == [slice(0, 8), slice(8, 12)]


@torch.no_grad()
@pytest.mark.parametrize("family", ["qwen2_5_vl", "qwen3_vl", "qwen3_5"])
def test_qwens_patches_are_embedded_as_the_stock_model_does_with_no_convolution(
    backbones, family, monkeypatch
):
    stock = AutoModelForImageTextToText.from_pretrained(backbones[family]).model.visual.patch_embed
    ours = load(backbones[family]).model.model.visual.patch_embed
    patches = torch.randn(5, 3 * 2 * 8 * 8)
    expected = stock(patches)
    monkeypatch.delattr(torch.nn.functional, "conv3d")
    assert_equal(ours(patches), expected)
    assert ours.state_dict().keys() == stock.state_dict().keys()


def test_by_default_only_adapters_of_the_language_model_train_and_in_float32(backbone):
    trained = trained_weights(load(backbone, {"cpu_bf16": True}))
    assert len(trained) == 3 * 7 * 2
    assert all(name.startswith("language.") and "lora_" in name for name in trained)
    assert {weight.dtype for weight in trained.values()} == {torch.float32}


def test_each_distinct_image_is_encoded_once(load_each):
    backbone, encoded = load_each(), []
    backbone.model.get_encoder(modality="image").register_forward_hook(lambda *_: encoded.append(1))
    first, second = backbone.image_features([A, B, A.copy()]), backbone.image_features([B, C])
    assert len(encoded) == 3
    assert torch.equal(first[1], second[0])


@torch.no_grad()
def test_a_shortened_backbone_runs_at_the_nearest_size_it_takes(load_each):
    backbone = load_each(image_size=50, vision_layers=1, language_layers=2)
    resizes_itself = backbone.model.config.model_type == "gemma3"
    assert (backbone.image_size, len(backbone.language.layers)) == (50 if resizes_itself else 48, 2)
    image, side = np.zeros((backbone.image_size,) * 2 + (3,), np.uint8), 2 if resizes_itself else 3
    prompt = Prompt("a", [image], [[image]])
    assert backbone.hidden_states([prompt]).image.shape == (1, side, side, 32)
    assert backbone.generate([prompt], Sampling(2))[0]


@torch.no_grad()
def test_completions_in_a_batch_are_those_that_the_stock_model_writes_alone(load_each):
    backbone, alone = load_each(), []
    for prompt in QUESTIONS:
        inputs = stock_inputs(backbone, [f" {prompt.instruction}", *prompt.context])
        ids = backbone.model.generate(**inputs, max_new_tokens=12, do_sample=False)
        alone.append(ids[0, -12:].tolist())
    # One stops early, so that the other goes on without it.
    stop = next(token for token in alone[0][2:] if token not in alone[1])
    backbone.processor.stop_token_ids = [stop]
    short = alone[0][: alone[0].index(stop) + 1]
    assert len(short) < 12
    assert backbone.generate([*QUESTIONS, QUESTIONS[0]], Sampling(12)) == [short, alone[1], short]


@torch.no_grad()
def test_generation_keeps_to_its_memory_in_chunks_that_change_no_completion(load_each, monkeypatch):
    prompts = [QUESTIONS[0]] * 3 + [QUESTIONS[1]] * 4
    sampling = Sampling(6, torch.rand(7, 6, generator=torch.manual_seed(0)))
    roomy = load_each()
    two_rows = roomy.cached_tokens([2], roomy.tokens_in_pass(QUESTIONS[1]), 6)
    assert roomy.cache_bytes_per_token == 2 * 3 * 16 * 4  # keys and values, layers, width, float32
    gigabytes = (two_rows + 1) * roomy.cache_bytes_per_token / 1e9
    tight, rows = load_each({"generation_cache_gb": gigabytes}), []
    tight.lm_head.register_forward_hook(lambda _, inputs, __: rows.append(len(inputs[0])))
    completions = tight.generate(prompts, sampling)
    assert completions == roomy.generate(prompts, sampling)
    assert (max(rows), len({*map(tuple, completions)})) == (2, 7)

    monkeypatch.setattr(roomy.lm_head, "forward", lambda _: torch.empty(1 << 60, dtype=torch.int8))
    with pytest.raises(UserError, match=r"generating 7 answers at once.*--generation_cache_gb"):
        roomy.generate(prompts, sampling)


@torch.no_grad()
@pytest.mark.parametrize(("path", "count"), [({}, 2000), (PLAIN, 600)])
def test_sampling_follows_the_models_distribution_at_that_temperature(backbones, path, count):
    backbone, prompt = load(backbones["smolvlm"], path), QUESTIONS[0]
    chances = (backbone.logits(backbone.hidden_states([prompt]).last_token[0]) / 0.2).softmax(0)
    sampling = Sampling(1, torch.linspace(0, 1, count)[:, None], temperature=0.2)
    drawn = torch.tensor(backbone.generate([prompt] * count, sampling))
    assert chances.max() > 0.05
    shares = drawn[:, 0].bincount(minlength=len(chances)) / count
    torch.testing.assert_close(shares, chances, atol=4 / count, rtol=0)


@torch.no_grad()
def test_soft_tokens_stand_in_for_the_embeddings_of_words(load_each):
    backbone = load_each()
    soft = backbone.word_embeddings(torch.tensor(backbone.processor.text_ids("Goal now")))
    as_text, as_soft = (
        backbone.hidden_states([Prompt("left", [A, piece], [[B]])]).last_token
        for piece in ("Goal now", soft)
    )
    torch.testing.assert_close(as_soft, as_text)


def test_fully_tuned_layers_in_float32_run_among_frozen_weights_in_bf16(load_each):
    """As on a GPU, where only what trains is kept in float32."""
    backbone = load_each(full_fine_tuning=True, vision_tuning="last_blocks", vision_tuned_blocks=1)
    prompts = [Prompt("left", [A], [[B]])]
    exact = backbone.hidden_states(prompts).last_token
    for weight in backbone.model.parameters():
        weight.data = weight.data if weight.requires_grad else weight.data.bfloat16()
    mixed = backbone.hidden_states(prompts).last_token
    torch.testing.assert_close(mixed.float(), exact, atol=0.15, rtol=0)
    mixed.sum().backward()
    trained = {name for name, weight in backbone.named_parameters() if weight.grad is not None}
    layers = {f"language.layers.{name}" for name, _ in backbone.language.layers.named_parameters()}
    assert trained > layers
    assert all(name.startswith("tower.") and ".1." in name for name in trained - layers)
    assert backbone.generate(prompts, Sampling(2))[0]


def test_adapters_in_float32_take_bf16_inputs_as_they_are(load_each):
    """As on a GPU."""
    backbone, inputs = load_each(vision_tuning="lora"), []
    for weight in trained_weights(backbone).values():
        weight.data.normal_(std=0.05, generator=torch.manual_seed(0))
    prompts = [Prompt("left", [A], [[B], [C]])]
    exact = backbone.hidden_states(prompts).last_token
    for weight in backbone.model.parameters():
        weight.data = weight.data if weight.requires_grad else weight.data.bfloat16()
    adapter = next(m for name, m in backbone.language.named_modules() if "o_proj.lora_A." in name)
    adapter.register_forward_pre_hook(lambda _, given: inputs.append(given[0].dtype))
    mixed = backbone.hidden_states(prompts).last_token
    assert inputs == [torch.bfloat16]
    torch.testing.assert_close(mixed.float(), exact, atol=0.3, rtol=0)
    mixed.sum().backward()
    assert backbone.generate(QUESTIONS * 2, Sampling(3))[0]
