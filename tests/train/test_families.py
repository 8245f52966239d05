"""Each judge trains on families that have no code of their own, and with its tower trained."""

import json
import shutil
from importlib import import_module

import numpy as np
import pytest
import torch
from peft import PeftModel
from safetensors.torch import load_file
from transformers import AutoModelForImageTextToText, AutoProcessor

from densejudge import Episode, UserError, load_judge, read_episodes
from densejudge.models.backbone.backbone import Backbone
from densejudge.models.backbone.prompt import Prompt
from densejudge.models.checkpoint import trained_weights
from densejudge.models.grader.inputs import EpisodeSummary
from densejudge.models.grader.settings import GraderSettings
from densejudge.models.grader.text import TextModel
from densejudge.models.reasoner.answer import Answer
from densejudge.models.reasoner.model import ReasonerModel
from densejudge.models.reasoner.settings import ReasonerSettings
from densejudge.train import autoeval_p, autoeval_s, export, prm
from densejudge.train.grading.recipe import GraderRecipe
from densejudge.train.runs.evaluator import Evaluator
from tests.support.backbones import load, save_tiny_backbone
from tests.support.datasets import LEFT, RIGHT, block_frames
from tests.support.reasoners import PHRASES, VOCABULARY, attempt, grpo
from tests.support.runs import assert_same_weights, history

NEW_FAMILIES = ["qwen3_5", "qwen3_vl_moe", "gemma3"]
PLAIN = {"packing": False, "max_scored_episodes": 1, "scored_frames": 2}


@pytest.fixture
def judges_in_training(monkeypatch):
    """The judge of each run, as its trainer leaves it."""
    judges, test = [], Evaluator.test
    monkeypatch.setattr(Evaluator, "test", lambda e, *a: judges.append(e.judge) or test(e, *a))
    return judges


def reload(folder, judges_in_training, episode):
    """The saved judge, once it is seen to answer as the one that was trained does."""
    trained, loaded = judges_in_training[-1], load_judge(folder)
    assert loaded.progress(episode) == pytest.approx(trained.progress(episode), abs=1e-3)
    return loaded


@pytest.mark.parametrize("family", NEW_FAMILIES)
def test_a_prm_learns_by_the_plain_path(flags, backbones, family, judges_in_training, tmp_path):
    options = {"max_steps": 60, "learning_rate": 4e-3, "frames_per_example": 3, "use_goal": False}
    prm.main(flags(tmp_path, model=backbones[family], **PLAIN, **options))
    assert type(judges_in_training[0].model.backbone) is Backbone
    episode = Episode.from_arrays(block_frames([0.5, 0.75, 1.0], seed=77), RIGHT)
    judge = reload(tmp_path, judges_in_training, episode)
    start, middle, end = judge.progress(episode)
    assert start + 0.15 < middle < end - 0.15


@pytest.mark.parametrize("family", NEW_FAMILIES)
def test_a_grader_learns_by_the_plain_path(
    lit_flags, backbones, family, judges_in_training, tmp_path
):
    options = {"max_steps": 15, "learning_rate": 3e-3, "key_frames": 1}
    autoeval_s.main(lit_flags(tmp_path, model=backbones[family], **PLAIN, **options))
    judge = reload(tmp_path, judges_in_training, attempt(True))
    bright, dark = judge.grade_many([attempt(True), attempt(False)])
    assert dark.p_success < 0.2 < 0.8 < bright.p_success


@pytest.mark.parametrize("family", NEW_FAMILIES)
def test_a_reasoner_learns_by_the_plain_path_and_goes_through_grpo(
    lit_flags, family, judges_in_training, tmp_path
):
    model = save_tiny_backbone(family, tmp_path / "backbone", VOCABULARY, PHRASES)
    options = {"key_frames": 1, "connector_frames": 2, "max_completion_length": 20}
    options |= {"sft_steps": 60, "sft_learning_rate": 5e-3, "logging_steps": 1}
    options |= {"per_device_train_batch_size": 32, "temperature": 3, "learning_rate": 1e-3}
    run = tmp_path / "run"
    autoeval_p.main(lit_flags(run, model=model, warmup_steps=0, **PLAIN, **options))
    judge = reload(run, judges_in_training, attempt(True))
    grades = judge.grade_many([attempt(True), attempt(False)])
    assert [(grade.success, grade.reasoning) for grade in grades] == [(True, "So"), (False, "So")]
    # The reference is the warm-up, and stays so while the policy moves.
    first, second = history(run, "kl")
    assert history(run, "reward_std")[0] > 0
    assert first == pytest.approx(0, abs=1e-9)
    assert second > first


