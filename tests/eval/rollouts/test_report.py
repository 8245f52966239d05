"""The report, opened from disk in Chromium."""

import io
import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import sync_playwright

from densejudge import Grade
from densejudge.data_prep.readers.settings import ReadSettings
from densejudge.eval.rollouts.reading import read_rollouts
from densejudge.eval.rollouts.report import write_report
from densejudge.eval.rollouts.results import compute_results
from densejudge.eval.rollouts.settings import AuditSettings
from tests.support.datasets import numbered_frames, numbers_on, write_jsonl, write_video

MARKUP = "</script><!--<img src=x onerror=alert(1)>{{ 7 * 7 }}"
CASES = [
    {"case_id": id, "task": task, "policy": policy, "progress": curve, "label": label}
    for id, task, policy, curve, label in [
        ("clean", "stack", "pi", [0.3, 0.6, 1], "success"),
        ("jerky", "pour", "pi", [0.6, 0.1, 1], "success"),
        ("near", "stack", "act", [0.4, 0.9, 0.8], "failure"),
        ("stuck", "pour", "act", [0.2, 0.2, 0.2, 0.2], "failure"),
        ("fooled", "pour", "act", [0.5, 1], "failure"),
        ("broken", "pour", "act", [50], "failure"),
    ]
]


@pytest.fixture(scope="module")
def browser():
    if (chromium := shutil.which("chromium")) is None:
        pytest.skip("chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def opened(browser):
    """Open a folder's report. The test fails if the page logs an error or fetches anything."""
    page, faults = browser.new_page(viewport={"width": 1400, "height": 1000}, offline=True), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: faults.append(message.text))
    page.on("request", lambda r: r.url.endswith("/report.html") or faults.append(r.url))

    def open_report(folder):
        page.goto((folder / "report.html").as_uri())
        return page

    yield open_report
    page.close()
    assert faults == []


def listed(page):
    return page.locator("#episodes tbody td:first-child").all_inner_texts()


def test_it_leads_with_the_leaderboard_and_milestones_and_states_its_method(audit, opened):
    page = opened(audit(CASES).folder)
    assert page.locator("h2").all_inner_texts()[:2] == ["Leaderboard", "Milestone coverage"]
    assert page.locator("#leaderboard .policy").all_inner_texts() == ["pi", "act"]
    assert page.locator("#leaderboard .headline").all_inner_texts() == ["100%", "0%"]
    assert "act, M75: 67%" in page.locator("#coverage").text_content()
    assert {"OPD 1.0", "no smoothing"} <= set(page.locator("#method li").all_inner_texts())
    assert "the curve of broken is 50.0" in page.inner_text("#left-out")
    assert "80.0% of 5 labels" in page.inner_text("#notes")
    assert not page.is_visible("#clue-section")
    page.select_option("#scope", label="stack")
    assert page.locator("#leaderboard td:nth-child(3)").all_inner_texts() == ["1", "1"]


def test_filters_and_sorting_find_the_episodes_worth_watching(audit, opened):
    page = opened(audit(CASES).folder)
    for kind, id, marks in [
        ("Near misses", "near", None),
        ("Jerky successes", "jerky", "regression"),
        ("Judge ≠ label", "fooled", None),
        ("Stalls", "stuck", "stall"),
    ]:
        page.get_by_role("button", name=kind).click()
        assert listed(page) == (["fooled", id] if kind == "Near misses" else [id])
        assert not marks or page.locator(f".timeline .{marks}").count() == 1
    page.locator("#tasks button").nth(1).click()
    assert sorted(listed(page)) == ["fooled", "stuck"]
    page.select_option("#task", "")
    page.locator("#episodes").get_by_role("button", name="MP").click()
    assert listed(page) == ["fooled", "near", "stuck"]
    page.locator("#episodes").get_by_role("button", name="MP").click()
    page.locator("#episodes tbody tr").first.click()
    page.keyboard.press("ArrowDown")
    assert "episode near" in page.inner_text("#viewer")
    page.fill("#search", "no such words")
    assert listed(page) == []


