"""Train on 5, 10 and 20 demonstrations of a new robot, from the general judge and from scratch.

One in five of those validates. All runs are tested on the dataset's last 12 episodes.
"""

import json
from collections.abc import Sequence
from pathlib import Path

from densejudge import read_episodes
from densejudge.command import console, new_parser, run
from densejudge.data_prep.tables.rows import write_table
from densejudge.train import prm

TEST_EPISODES = 12
_SHORT_RUN = "--config general_cpu --max_steps 100 --max_train_images 400 --robopulse none"


def main(argv: Sequence[str] | None = None) -> None:
    parser = new_parser(__doc__)
    parser.add_argument("data")
    parser.add_argument("--output_dir", type=Path, required=True)
    args = parser.parse_args(argv)

    ids, lines = [episode.id for episode in read_episodes(args.data)], []
    args.output_dir.mkdir(parents=True, exist_ok=True)
    for count in (5, 10, 20):
        parts = {id: "train" if at % 5 else "validation" for at, id in enumerate(ids[:count])}
        parts |= dict.fromkeys(ids[-TEST_EPISODES:], "test")
        table = args.output_dir / f"{count}.csv"
        write_table(table, [{"episode": id, "success": True, "split": parts[id]} for id in parts])
        for start, flags in {"general": ["--init_from", "general"], "scratch": []}.items():
            folder = args.output_dir / f"{count}-{start}"
            paths = ["--data", args.data, "--labels", str(table), "--output_dir", str(folder)]
            prm.main([*_SHORT_RUN.split(), *paths, *flags])
            progress = json.loads((folder / "scorecard.json").read_text())["progress"]
            figures = [*progress["pairs"].values(), progress["mae"]]
            shown = ("{:.3f} [{:.3f}, {:.3f}]".format(f["value"], *f["interval"]) for f in figures)
            lines.append(f"{count} from {start}: {', '.join(shown)}")
    console.print("\nPairs with small, medium and large gaps, and MAE:", *lines, sep="\n")


if __name__ == "__main__":
    run(main)
