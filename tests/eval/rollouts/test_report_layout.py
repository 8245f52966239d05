"""The report fits phones, tablets, laptops and paper, and leaves the scrolling keys alone."""

import io

import pytest
from pypdf import PdfReader

from tests.support.datasets import numbered_frames, write_video
from tests.support.report import CASES, LONG_NAMES, open_view, press, write_crowded_report

WIDTHS = (390, 844, 1024, 1280)

# Whatever is beyond its section, scrolls sideways or is cut off. An SVG's picture is cut by design.
OVERFLOWS = """() => {
    const found = document.documentElement.scrollWidth > innerWidth ? ["the page"] : [];
    for (const section of document.querySelectorAll("nav, main:not([hidden]) > *")) {
        const outer = section.getBoundingClientRect();
        for (const element of section.querySelectorAll(":not(svg *), .chart text")) {
            const box = element.getBoundingClientRect();
            if (!box.width) continue;
            const within = element.ownerSVGElement?.getBoundingClientRect() ?? outer;
            const slack = 2; // Firefox's box of an SVG text is a little wider than its letters
            const isBeyond = box.right > within.right + slack || box.left < within.left - slack;
            const isCut = element instanceof HTMLElement && !element.matches("select, input")
                && element.clientWidth && element.scrollWidth > element.clientWidth + 1;
            if (isBeyond || isCut) found.push(element.outerHTML.slice(0, 120));
        }
    }
    return found.slice(0, 5);
}"""
SMALLEST_CHART_TEXT = """() => {
    const charts = [...document.querySelectorAll("main:not([hidden]) .chart")];
    const scale = (chart) => chart.getBoundingClientRect().width / chart.viewBox.baseVal.width;
    return 12 * Math.min(...charts.map(scale));
}"""


def resize(page, width, height=800):
    page.set_viewport_size({"width": width, "height": height})
    page.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")


@pytest.mark.slow
def test_nothing_overflows_with_long_names_corrected_rates_and_withheld_verdicts(opened, tmp_path):
    page = opened(write_crowded_report(tmp_path))
    board = page.inner_text("#leaderboard")
    assert page.locator("#leaderboard tbody tr").count() == 20
    assert all(text in board for text in (LONG_NAMES[-1], "corrected by", "not judged"))
    assert page.is_visible("#steps-section")
    open_view(page, "label")
    press(page, "3", "c")
    page.keyboard.insert_text("a_cause_with_no_spaces_" * 4)
    press(page, "Enter")
    for view in ("", "compare", "label", "marks"):
        open_view(page, view)
        for width in WIDTHS:
            resize(page, width)
            assert page.evaluate(OVERFLOWS) == [], (view, width)
            assert page.evaluate(SMALLEST_CHART_TEXT) > 11.5


@pytest.mark.slow
def test_ordinary_names_stay_on_one_line_at_every_width(audit, opened):
    names = {"pi": "operator-practised", "act": "bc-medium"}
    cases = [case | {"policy": names[case["policy"]]} for case in CASES]
    page = opened(audit(cases, "--opd_version", "1.5").folder)
    for width in (701, *WIDTHS):
        resize(page, width)
        assert page.evaluate(OVERFLOWS) == [], width
        heights = [
            name.bounding_box()["height"] for name in page.locator("td .policy:visible").all()
        ]
        assert max(heights) < 25, width


def test_no_bar_of_the_milestone_chart_covers_another(audit, opened):
    cases = [{"case_id": name, "policy": name, "task": "pour", "progress": [1]} for name in "abc"]
    boxes = [bar.bounding_box() for bar in opened(audit(cases).folder).locator(".share").all()]
    assert len(boxes) == 12
    for at, one in enumerate(boxes):
        for other in boxes[at + 1 :]:
            assert other["x"] >= one["x"] + one["width"] or other["y"] >= one["y"] + one["height"]


def test_the_label_views_frame_and_buttons_fit_a_laptops_window_together(audit, opened, tmp_path):
    write_video(tmp_path / "a.mp4", numbered_frames(21))
    page = opened(audit([{"task": "stack", "video": "a.mp4", "progress": [0.6, 0.2]}]).folder)
    resize(page, 1280, 800)
    open_view(page, "label")
    for order in ("random", "doubtful"):
        page.select_option("#order", order)
        for part in ("#next", "#to-label .frame", "#to-label .controls", "#to-label .marks"):
            box = page.locator(part).bounding_box()
            assert 0 <= box["y"] < box["y"] + box["height"] <= 800


def test_space_and_the_arrows_scroll_past_the_list_until_it_is_clicked(audit, opened):
    page = opened(audit(CASES).folder)
    page.evaluate("addEventListener('keydown', (key) => (window.isTaken = key.defaultPrevented))")

    def taken():
        return [press(page, key) or page.evaluate("isTaken") for key in ("Space", "ArrowDown")]

    page.locator("#viewer").scroll_into_view_if_needed()
    assert taken() == [False, False]
    page.locator("#episodes tbody tr").first.click()
    assert taken() == [True, True]
    press(page, "Escape")
    assert taken() == [False, False]


@pytest.mark.slow
@pytest.mark.chromium_only
def test_a_print_has_every_episode_under_its_headings_and_names_the_search(audit, opened, tmp_path):
    write_video(tmp_path / "a.mp4", numbered_frames(5))
    cases = [
        {"case_id": f"run{n}x", "task": "stack", "video": "a.mp4", "progress": [n / 70]}
        for n in range(70)
    ]
    page = opened(audit(cases, "--opd_version", "1.5").folder)
    page.fill("#search", "stack")
    printed = PdfReader(io.BytesIO(page.pdf(format="A4"))).pages
    sheets = [sheet.extract_text() for sheet in printed]
    assert all(case["case_id"] in " ".join(sheets) for case in cases)
    assert "search “stack”" in " ".join(sheets)
    with_rows = [text for text in sheets if text.count("run") > 3]
    assert len(with_rows) > 1
    assert all("Outcome" in text and "STR" in text for text in with_rows)
    assert any(sheet.images for sheet in printed)
    page.emulate_media(media="print")
    resize(page, 718)  # A4 between its margins
    assert page.evaluate(OVERFLOWS) == []
