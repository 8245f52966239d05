"""No way of using the report loses a mark, changes one, or saves a wrong table."""

import csv
import random
import re
import subprocess
from pathlib import Path

import pytest
from deno import find_deno_bin

from tests.support.datasets import numbered_frames, write_jsonl, write_video
from tests.support.report import open_view, press

IDS = ["a", "b", "c"]


@pytest.fixture
def manifest(tmp_path):
    """Each episode opens at its last frame, which is number 20."""
    for first, id in enumerate(IDS):
        write_video(tmp_path / f"{id}.mp4", numbered_frames(21, first))
    cases = [{"case_id": id, "task": "stack", "video": f"{id}.mp4"} for id in IDS]
    return write_jsonl(tmp_path / "cases.jsonl", [c | {"progress": [0.3, 0.6]} for c in cases])


def rows_of(table):
    with table.open(encoding="utf-8-sig", newline="") as file:
        return {row["episode"]: row for row in csv.DictReader(file)}


def marks_in(table):
    columns = ("success", "done_frame", "score", "cause")
    return {id: {c: row[c] for c in columns if row.get(c)} for id, row in rows_of(table).items()}


def choose(page, id):
    page.locator("#episodes tbody tr", has=page.locator(f".id:text-is('{id}')")).click()


def name_cause(page, text):
    press(page, "c")
    page.keyboard.type(text)
    press(page, "Enter")


def status(page):
    return page.inner_text(".status:visible")


def reload(page):
    page.reload()
    page.wait_for_selector("nav [aria-pressed=true]")


def second_tab(page):
    with page.expect_popup() as opening:
        page.evaluate("void window.open(location.href)")
    opening.value.wait_for_selector("#episodes tbody tr")
    return opening.value


