import csv
import json
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

from densejudge.eval.audit import main
from tests.support.datasets import write_jsonl


@dataclass
class Output:
    folder: Path

    def table(self, name):
        with (self.folder / name).open(encoding="utf-8-sig", newline="") as file:
            return list(csv.DictReader(file))

    @property
    def episodes(self):
        return {row["episode"]: row for row in self.table("episodes.csv")}

    @property
    def overall(self):
        return {r["policy"]: r for r in self.table("leaderboard.csv") if r["scope"] == "overall"}

    @property
    def record(self):
        return json.loads((self.folder / "audit.json").read_text())

    @property
    def notes(self):
        return " ".join(self.record["notes"])


@pytest.fixture
def audit(tmp_path):
    """Run the command. A list among the arguments is the rows of a manifest."""

    def run(*arguments, into="out"):
        manifest = tmp_path / "cases.jsonl"
        words = [write_jsonl(manifest, a) if isinstance(a, list) else a for a in arguments]
        main([*map(str, words), "--output_dir", str(tmp_path / into)])
        return Output(tmp_path / into)

    return run


@pytest.fixture(scope="module")
def firefox_downloads(tmp_path_factory):
    return tmp_path_factory.mktemp("downloads")


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def browser(request, firefox_downloads):
    if (path := shutil.which(request.param)) is None:
        pytest.skip(f"{request.param} is not on the PATH")
    # This channel drives an ordinary Firefox, where the default needs Playwright's own build.
    firefox = {"channel": "moz-firefox", "downloads_path": firefox_downloads}
    with sync_playwright() as playwright:
        options = firefox if request.param == "firefox" else {}
        launched = getattr(playwright, request.param).launch(executable_path=path, **options)
        yield launched
        launched.close()


@pytest.fixture
def page(browser, request):
    """The test fails if the page logs an error or fetches anything."""
    if request.node.get_closest_marker("chromium_only") and browser.browser_type.name != "chromium":
        pytest.skip("Playwright can do this only in Chromium")
    page, faults = browser.new_page(viewport={"width": 1400, "height": 1000}), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: faults.append(message.text))
    page.on(
        "request",
        lambda r: (
            "/report.html" in r.url or r.url[:5] in ("data:", "blob:") or faults.append(r.url)
        ),
    )
    yield page
    page.close()
    assert faults == []


@pytest.fixture
def opened(page):
    def open_report(folder):
        page.goto((folder / "report.html").as_uri())
        page.wait_for_selector("nav [aria-pressed=true]")
        return page

    return open_report


@pytest.fixture
def saved(page, browser, firefox_downloads, tmp_path):
    """Click a button, and return the path of the file that it saves."""
    (folder := tmp_path / "saved").mkdir()

    def in_chromium(button):
        with page.expect_download() as download:
            button.click()
        download.value.save_as(path := folder / download.value.suggested_filename)
        return path

    def in_firefox(button):
        """Playwright hears of no download from an ordinary Firefox, so its folder is watched."""
        button.click()
        for _ in range(300):
            page.wait_for_timeout(100)
            files = list(firefox_downloads.iterdir())
            if len(files) == 1 and files[0].suffix != ".part" and files[0].stat().st_size:
                return Path(shutil.move(files[0], folder / files[0].name))
        raise TimeoutError("Firefox saved no file")

    return in_chromium if browser.browser_type.name == "chromium" else in_firefox
