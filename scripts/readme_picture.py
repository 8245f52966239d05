"""Draw one episode's progress under some of its frames, as in the README.

python scripts/readme_picture.py cr5-banana --judge runs/banana --output docs/curve.webp
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from densejudge import load_judge, read_episodes
from densejudge.command import new_parser, run
from densejudge.data_prep.episodes.splits import read_split

SHOWN, POINTS = 6, 41


def main(argv: Sequence[str] | None = None) -> None:
    parser = new_parser(__doc__)
    parser.add_argument("data")
    parser.add_argument(
        "--judge", type=Path, required=True, help="Its first test episode is drawn."
    )
    parser.add_argument("--output", type=Path, required=True)
    args = parser.parse_args(argv)
    episode = next(e for e in read_episodes(args.data) if e.id in read_split(args.judge)["test"])
    frames = np.linspace(0, len(episode) - 1, POINTS).round().astype(int)
    progress, seconds = (
        load_judge(args.judge).progress(episode, frames.tolist()),
        frames / episode.fps,
    )

    figure = Figure(figsize=(10, 3.8), layout="constrained")
    grid = figure.add_gridspec(2, SHOWN, height_ratios=(1, 1.5))
    shown = np.linspace(0, POINTS - 1, SHOWN).round().astype(int)
    for column, image in enumerate(episode.frames(frames[shown].tolist())):
        axes = figure.add_subplot(grid[0, column])
        axes.imshow(image)
        axes.set_axis_off()
    axes = figure.add_subplot(grid[1, :], xlabel="Seconds", ylabel="Progress", ylim=(-0.04, 1.04))
    axes.plot(seconds, progress, marker="o", markevery=shown.tolist(), linewidth=2)
    axes.spines[["top", "right"]].set_visible(False)
    figure.suptitle(episode.instruction, parse_math=False)
    figure.savefig(args.output, dpi=120)


if __name__ == "__main__":
    run(main)