def test_the_rules_of_marks_hold_over_many_seeded_orders_of_use():
    script, root = Path(__file__).with_suffix(".js"), Path(__file__).parents[3]
    command = [find_deno_bin(), "test", "--no-check", "--config", root / "deno.json", script]
    run = subprocess.run(command, capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stdout + run.stderr


@pytest.mark.slow
def test_a_seeded_order_of_keys_reloads_and_saves_in_two_tabs_keeps_every_mark(
    audit, opened, saved, manifest
):
    first = opened(audit(manifest).folder)
    tabs, chance = [first, second_tab(first)], random.Random(0)
    wanted = {id: {} for id in IDS}
    keys = {
        "y": {"success": "true"},
        "n": {"success": "false"},
        "d": {"success": "true", "done_frame": "20"},
        "4": {"score": "4"},
        "c": {"success": "false", "cause": "slow"},
    }
    for step in range(18):
        tab, id, key = chance.choice(tabs), chance.choice(IDS), chance.choice(list(keys))
        tab.bring_to_front()
        if chance.random() < 0.2:
            reload(tab)
        choose(tab, id)
        name_cause(tab, "slow") if key == "c" else press(tab, key)
        wanted[id] |= keys[key]
        if step % 6 == 5:
            void = {"true": "cause", "false": "done_frame"}
            first.bring_to_front()
            assert marks_in(saved(first.locator("#save-labels"))) == {
                id: {c: v for c, v in marks.items() if c != void.get(marks.get("success"))}
                for id, marks in wanted.items()
            }


def test_a_corrected_file_overrules_the_browsers_marks_which_can_be_reviewed(
    audit, opened, saved, manifest
):
    page = opened(audit(manifest).folder)
    for id in "ab":
        choose(page, id)
        press(page, "y")
    table = saved(page.locator("#save-labels"))
    choose(page, "b")
    press(page, "7")  # made after saving, so the file does not overrule it
    assert status(page) == "Your marks: success, score 7."
    table.write_text(table.read_text().replace("a,true", "a,false"))
    audit(manifest, "--labels", table)
    reload(page)
    assert "1 episode" in page.inner_text("#overruled-notice")
    assert marks_in(saved(page.locator("#save-labels"))) == {
        "a": {"success": "false"},
        "b": {"success": "true", "score": "7"},
        "c": {},
    }
    open_view(page, "marks")
    assert page.locator("#overruled td.text.wide").all_inner_texts() == ["success", "failure"]
    page.get_by_role("button", name="Use mine", exact=True).click()
    assert marks_in(saved(page.locator("#save-labels")))["a"] == {"success": "true"}
    assert not page.is_visible("#overruled-notice")


def test_marks_outlast_a_second_path_but_not_a_replaced_video(audit, opened, manifest, tmp_path):
    page = opened(audit(manifest).folder)
    for id in "ab":
        choose(page, id)
        press(page, "y")
    write_video(tmp_path / "b.mp4", numbered_frames(21, 100))
    more = write_jsonl(tmp_path / "more.jsonl", [{"case_id": "a", "task": "t", "progress": [1]}])
    audit(manifest, more)
    reload(page)
    open_view(page, "marks")
    assert page.locator("#marked .link").all_inner_texts() == ["cases/a"]


def test_changing_the_outcome_back_restores_its_details_and_undo_takes_one_step(
    audit, opened, manifest
):
    page = opened(audit(manifest).folder)
    choose(page, "a")
    press(page, "ArrowLeft", "d", "8", "n")
    name_cause(page, "wrong place")
    name_cause(page, "stalled")
    assert status(page) == "Your marks: failure, score 8, cause “stalled”."
    press(page, "y")
    assert status(page) == "Your marks: success, done at 1.0 s, score 8."
    press(page, ".")
    page.get_by_role("button", name="done at 1.0 s").click()
    assert page.inner_text("#viewer output").startswith("1.0 s")
    press(page, "n", "c")
    page.keyboard.type("a slip")
    press(page, "Escape")
    assert status(page) == "Your marks: failure, score 8, cause “stalled”."
    press(page, "x", "x", "x")
    assert status(page) == "Your marks: failure, score 8, cause “wrong place”."


def test_a_cause_that_is_being_typed_outlasts_a_reload(audit, opened, manifest):
    page = opened(audit(manifest).folder)
    choose(page, "a")
    press(page, "c")
    page.keyboard.type("dropped")
    reload(page)
    assert page.input_value("#viewer .marks input") == "dropped"


def test_keys_mark_only_an_episode_on_the_screen_and_return_from_a_menu(audit, opened, manifest):
    page = opened(audit(manifest).folder)
    page.set_viewport_size({"width": 844, "height": 300})
    choose(page, "a")
    page.locator("#episodes-section h2").evaluate("(title) => title.scrollIntoView()")
    press(page, "y")
    assert page.inner_text("#mark-count") == ""
    page.set_viewport_size({"width": 1280, "height": 800})
    open_view(page, "label")
    page.focus("#order")
    page.select_option("#order", "doubtful")
    press(page, "n", "ArrowDown")
    assert page.input_value("#order") == "doubtful"
    assert page.inner_text("#place") == "2 of 3 · 1 labelled"


def test_the_saved_file_has_a_name_of_its_own_and_the_users_other_columns(
    audit, opened, saved, manifest, tmp_path
):
    given = tmp_path / "labels.csv"
    given.write_text('episode,success,My Notes,offset\na,no,"dim, 007",-0.50\n')
    page = opened(audit(manifest, "--labels", given).folder)
    choose(page, "b")
    press(page, "y")
    table = saved(page.locator("#save-labels"))
    assert re.fullmatch(r"labels_cases_\d{4}-\d\d-\d\d_\d{6}\.csv", table.name)
    assert [rows_of(table)["a"][name] for name in ("My Notes", "offset")] == ["dim, 007", "-0.50"]
    assert page.inner_text("#save-labels") == "Save labels"


def test_marks_show_in_the_list_and_can_be_reviewed_removed_and_cleared(audit, opened, manifest):
    page = opened(audit(manifest).folder)
    for id, key in zip(IDS, "yn5", strict=True):
        choose(page, id)
        press(page, key)
    notes = ["You: success", "You: failure", "You: score 5"]
    assert page.locator("#episodes .marked").all_inner_texts() == notes
    assert page.inner_text("#save-labels") == "Save labels (3 unsaved)"
    open_view(page, "marks")
    page.get_by_role("button", name="Remove").first.click()
    assert page.locator("#marked .link").all_inner_texts() == ["b", "c"]
    for answer, left in [("dismiss", 2), ("accept", 0)]:
        page.once("dialog", lambda dialog, answer=answer: getattr(dialog, answer)())
        page.click("#clear-marks")
        assert page.locator("#marked tbody tr").count() == left


def test_next_unlabelled_returns_to_a_skipped_episode(audit, opened, manifest):
    page = opened(audit(manifest).folder)
    open_view(page, "label")
    press(page, "Enter", "y", "Enter", "n")
    assert page.inner_text("#place") == "3 of 3 · 2 labelled · 1 skipped"
    press(page, "Enter")
    assert page.inner_text("#place") == "1 of 3 · 2 labelled"
    press(page, "y")
    assert page.is_visible("#all-labelled")


def test_a_browser_that_stores_nothing_says_so_and_still_saves(audit, opened, saved, manifest):
    page = opened(audit(manifest).folder)
    page.evaluate("() => { Storage.prototype.setItem = () => { throw new Error('full'); }; }")
    for id in "ab":
        choose(page, id)
        press(page, "y")
    assert page.is_visible("#no-storage")
    marks = marks_in(saved(page.locator("#save-labels")))
    assert marks == {"a": {"success": "true"}, "b": {"success": "true"}, "c": {}}
