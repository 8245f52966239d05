"""Time how long Chromium takes to open a large report, made of copies of the simulated sample."""

import shutil
import time
from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle
from pathlib import Path
from statistics import median

from playwright.sync_api import sync_playwright

from densejudge.command import console, new_parser, run
from densejudge.data_prep.readers import SAMPLE
from densejudge.data_prep.readers.settings import ReadSettings
from densejudge.eval.rollouts.cache import ResultCache
from densejudge.eval.rollouts.output import REPORT_FILE
from densejudge.eval.rollouts.reading import read_rollouts, with_input_curves
from densejudge.eval.rollouts.report import write_report
from densejudge.eval.rollouts.report.filmstrips import with_filmstrips
from densejudge.eval.rollouts.results import compute_results
from densejudge.eval.rollouts.settings import AuditSettings

OPENINGS = 5
_DRAWN = "new Promise((drawn) => requestAnimationFrame(() => setTimeout(drawn)))"


def main(argv: Sequence[str] | None = None) -> None:
    parser = new_parser(__doc__)
    parser.add_argument("--output_dir", type=Path, required=True)
    parser.add_argument("--episodes", type=int, default=1000)
    args = parser.parse_args(argv)

    settings, cache, path = (
        AuditSettings(),
        ResultCache(args.output_dir),
        args.output_dir / REPORT_FILE,
    )
    sample, curves = with_input_curves(
        read_rollouts([SAMPLE], ReadSettings()), None, use_true_progress=True
    )
    sample = with_filmstrips(sample, settings.frame_size, cache)
    numbered = zip(range(args.episodes), cycle(sample.kept))
    copies = replace(sample, kept=[replace(r, id=str(number)) for number, r in numbered])
    write_report(compute_results(copies, curves, settings), None, (), path)

    seconds = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for _ in range(OPENINGS):
            page = browser.new_page()
            start = time.perf_counter()
            page.goto(path.resolve().as_uri())
            page.wait_for_selector(".frame image[href]", state="attached")
            page.evaluate(_DRAWN)
            seconds.append(time.perf_counter() - start)
            page.close()
    console.print(
        f"{args.episodes} episodes, {path.stat().st_size / 1e6:.0f} MB: loaded and drawn in "
        f"{median(seconds):.2f} s (median of {OPENINGS}; the slowest took {max(seconds):.2f} s)."
    )


if __name__ == "__main__":
    run(main)
