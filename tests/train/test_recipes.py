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


def test_a_model_that_reads_the_instruction_itself_gets_the_whole_penalty(monkeypatch):
    monkeypatch.setattr(recipes, "gpu_gigabytes", lambda: 0)
    assert parse(kind="prm").settings.paraphrase_weight == 10
    assert parse("--model", "Qwen/Qwen3-VL-2B", kind="prm").settings.paraphrase_weight == 100


@pytest.mark.parametrize("kind", ["prm", "autoeval_s", "autoeval_p"])
def test_no_gpu_recipe_has_a_shortcut_and_the_laptops_default_has(kind):
    paths = (recipes.RECIPES_FOLDER / kind).glob("*.yaml")
    for_gpus = [path for path in paths if "Qwen" in read_yaml(path).get("model", "")]
    assert len(for_gpus) >= 6
    for path in for_gpus:
        assert not describe_shortcuts(dict(parse("--config", path, kind=kind).settings)), path
    assert describe_shortcuts(dict(parse("--config", "smolvlm2_cpu", kind=kind).settings))


@pytest.mark.parametrize("path", sorted(recipes.RECIPES_FOLDER.glob("autoeval_*/*.yaml")))
def test_only_a_laptop_grader_has_a_network_for_the_joints(path):
    settings = parse("--config", path, kind=path.parent.name).settings
    assert settings.use_kinematics
    assert settings.has_joint_network == path.stem.endswith("_cpu")


def test_a_users_older_copy_of_the_laptop_recipe_keeps_its_joint_head(tmp_path):
    (path := tmp_path / "mine.yaml").write_text("language_layers: 2")
    assert parse("--config", path, kind="autoeval_s").settings.joint_head
    assert not parse("--config", path, "--form", "text", kind="autoeval_s").settings.joint_head


def test_a_retired_key_is_refused_in_a_file_and_as_a_flag_unless_it_is_off(tmp_path):
    (path := tmp_path / "mine.yaml").write_text("glance: true")
    with pytest.raises(UserError, match=r"mine\.yaml: glance can no longer .* connector_frames"):
        parse("--config", path, kind="autoeval_p")
    with pytest.raises(UserError, match="--motion_token can no longer"):
        parse("--motion_token", kind="autoeval_p")
    assert not parse("--config", path, "--glance", "false", kind="autoeval_p").settings.glance
