"""What each release offered to programs is still there. Never write `releases/` again."""

import json
from pathlib import Path

import pytest
import yaml

from densejudge.train.grading.recipe import GraderRecipe
from densejudge.train.progress.recipe import PrmRecipe
from densejudge.train.reasoning.recipe import ReasonerRecipe
from densejudge.train.runs.recipe import RECIPES_FOLDER, parse_recipe
from tests.support.interface import flags_of, parameters_by_name

RELEASES = sorted(Path(__file__).with_name("releases").glob("*.json"))
RECIPES = {"prm": PrmRecipe, "autoeval_s": GraderRecipe, "autoeval_p": ReasonerRecipe}


@pytest.fixture(params=RELEASES, ids=lambda path: path.stem)
def released(request):
    return json.loads(request.param.read_text())


def test_its_calls_from_python_still_fit(released):
    def by_position(parameters):
        return [own for own in parameters if not own.startswith("*")]

    offered = parameters_by_name()
    for name, then in released["python"].items():
        now = offered[name]
        assert by_position(now)[: len(by_position(then))] == by_position(then), name
        assert {own.lstrip("*") for own in then} <= {own.lstrip("*") for own in now}, name
        assert all("=" in own for own in now if own not in then), name


def test_its_command_lines_still_fit(released):
    for command, then in released["flags"].items():
        now = flags_of(command)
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
