import pytest

from densejudge.data_prep.readers.naming.names import hints_at_outcome, hints_at_policy, parse_name


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("rollout_open_the_drawer_success", ("open the drawer", True)),
        ("Open the drawer 003 - FAILURE", ("Open the drawer", False)),
        ("wipe_2_fail", ("wipe", False)),
        ("wipe_failed_07", ("wipe", False)),
        ("wipe_unsuccessful", ("wipe", False)),
        ("wipe (failed)", ("wipe", False)),
        ("wipe_failed.zarr", ("wipe", False)),
        ("wipeFailed", ("wipe", False)),
        ("FAILED_wipe_3", ("wipe", False)),
        ("wipe_FAILED_table", ("wipe table", False)),
        ("ep3_success_wipe", ("wipe", True)),
        ("wipe_success_12", ("wipe", True)),
        ("wipe_ep4_succ=0", ("wipe", False)),
        ("wipe_succ=1_seed=4", ("wipe", True)),
        ("wipe_is_success=0.0", ("wipe", False)),
        ("wipe_success_false", ("wipe", False)),
        ("wipe-successTrue", ("wipe", True)),
        ("wipe_failed=1", ("wipe", False)),
        ("2026_03_04-09_10_11--episode=7--success=False--task=lift_it", ("lift it", False)),
        ("task=lift_it--success=True", ("lift it", True)),
        ("打开抽屉_success", ("打开抽屉", True)),
        ("打开抽屉_3_失败", ("打开抽屉", False)),
        ("打开抽屉成功02", ("打开抽屉", True)),
        ("打开抽屉（未成功）", ("打开抽屉", False)),
        ("打开抽屉不成功", ("打开抽屉", False)),
        ("打开抽屉_成功=否", ("打开抽屉", False)),
        ("失败案例", ("", False)),
    ],
)
def test_a_name_gives_its_instruction_and_outcome(name, expected):
    assert parse_name(name) == expected


@pytest.mark.parametrize(
    "name",
    [
        *("wipe_no_success", "wipe_not_a_success", "wipe_half-success", "wipe_nonsuccess"),
        *("success_then_drop", "success_and_failure", "wipe_success_rate", "wipe_not_failed"),
        *("wipe_success_0", "wipe_succ0", "wipe_success=0.5", "wipe_success=-1", "wipe_failed=0"),
        *("recover_from_failure", "press_the_fail_safe_button", "wipe_sucess", "wipe_success="),
        *("打开抽屉_部分成功", "成功率", "step_100_success_0.85", "act_3_success_85%", "是否成功"),
    ],
)
def test_a_doubtful_outcome_is_not_read_but_is_noticed(name):
    assert parse_name(name)[1] is None
    assert hints_at_outcome(name)


@pytest.mark.parametrize(
    ("name", "instruction"),
    [
        ("ep12_stack_3_cubes_seed4", "stack 3 cubes"),
        ("move_near_the_piano_success", "move near the piano"),
        ("take_the_lid_off_take_2", "take the lid off"),
        ("turn_to_-45_degrees-2", "turn to -45 degrees"),
        ("pour_0.5_litres_2026.03.04", "pour 0.5 litres"),
        ("IMG_0042", ""),
        ("lift_the_(red)_cube_failed (2)", "lift the (red) cube"),
        ("recover_from_failure", "recover from failure"),
    ],
)
def test_an_instruction_keeps_its_numbers_and_loses_its_counters(name, instruction):
    assert parse_name(name)[0] == instruction


@pytest.mark.parametrize("name", ["retrieval_demos", "water_the_succulent", "bin_the_bad_apple"])
def test_an_ordinary_word_is_no_hint(name):
    assert not hints_at_outcome(name)
    assert not hints_at_policy(name)
