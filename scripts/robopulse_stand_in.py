"""Cut pairs in RoboPulse's layout from any episodes, to time a run where it cannot be downloaded.

Every row has eight distinct images, so it costs at least what a real row does. The result is for
timing only: an accuracy on it is not a RoboPulse figure.
"""

import io
import json
import zipfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from densejudge import read_episodes
from densejudge.command import new_parser, run
from densejudge.data_prep.readers.benchmarks.robopulse import HOPS
from densejudge.errors import UserError
from densejudge.eval.scorecard.scorer import SUBSET_ROWS

HOP_SHARES = dict(zip(HOPS, (0.1, 0.25, 0.5), strict=True))


def main(argv: Sequence[str] | None = None) -> None:
    parser = new_parser(__doc__)
    parser.add_argument("data", help="Successful episodes of a few hundred frames or more.")
    parser.add_argument("output_dir", type=Path)
    args = parser.parse_args(argv)
    if args.output_dir.exists():
        raise UserError(f"{args.output_dir}: it exists. Name a new folder.")

    episodes, random = read_episodes(args.data), np.random.default_rng(0)
    args.output_dir.mkdir(parents=True)
    rows = []
    with zipfile.ZipFile(args.output_dir / "images.zip", "w") as archive:
        for number in range(SUBSET_ROWS):
            episode, hop = episodes[number % len(episodes)], HOPS[number // 2 % 3]
            gap = round(HOP_SHARES[hop] * len(episode))
            early = int(random.integers(len(episode) - gap))
            forward = number % 2 == 0
            states = [early, early + gap] if forward else [early + gap, early]
            cameras = (episode.cameras * 3)[:3]
            shots = [(0, cameras[0]), (-1, cameras[0]), *((f, c) for f in states for c in cameras)]
            names = [f"images/{number}/{place}.png" for place in range(len(shots))]
            for name, (frame, camera) in zip(names, shots, strict=True):
                pixels = episode.frames([frame], camera)[0]
                pixels[:4, :4] = random.integers(256, size=3)  # so that no cache knows the image
                file = io.BytesIO()
                Image.fromarray(pixels).save(file, "png")
                archive.writestr(name, file.getvalue())
            answer = f"<score>{'+1' if forward else '-1'}</score>"
            rows.append(
                {
                    "id": str(number),
                    "task": episode.instruction,
                    "image_dataset": "stand-in",
                    "image": names,
                    "conversations": [{}, {"value": answer}],
                    "hop_category": hop,
                }
            )
    (args.output_dir / "RoboPulse.json").write_text(json.dumps(rows))


if __name__ == "__main__":
    run(main)
