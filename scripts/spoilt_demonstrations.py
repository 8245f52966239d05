"""Spoil a tenth of some demonstrations, and count how many of those cross-fitting finds.

Half of them are cut, at 30% to 70% of their length. The others play to the end, and then backwards
to such a point. Every episode is encoded anew, so that the encoding gives nothing away.
"""

from collections.abc import Sequence
from pathlib import Path

import av
import numpy as np

from densejudge import Episode, read_episodes
from densejudge.command import console, new_parser, run
from densejudge.data_prep.tables.rows import read_rows, write_table
from densejudge.eval import curate


def main(argv: Sequence[str] | None = None) -> None:
    parser = new_parser(__doc__)
    parser.add_argument("data")
    parser.add_argument("--output_dir", type=Path, required=True)
    args, curation_flags = parser.parse_known_args(argv)

    episodes, random = read_episodes(args.data), np.random.default_rng(0)
    chosen = random.choice(len(episodes), round(len(episodes) / 10), replace=False).tolist()
    faults = {number: ("cut", "rewound")[at % 2] for at, number in enumerate(chosen)}
    (copy := args.output_dir / "data").mkdir(parents=True, exist_ok=True)
    for number, episode in enumerate(episodes):
        whole, stop = range(len(episode)), round(random.uniform(0.3, 0.7) * len(episode))
        frames = {None: whole, "cut": whole[:stop], "rewound": [*whole, *whole[:stop:-1]]}
        write_video(episode, frames[faults.get(number)], copy / f"{number}.mp4")
    tasks = [{"episode": at, "instruction": e.instruction} for at, e in enumerate(episodes)]
    write_table(copy / "labels.csv", tasks)

    curate.main([str(copy), "--output_dir", str(args.output_dir), *curation_flags])
    rows = read_rows(args.output_dir / curate.CURATION_FILE, "episode")
    worst = [int(row.text("episode")) for row in rows[: len(faults)]]
    dropped = {int(row.text("episode")) for row in rows if row.text("keep") == "false"}
    for fault in ("cut", "rewound"):
        spoilt = {number for number in faults if faults[number] == fault}
        console.print(f"Dropped {len(spoilt & dropped)} of the {len(spoilt)} that were {fault}.")
    console.print(
        f"Dropped {len(dropped - {*faults})} of the {len(episodes) - len(faults)} others. The "
        f"worst tenth holds {len({*worst} & {*faults})} of the {len(faults)} spoilt episodes."
    )


def write_video(episode: Episode, frames: Sequence[int], path: Path) -> None:
    video = episode.frames(None)
    with av.open(path, "w") as file:
        stream = file.add_stream("libx264", round(episode.fps), {"preset": "veryfast"})
        stream.height, stream.width = video.shape[1:3]
        for frame in frames:
            file.mux(stream.encode(av.VideoFrame.from_ndarray(video[frame], format="rgb24")))
        file.mux(stream.encode())


if __name__ == "__main__":
    run(main)
