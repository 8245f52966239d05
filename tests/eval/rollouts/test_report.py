"""The report, opened from disk in a browser."""

from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest

from densejudge import Grade
from densejudge.data_prep.readers.settings import ReadSettings
from densejudge.eval.rollouts.reading import read_rollouts
from densejudge.eval.rollouts.report import write_report
from densejudge.eval.rollouts.results import compute_results
from densejudge.eval.rollouts.settings import AuditSettings
from densejudge.eval.rollouts.trust import JudgeTrust
from tests.support.datasets import numbered_frames, write_jsonl, write_video
from tests.support.report import CASES, listed, number_on, open_view

MARKUP = "</script><!--<img src=x onerror=alert(1)>{{ 7 * 7 }}"


def test_it_opens_with_the_finding_and_the_leaderboard_and_states_its_method(audit, opened):
    page = opened(audit(CASES).folder)
    assert page.locator("h2:visible").all_inner_texts()[:2] == ["Finding", "Leaderboard"]
    assert page.inner_text(".lead-finding").startswith("pi leads on success")
    assert "act fails in 3" in page.inner_text("#finding")
    assert page.locator("#leaderboard .policy").all_inner_texts() == ["pi", "act"]
    assert page.locator("#leaderboard .headline").all_inner_texts() == ["100%", "0%"]
    assert "act, ¾ done: 67%" in page.locator("#coverage").text_content()
    assert {"OPD 1.0", "no smoothing"} <= set(page.locator("#method li").all_inner_texts())
    assert "the curve of broken is 50.0" in page.inner_text("#left-out")
    assert "80.0% of 5 labels" in page.inner_text("#notes")
    assert not page.is_visible("#clue-section")
    page.select_option("#scope", label="stack")
    assert page.locator("#leaderboard .episodes").all_inner_texts() == ["1", "1"]


def test_filters_and_sorting_find_the_episodes_worth_watching(audit, opened):
    page = opened(audit(CASES).folder)
    for kind, id, marks in [
        ("Near misses", "near", None),
        ("Jerky successes", "jerky", "regression"),
        ("Judge ≠ label", "fooled", None),
        ("Stalls", "stuck", "stall"),
    ]:
        page.locator("#kinds").get_by_role("button", name=kind).click()
        assert listed(page) == (["fooled", id] if kind == "Near misses" else [id])
        assert not marks or page.locator(f".timeline .{marks}").count() == 1
    page.locator("#kinds").get_by_role("button", name="Successes", exact=False).first.click()
    assert sorted(listed(page)) == ["clean", "jerky"]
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
    assert page.inner_text("#listed") == "0 of 5 episodes: policy “act”, search “no such words”."
    page.click("#clear-filters")
    assert len(listed(page)) == 5


def test_a_search_finds_words_in_any_order_and_a_cause_leads_to_its_episodes(
    audit, opened, tmp_path
):
    (table := tmp_path / "causes.csv").write_text("episode,cause\nnear,wrong place\n")
    page = opened(audit(CASES, "--labels", table).folder)
    for query, ids in [("pour ACT", ["fooled", "stuck"]), ("wrong place", ["near"])]:
        page.fill("#search", query)
        assert sorted(listed(page)) == ids
    page.fill("#search", "pour")
    page.locator("#failures").get_by_role("button", name="wrong place").click()
    assert listed(page) == ["near"]
    assert "cause “wrong place”" in page.inner_text("#listed")


