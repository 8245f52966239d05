"""What each release's manual showed to programs is still there. All else may change."""

import json

import pytest
import yaml

from densejudge.train.grading.recipe import GraderRecipe
from densejudge.train.progress.recipe import PrmRecipe
from densejudge.train.reasoning.recipe import ReasonerRecipe
from densejudge.train.runs.recipe import RECIPES_FOLDER, parse_recipe
from tests.support.interface import RELEASES, flags_of, parameters_of

RECIPES = {"prm": PrmRecipe, "autoeval_s": GraderRecipe, "autoeval_p": ReasonerRecipe}
# Parameters whose default was changed, and flags that went. The changelog gives the step for each.
CHANGED_DEFAULTS = {("Judge.watch", "patience")}
REMOVED_FLAGS = {"--train_flags"}


@pytest.fixture(params=RELEASES, ids=lambda path: path.stem)
def released(request):
    return json.loads(request.param.read_text())


def by_position(parameters):
    return [text.partition("=")[0] for text in parameters if not text.startswith("*")]


def defaults(parameters):
    """By name, each parameter's default as text. That of a required parameter is empty."""
    return dict(text.lstrip("*").partition("=")[::2] for text in parameters)


def test_its_calls_from_python_still_fit(released):
    for name, then in released["python"].items():
        now = parameters_of(name)
        assert by_position(now)[: len(by_position(then))] == by_position(then), name
        old, new = defaults(then), defaults(now)
        assert old.keys() <= new.keys(), name
        for parameter, default in new.items():
            if parameter not in old or (name, parameter) in CHANGED_DEFAULTS:
                assert default, f"{name} now requires {parameter}"
            elif old[parameter]:
                assert default == old[parameter], (name, parameter)


def test_its_command_lines_still_fit(released):
    for command, kept in released["flags"].items():
        now, then = flags_of(command), {f: kept[f] for f in kept.keys() - REMOVED_FLAGS}
        assert {flag: now.get(flag) for flag in then} == then, command
        assert not [flag for flag in now.keys() - then if "required" in now[flag]], command


def test_its_recipes_are_still_bundled_and_a_users_copy_of_one_keeps_its_values(released, tmp_path):
    for name, values in released["recipes"].items():
        assert (RECIPES_FOLDER / f"{name}.yaml").exists()
        (copy := tmp_path / "copy.yaml").write_text(yaml.safe_dump(values))
        kind = name.split("/")[0]
        resolved = parse_recipe(RECIPES[kind], kind, None, ["--config", str(copy)]).resolved()
        for key, value in values.items():
            assert resolved[key] == value or resolved[key] == float(value), (name, key)
