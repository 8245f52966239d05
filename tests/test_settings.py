"""Recipes as people type them."""

from typing import Literal

import pytest

from densejudge import UserError
from densejudge.folders import read_yaml
from densejudge.settings import RetiredKey, Settings


class Example(Settings):
    data: list[str]
    rate: float = 1.0
    shuffle: bool = False
    channels: list[int] = []
    units: Literal["radians", "degrees"] = "radians"


def read(tmp_path, text):
    path = tmp_path / "recipe.yaml"
    path.write_bytes(text.encode())
    values = read_yaml(path)
    return Example.checked(values, dict.fromkeys(values, path.name))


def test_a_recipe_as_people_type_it_reads_like_a_clean_one(tmp_path):
    lines = ["data: [2025-05-01, 抽屉]", "", "rate: 1e-4", "shuffle: Yes", "channels: 6"]
    text = "\ufeff" + "\r\n".join([*lines, "units: Degrees"])
    assert read(tmp_path, text) == Example(
        data=["2025-05-01", "抽屉"], rate=0.0001, shuffle=True, channels=[6], units="degrees"
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("data: 007", "data is 7.* Put quotes around it"),
        ("data: a\nrate: 0,001", "rate is '0,001'.* number"),
        ("data: a\ndata: b", "line 2: .*duplicate key"),
        ("data: !!int a", "Correct the YAML"),
        ("data: \x1b", r"special characters are not allowed\. Correct the YAML"),
        ("", "data is not set"),
    ],
)
def test_a_doubtful_recipe_is_refused_with_its_cause(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, text)


class Later(Settings):
    retired_keys = {
        "kept": RetiredKey(False, "Use rate."),
        "gone": RetiredKey(None, "Leave it out."),
    }
    kept: bool = False


def test_a_retired_key_is_refused_with_the_step_to_take_unless_it_is_unused():
    Later.refuse_retired({"kept": "False", "gone": "none"})
    with pytest.raises(UserError, match=r"^mine.yaml: kept can no longer .* Use rate\.$"):
        Later.refuse_retired({"kept": True}, {"kept": "mine.yaml"})
    with pytest.raises(UserError, match=r"^--gone can no longer .* Leave it out\.$"):
        Later.refuse_retired({"gone": "a"})


def test_stored_settings_with_retired_keys_still_open():
    assert Later.checked({"kept": True, "gone": "a"}).kept