def test_the_frame_and_the_curve_follow_each_other(audit, opened, tmp_path):
    write_video(tmp_path / "a.mp4", numbered_frames(41))
    case = {"task": "stack", "video": "a.mp4", "progress": [0.2, 0.4, 0.3, 0.8]}
    page = opened(audit([case]).folder)

    def shown():
        number = number_on(page.locator(".frame"))
        cursor, plot = (page.locator(f".timeline {s}").bounding_box() for s in (".dot", ".strip"))
        across = (cursor["x"] + cursor["width"] / 2 - plot["x"]) / plot["width"]
        return number, round(across, 2), page.inner_text("output")

    def point(action, selector, across):
        width = page.locator(selector).bounding_box()["width"]
        action(selector, position={"x": across * width, "y": 10})

    assert shown() == (20, 0.5, "2.0 s · 40%")  # where it starts to fall
    point(page.click, ".timeline .chart", 0.75)
    point(page.hover, ".timeline .chart", 0.1)
    assert shown() == (30, 0.75, "3.0 s · 30%")
    page.keyboard.press("ArrowLeft")
    assert shown() == (20, 0.5, "2.0 s · 40%")
    point(page.click, ".strip", 0.25)
    assert shown() == (10, 0.25, "1.0 s · 20%")
    page.press(".timeline input", "ArrowRight")
    assert shown() == (20, 0.5, "2.0 s · 40%")
    page.get_by_role("button", name="Ended at").click()
    assert shown() == (40, 1, "4.0 s · 80%")


@pytest.mark.chromium_only
def test_play_keeps_real_time(audit, opened, tmp_path, page):
    write_video(tmp_path / "a.mp4", numbered_frames(41))
    page.clock.install(time=0)
    opened(audit([{"task": "stack", "video": "a.mp4", "progress": [0.2, 0.4, 0.6, 0.8]}]).folder)
    page.clock.pause_at(60)
    page.get_by_role("button", name="Play").click()
    for milliseconds, shown in [(900, "0.0 s"), (1200, "2.0 s"), (5000, "4.0 s")]:
        page.clock.run_for(milliseconds)
        assert page.inner_text("output").startswith(shown)
    assert page.get_by_role("button", name="Play").is_visible()


def test_a_long_episodes_readout_is_always_of_the_frame_on_show(audit, opened, tmp_path):
    write_video(tmp_path / "a.mp4", numbered_frames(250))
    case = {"task": "stack", "video": "a.mp4", "progress": np.linspace(0, 0.9, 250).tolist()}
    page = opened(audit([case], "--frame_size", 64).folder)
    page.locator(".frame").click()
    for _ in range(14):
        page.keyboard.press("ArrowLeft")
    seconds = float(page.inner_text("output").split()[0])
    assert number_on(page.locator(".frame")) == round(10 * seconds) < 249 - 14


def test_a_link_a_reload_and_back_restore_the_view(audit, opened):
    page = opened(audit(CASES).folder)

    def view():
        pressed = page.inner_text("#kinds [aria-pressed=true]").split()[0]
        return page.input_value("#policy"), pressed, listed(page), page.inner_text("#viewer .which")

    first = view()
    page.select_option("#policy", "act")
    second = view()
    page.get_by_role("button", name="Near misses").click()
    page.locator("#episodes tbody tr").last.click()
    page.keyboard.press("ArrowLeft")
    # The address is written a moment after the key.
    page.evaluate("new Promise((done) => setInterval(() => /&t=/.test(location) && done(), 20))")
    third, moment = view(), page.inner_text("output")
    assert len({str(first), str(second), str(third)}) == 3
    page.reload()
    page.wait_for_selector("output")
    assert (view(), page.inner_text("output")) == (third, moment)
    for steps, earlier in [(2, second), (1, first)]:
        page.evaluate(
            "(n) => new Promise((done) => { onpopstate = () => done(); history.go(-n); })", steps
        )
        assert view() == earlier