@pytest.mark.cpu
@pytest.mark.parametrize("kind", ["prm", "autoeval_s", "autoeval_p"])
def test_both_paths_train_to_the_same_weights(flags, lit_flags, biased, kind, tmp_path):
    options = {"optim": "sgd", "learning_rate": 0.05, "warmup_steps": 0, "max_scored_episodes": 1}
    for packing in (True, False):
        folder = tmp_path / str(packing)
        words = {
            "prm": flags(folder, packing=packing, **options),
            "autoeval_s": lit_flags(folder, packing=packing, key_frames=1, **options),
            "autoeval_p": grpo(lit_flags, folder, biased, packing=packing, **options),
        }
        import_module(f"densejudge.train.{kind}").main(words[kind])
    assert_same_weights(tmp_path / "True", tmp_path / "False", tolerance=2e-5)


@pytest.mark.parametrize(
    ("family", "tuning", "trained"),
    [
        ("smolvlm", "lora", ["layers.0.self_attn.q_proj.lora_B", "layers.1.mlp.fc2.lora_B"]),
        ("qwen3_vl", "last_blocks", ["blocks.1.attn.qkv.weight"]),
        ("qwen2_5_vl", "full", ["blocks.0.attn.qkv.weight", "patch_embed", "merger"]),
        ("gemma3", "full", ["patch_embedding", "multi_modal_projector"]),
        ("qwen3_5", "lora", ["blocks.0.attn.qkv.lora_B"]),
        ("qwen3_vl_moe", "frozen", []),
    ],
)
def test_a_trained_tower_survives_a_reload_and_an_export_to_stock_peft(
    flags, backbones, blocks, judges_in_training, tmp_path, family, tuning, trained
):
    options = {"vision_tuning": tuning, "vision_tuned_blocks": 1, "activation_checkpointing": True}
    options |= {"max_steps": 3, "save_steps": 2, "learning_rate": 1e-2, "max_scored_episodes": 1}
    options |= {"language_layers": None}  # a stock model has them all
    prm.main(flags(tmp_path / "run", model=backbones[family], **options))
    episode = read_episodes(blocks)[0]
    judge = reload(tmp_path / "run", judges_in_training, episode)

    saved = load_file(tmp_path / "run/model.safetensors")
    tower = {n.removeprefix("backbone."): w for n, w in saved.items() if ".tower." in n}
    untrained = load(backbones[family], vision_tuning=tuning, vision_tuned_blocks=1)
    before = trained_weights(untrained)
    changed = [name for name, weight in tower.items() if not torch.equal(weight, before[name])]
    assert all(any(part in name for name in changed) for part in trained)
    assert bool(tower) == bool(trained)
    assert tuning != "last_blocks" or all("blocks.1." in name for name in tower)

    export.main([str(tmp_path / "run"), "--peft", "--output_dir", str(tmp_path / "peft")])
    stock = AutoModelForImageTextToText.from_pretrained(backbones[family])
    prompts = [Prompt(LEFT, list(episode.frames([0])), [list(episode.frames([5]))])]
    inputs = judge.model.backbone.processor.batch(prompts, torch.device("cpu")).inputs
    with torch.no_grad():
        bare = stock.model(**inputs).last_hidden_state[:, -1]
        adapted = PeftModel.from_pretrained(stock, tmp_path / "peft").get_base_model()
        by_peft = adapted.model(**inputs).last_hidden_state[:, -1]
        ours = judges_in_training[0].model.backbone.hidden_states(prompts).last_token
    assert (by_peft - bare).abs().max() > 0.05
    torch.testing.assert_close(by_peft, ours.cpu(), atol=1e-4, rtol=0)
    heads = load_file(tmp_path / "peft/heads.safetensors")
    assert heads.keys() == {name for name in saved if not name.startswith("backbone.")}
    assert not any(b"/tmp" in file.read_bytes() for file in (tmp_path / "peft").glob("*.json"))


def test_a_trained_tower_is_never_judged_with_features_of_its_earlier_weights(
    flags, blocks, tmp_path
):
    options = {"vision_tuning": "full", "learning_rate": 1e-2, "max_steps": 4, "save_steps": 1}
    prm.main(flags(tmp_path, **options, max_scored_episodes=2, scored_frames=10))
    validation = json.loads((tmp_path / "split.json").read_text())["validation"]
    episodes = sorted(
        (e for e in read_episodes(blocks) if e.id in validation), key=lambda e: e.fingerprint
    )[:2]
    curves = load_judge(tmp_path / "checkpoint-4").progress_many(episodes)
    error = np.abs(np.subtract(curves, [episode.labels.progress for episode in episodes])).mean()
    scorecard = json.loads((tmp_path / "checkpoint-4/scorecard.json").read_text())
    assert scorecard["progress"]["mae"]["value"] == pytest.approx(error, abs=1e-5)


