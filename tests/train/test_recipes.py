import pytest

from densejudge import UserError
from densejudge.folders import read_yaml
from densejudge.models.shortcuts import describe_shortcuts
from densejudge.train.grading.recipe import GraderRecipe
from densejudge.train.progress.recipe import PrmRecipe
from densejudge.train.reasoning.recipe import ReasonerRecipe
from densejudge.train.runs import recipe as recipes
from densejudge.train.runs.arguments import training_arguments


def parse(*argv, kind="prm"):
    settings = {"prm": PrmRecipe, "autoeval_s": GraderRecipe, "autoeval_p": ReasonerRecipe}[kind]
    return recipes.parse_recipe(settings, kind, None, list(map(str, argv)))


@pytest.mark.parametrize(
    "path",
    sorted(p for p in recipes.RECIPES_FOLDER.glob("*/*.yaml") if p.parent.name != "accelerate"),
    ids=lambda p: p.parent.name + p.stem,
)
def test_every_bundled_recipe_parses_by_name_and_the_trainer_takes_it(path, tmp_path):
    recipe = parse("--config", path.stem, "--output_dir", tmp_path, kind=path.parent.name)
    assert recipe.settings == parse("--config", path, kind=path.parent.name).settings
    assert training_arguments(recipe.trainer).learning_rate == recipe.trainer["learning_rate"]


@pytest.mark.parametrize("kind", ["prm", "autoeval_s", "autoeval_p"])
@pytest.mark.parametrize(
    ("gigabytes", "model"), [(0, "SmolVLM2"), (8, "SmolVLM2"), (80, "Qwen3-VL-4B")]
)
def test_the_default_recipe_suits_the_machine(monkeypatch, gigabytes, model, kind):
    monkeypatch.setattr(recipes, "gpu_gigabytes", lambda: gigabytes)
    settings = parse(kind=kind).settings
    assert model in settings.model
    assert settings.data == ["sample"]


def test_a_flag_overrides_the_file_for_our_keys_and_the_trainers(tmp_path):
    path = tmp_path / "mine.yaml"
    path.write_text(
        "\ufeffdata: one\r\nbins: 5\r\nlanguage_layers: 4\r\n"
        "learning_rate: 1e-4\r\nmax_steps: 9\r\n"
    )
    assert parse("--config", path).settings.data == ["one"]
    recipe = parse(
        *("--config", path, "--language_layers", "none", "--use_goal", "false"),
        *("--data", "a", "b", "--num_train_epochs=2", "--bf16", "--report_to", "none"),
    )
    settings = recipe.settings
    assert (settings.bins, settings.language_layers, settings.use_goal) == (5, None, False)
    assert settings.data == ["a", "b"]
    assert recipe.trainer == {
        "learning_rate": 1e-4,
        "num_train_epochs": 2,
        "bf16": True,
        "report_to": "none",
    }


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        (
            "learning_rat: 1",
            [],
            r"mine\.yaml: the key 'learning_rat' .* Did you mean learning_rate",
        ),
        ("lora:\n  rank: 4", [], r"mine\.yaml: the key 'lora' is not a setting"),
        ("bins: 5\nbins: 6", [], r"mine\.yaml, line 2: found duplicate key"),
        ("goal_dropout: 2", [], r"mine\.yaml: goal_dropout is 2\. .* less than or equal to 1"),
        ("max_steps: lots", [], r"mine\.yaml: max_steps is 'lots'"),
        ("- bins", [], "not a recipe"),
        ("", ["--max_step", "3"], "--max_step is not a setting. Did you mean max_steps"),
        ("lora_rank: 0", ["--vision_tuning", "lora"], "--vision_tuning is 'lora'.*lora_rank is 0"),
        ("", ["--max_cameras", "4"], "--max_cameras is '4'"),
    ],
)
def test_a_slip_in_a_recipe_is_named(tmp_path, text, flags, message):
    (tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(UserError, match=message):
        parse("--config", tmp_path / "mine.yaml", *flags)


@pytest.mark.parametrize(
    ("flags", "kept"),
    [
        ([], (4, 2, True)),
        (["--model", "HuggingFaceTB/SmolVLM2-256M-Video-Instruct"], (4, 2, True)),
        (["--model", "Qwen/Qwen3-VL-2B-Instruct"], (None, None, False)),
        (["--model", "Qwen/Qwen3-VL-2B-Instruct", "--language_layers", 8], (None, 8, False)),
        (["--model", "Qwen/Qwen3-VL-2B-Instruct", "--config", "smolvlm2_cpu"], (4, 2, True)),
    ],
)
def test_another_model_has_the_laptops_shortcuts_only_by_choice(monkeypatch, caplog, flags, kept):
    monkeypatch.setattr(recipes, "gpu_gigabytes", lambda: 0)
    with caplog.at_level("INFO"):
        settings = parse(*flags, kind="autoeval_p").settings
    assert (settings.vision_layers, settings.language_layers, settings.answer_vocabulary) == kept
    assert ("shortcuts are left out" in caplog.text) == (not settings.answer_vocabulary)


def test_no_gpu_recipe_has_a_shortcut():
    for kind in ("prm", "autoeval_s", "autoeval_p"):
        for recipe in map(read_yaml, (recipes.RECIPES_FOLDER / kind).glob("*.yaml")):
            assert bool(describe_shortcuts(recipe)) == ("Qwen" not in recipe.get("model", ""))