def test_the_frame_and_the_curve_follow_each_other(audit, opened, tmp_path):
    write_video(tmp_path / "a.mp4", numbered_frames(41))
    case = {"task": "stack", "video": "a.mp4", "progress": [0.2, 0.4, 0.3, 0.8]}
    page = opened(audit([case]).folder)

    def shown():
        picture = Image.open(io.BytesIO(page.locator(".frame").screenshot())).convert("RGB")
        [number] = numbers_on(np.array(picture.resize((64, 32)))[None])
        cursor, plot = (page.locator(f".timeline {s}").bounding_box() for s in (".dot", ".strip"))
        across = (cursor["x"] + cursor["width"] / 2 - plot["x"]) / plot["width"]
        return number, round(across, 2), page.inner_text("output")

    def hover(selector, across):
        width = page.locator(selector).bounding_box()["width"]
        page.hover(selector, position={"x": across * width, "y": 10})

    hover(".timeline .chart", 0.75)
    assert shown() == (30, 0.75, "3.0 s · 30%")
    hover(".strip", 0.25)
    assert shown() == (10, 0.25, "1.0 s · 20%")
    page.press(".timeline input", "ArrowRight")
    assert shown() == (20, 0.5, "2.0 s · 40%")
    page.get_by_role("button", name="Play").click()
    page.locator("output", has_text="4.0 s").wait_for()
    assert shown() == (40, 1, "4.0 s · 80%")


def test_names_reasoning_and_errors_stay_text(opened, tmp_path):
    rows = [{"episode": f"{n}{MARKUP}", "policy": MARKUP, "instruction": MARKUP} for n in range(2)]
    rollouts = read_rollouts([str(write_jsonl(tmp_path / "labels.jsonl", rows))], ReadSettings())
    grades = [Grade(score=7, success=True, reasoning=MARKUP), Grade(error=MARKUP)]
    graded = [replace(r, grade=grade) for r, grade in zip(rollouts.kept, grades, strict=True)]
    rollouts = replace(rollouts, name=MARKUP, kept=graded, left_out={graded[0]: MARKUP})
    found = compute_results(rollouts.with_notes(MARKUP), None, None, AuditSettings())
    write_report(found, [MARKUP], (), tmp_path / "report.html")
    page = opened(tmp_path)
    for selector in (
        "h1",
        ".lead",
        "#leaderboard",
        "#notes",
        "#left-out",
        "#viewer h3",
        ".reasoning",
    ):
        assert MARKUP in page.inner_text(selector)
    page.get_by_role("button", name="No grade").click()
    assert page.inner_text(".reasoning") == f"The grader gave no verdict: {MARKUP}"
    assert page.locator("img").count() == 0


def test_a_table_alone_gives_the_quadrant_plot_and_a_long_list_comes_in_pages(
    audit, opened, tmp_path
):
    rows = [
        {"episode": f"{policy}-{language}-{n}", "policy": policy, "language": language}
        | {"success": n < successes, "steps": 30, "reward": 0.5}
        for policy, by_language in {"act": (10, 0, 5), "pi": (5, 10, 10)}.items()
        for language, successes in zip(("en", "zh", "zh_routed"), by_language, strict=True)
        for n in range(10)
    ]
    page = opened(audit(write_jsonl(tmp_path / "results.jsonl", rows)).folder)
    assert page.locator("#clue .headline").all_inner_texts() == ["50.0", "100.0", "85.0", "20.0"]
    pi, act = (dot.bounding_box() for dot in page.locator("#quadrants .dot").all())
    assert (pi["x"] < act["x"], pi["y"] < act["y"]) == (True, True)
    assert not page.is_visible("#coverage-section")
    assert len(listed(page)) == 50
    page.click("#more")
    assert len(listed(page)) == 60
