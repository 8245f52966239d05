"""Measure how far a judge's progress moves when a whole episode is filmed a little differently.

The changes are made with Pillow, on the recorded frames, and so differ from those of training.
"""

from collections.abc import Callable, Sequence

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter

from densejudge import Episode, load_judge, read_episodes
from densejudge.command import console, new_parser, run
from densejudge.data_prep.episodes.splits import group_numbers
from densejudge.eval.figures.bootstrap import estimate, statistic_of
from densejudge.eval.scorecard.scorer import HeldOut
from densejudge.models.checkpoint import seen_fingerprints
from densejudge.models.loading import checkpoint_folder


def shifted(image: Image.Image) -> Image.Image:
    width, height = image.size
    return image.crop((0.04 * width, 0.04 * height, width, height)).resize(image.size)


CHANGES: dict[str, Callable[[Image.Image], Image.Image]] = {
    "the camera shifted by 4%": shifted,
    "25% darker": lambda image: ImageEnhance.Brightness(image).enhance(0.75),
    "25% brighter": lambda image: ImageEnhance.Brightness(image).enhance(1.25),
    "soft focus": lambda image: image.filter(ImageFilter.GaussianBlur(image.width / 200)),
}


def main(argv: Sequence[str] | None = None) -> None:
    parser = new_parser(__doc__)
    parser.add_argument("data", help="Its episodes that the judge has not seen are used.")
    parser.add_argument("--judge", required=True)
    parser.add_argument("--frames", type=int, default=6, help="How many of each episode.")
    args = parser.parse_args(argv)

    seen = seen_fingerprints(checkpoint_folder(args.judge))
    episodes = HeldOut.among(read_episodes(args.data), seen).episodes
    judge = load_judge(args.judge)
    recorded = np.array(judge.progress_many([_changed(e, args.frames) for e in episodes]))
    for name, change in CHANGES.items():
        changed = [_changed(episode, args.frames, change) for episode in episodes]
        moved = np.abs(judge.progress_many(changed) - recorded)[:, 1:].mean(axis=1)
        figure = estimate(statistic_of(np.mean, moved), group_numbers(episodes))
        familiar = sum(bool(grade.familiar) for grade in judge.grade_many(changed))
        console.print(
            f"With {name}, progress moves by {figure['value']:.3f} "
            f"{np.round(figure['interval'] or [], 3)}, and {familiar} of {len(episodes)} episodes "
            "stay familiar."
        )


def _changed(
    episode: Episode, count: int, change: Callable[[Image.Image], Image.Image] = Image.Image.copy
) -> Episode:
    frames = np.linspace(0, len(episode) - 1, count).round().astype(int).tolist()
    by_camera = {
        camera: [np.array(change(Image.fromarray(f))) for f in episode.frames(frames, camera)]
        for camera in episode.cameras
    }
    return Episode.from_arrays(by_camera, episode.instruction)


if __name__ == "__main__":
    run(main)