def test_two_policies_play_side_by_side_on_the_same_task_and_seed(audit, opened, tmp_path):
    cases = []
    for policy, first, seeds in [("act", 0, [1, 2]), ("pi", 100, [2, 1, 3])]:
        write_video(tmp_path / f"{policy}.mp4", numbered_frames(21, first))
        cases += [
            {"case_id": f"{policy}{seed}", "policy": policy, "seed": seed, "task": "stack"}
            | {"video": f"{policy}.mp4", "progress": [0.5, 0.4 if first and seed == 2 else 1]}
            for seed in seeds
        ]
    page = opened(audit(cases).folder)
    open_view(page, "compare")
    assert page.locator("#pairs td:first-child small").all_inner_texts() == ["seed 2", "seed 1"]
    assert page.locator(".sides .which").all_inner_texts() == [
        "act · episode act2",
        "pi · episode pi2",
    ]
    page.keyboard.press("ArrowLeft")
    assert [number_on(frame) for frame in page.locator("#pair .frame").all()] == [10, 110]
    assert page.locator("#pair .timeline .dot").count() == 2
    page.keyboard.press("ArrowDown")
    assert "episode pi1" in page.inner_text("#pair")


def test_side_by_side_opens_where_the_runs_part_and_says_when_one_has_ended(
    audit, opened, tmp_path
):
    cases = []
    for policy, curve in {"act": [0.2, 0.6, 1], "pi": [0.25, 0.3, 0.3, 0.2, 0.1]}.items():
        write_video(tmp_path / f"{policy}.mp4", numbered_frames(10 * len(curve) + 1))
        case = {"case_id": policy, "policy": policy, "seed": 1, "task": "stack"}
        cases.append(case | {"video": f"{policy}.mp4", "progress": curve})
    page = opened(audit(cases).folder)
    open_view(page, "compare")
    readouts = page.locator("#pair output")
    assert page.inner_text("#parting") == "They part at 2.0 s"
    assert readouts.all_inner_texts() == ["2.0 s · 60%", "2.0 s · 30%"]
    page.keyboard.press(".")
    assert readouts.all_inner_texts() == ["ended at 3.0 s · 100%", "5.0 s · 10%"]
    assert page.locator("#pair .frame.ended").count() == 1


def test_a_chart_is_saved_with_its_colours_in_either_theme(audit, opened, saved):
    page, backgrounds = opened(audit(CASES).folder), []
    for _ in range(2):
        chart = ElementTree.parse(saved(page.locator("#coverage .save"))).getroot()
        bars = chart.findall(".//{*}rect[@class='share']")
        assert len({bar.get("fill") for bar in bars}) == 2
        backgrounds.append(chart[0].get("fill"))
        page.click("#theme")
    assert backgrounds == ["rgb(255, 255, 255)", "rgb(27, 33, 43)"]


def test_names_reasoning_and_errors_stay_text(opened, tmp_path):
    rows = [{"episode": f"{n}{MARKUP}", "policy": MARKUP, "instruction": MARKUP} for n in range(2)]
    rollouts = read_rollouts([str(write_jsonl(tmp_path / "labels.jsonl", rows))], ReadSettings())
    grades = [Grade(score=7, success=True, reasoning=MARKUP), Grade(error=MARKUP)]
    graded = [replace(r, grade=grade) for r, grade in zip(rollouts.kept, grades, strict=True)]
    rollouts = replace(rollouts, name=MARKUP, kept=graded, left_out={graded[0]: MARKUP})
    found = compute_results(
        rollouts.with_notes(MARKUP), None, AuditSettings(), [JudgeTrust(MARKUP, {})]
    )
    write_report(found, None, (), tmp_path / "report.html")
    page = opened(tmp_path)
    for selector in (
        "h1",
        ".lead",
        "#finding",
        "#leaderboard",
        "#notes",
        "#left-out",
        "#viewer h3",
        ".reasoning",
    ):
        assert MARKUP in page.inner_text(selector)
    page.get_by_role("button", name="No grade").click()
    assert page.inner_text(".reasoning") == f"The grader gave no verdict: {MARKUP}"
    page.locator("#episodes tbody tr").click()
    page.reload()  # the address now holds the episode's name
    assert f"episode 1{MARKUP}" in page.inner_text("#viewer")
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