def test_a_parent_from_before_towers_could_train_keeps_its_tower_frozen(flags, tmp_path):
    prm.main(flags(tmp_path / "parent", max_steps=1, max_scored_episodes=1))
    card = json.loads((tmp_path / "parent/judge.json").read_text())
    del card["settings"]["vision_tuning"]
    (tmp_path / "parent/judge.json").write_text(json.dumps(card))
    with pytest.raises(UserError, match="was built with frozen"):
        prm.main(flags(tmp_path / "child", init_from=tmp_path / "parent", vision_tuning="lora"))


def test_a_judge_with_no_adapter_is_not_exported_as_one(flags, tmp_path):
    prm.main(flags(tmp_path / "run", full_fine_tuning=True, max_steps=1, max_scored_episodes=1))
    with pytest.raises(UserError, match=r"no adapter\. Leave out --peft"):
        export.main([str(tmp_path / "run"), "--peft", "--output_dir", str(tmp_path / "out")])
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("thinks", "opening"), [(False, "<reasoning>So</reasoning>"), (True, "So</think>")]
)
def test_the_tags_suit_a_backbone_that_has_think_as_a_token(backbones, tmp_path, thinks, opening):
    folder = shutil.copytree(backbones["qwen3_vl"], tmp_path / "backbone")
    processor = AutoProcessor.from_pretrained(folder)
    processor.tokenizer.add_tokens(["<think>", "</think>"])
    processor.chat_template += "{% if add_generation_prompt %}<think>\n{% endif %}" * thinks
    processor.save_pretrained(folder)

    def format_with(tag):
        settings = ReasonerSettings(model=str(folder), reasoning_tag=tag)
        return ReasonerModel(load(folder), settings, ["success"]).format

    format = format_with("auto")
    answer = "".join(format.parts("So", {"success": "yes"}))
    assert answer == f"{opening}\nsuccess: yes."
    assert format.parse(answer) == Answer("So", success=True)
    assert ("<think>" in format.request) == thinks
    assert format_with("think").opening("So") == "<think>So</think>"  # as older checkpoints write


@torch.no_grad()
def test_the_text_form_closes_a_think_that_the_template_opens(backbones, tmp_path):
    def likelihoods(ending, closes):
        folder = shutil.copytree(backbones["qwen3_5"], tmp_path / str(len([*tmp_path.iterdir()])))
        processor = AutoProcessor.from_pretrained(folder)
        processor.chat_template += (
            f"{{% if add_generation_prompt %}}{ending}{{{{ '' }}}}{{% endif %}}"
        )
        processor.save_pretrained(folder)
        model = TextModel(load(folder), ["success"], closes_thinking=closes)
        return model.predict([(EpisodeSummary([], None), LEFT, [["yes", "3"]])])

    closed = likelihoods("<think>\n\n</think>\n", closes=True)
    torch.testing.assert_close(likelihoods("<think>\n", closes=True), closed)
    assert (likelihoods("<think>\n", closes=False) - closed).abs().max() > 0.01
    assert (GraderRecipe().closes_thinking, GraderSettings().closes_thinking) == (True, False)


def test_a_judge_whose_backbone_has_moved_can_be_pointed_at_it(
    flags, backbones, tmp_path, monkeypatch
):
    old, new, run = tmp_path / "old", tmp_path / "new", tmp_path / "run"
    options = {"max_scored_episodes": 1, "scored_frames": 2}
    prm.main(
        flags(
            run, model=shutil.copytree(backbones["smolvlm"], old / "tiny"), max_steps=1, **options
        )
    )
    before = load_judge(run).progress(attempt(True))
    old.rename(new)
    with pytest.raises(UserError, match=f"set DENSEJUDGE_MOVED_MODELS={old}/tiny=NEW"):
        load_judge(run)
    monkeypatch.setenv("DENSEJUDGE_MOVED_MODELS", str(new))
    with pytest.raises(UserError, match="Write each move as OLD=NEW"):
        load_judge(run)
    monkeypatch.setenv("DENSEJUDGE_MOVED_MODELS", f"/elsewhere=/nowhere:{old}={new}")
    assert (load_judge(run).progress(attempt(True)) == before).all()
    prm.main(flags(run, model=new / "tiny", resume_from_checkpoint="latest", **options))
    monkeypatch.delenv("DENSEJUDGE_MOVED_MODELS")
    assert load_judge(run / "checkpoint-2").card.base_model == str(new / "tiny")
