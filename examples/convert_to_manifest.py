"""Convert a folder of videos, joint logs and ratings to a manifest. Edit it to fit your layout.

    python examples/convert_to_manifest.py RAW CONVERTED

RAW/videos/ID.mp4   one camera
RAW/joints/ID.csv   `time` in seconds from the video's first frame, and a column for each joint
RAW/ratings.csv     a row for each episode and rater: episode, rater, score, task, success, source,
                    and perhaps robot, split and reasoning

The videos stay where they are.
"""

import argparse
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from densejudge import read_episodes

FACTS = ("task", "success", "source", "robot", "split")  # on which the raters must agree


def manifest_row(id: str, ratings: pd.DataFrame, raw: Path, converted: Path) -> dict[str, Any]:
    video = (raw / "videos" / f"{id}.mp4").resolve()
    row: dict[str, Any] = {"case_id": id, "video": str(video)}
    for key in ratings.columns.intersection([*FACTS, "reasoning"]):
        values = ratings[key].dropna().unique()
        if key in FACTS and len(values) > 1:
            raise SystemExit(f"ratings.csv: the rows of episode {id} differ in {key}.")
        row[key] = next(iter(values), None)
    if not ratings["rater"].is_unique:
        raise SystemExit(f"ratings.csv: one rater has two rows for episode {id}.")
    row["scores"] = ratings.set_index("rater")["score"].dropna().to_dict()

    # A log seldom has the video's rate, and a manifest needs one row of joints for each frame.
    log = pd.read_csv(raw / "joints" / f"{id}.csv", index_col="time").sort_index()
    seconds = read_episodes(video)[0].seconds()
    if max(abs(log.index[0]), abs(log.index[-1] - seconds[-1])) > 1:
        raise SystemExit(f"joints/{id}.csv: its times do not span the video's {seconds[-1]:.1f} s.")
    joints = np.column_stack([np.interp(seconds, log.index, log[name]) for name in log])
    np.save(converted / f"{id}.npy", joints)
    return row | {"joints": f"{id}.npy", "joint_names": list(log)}


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("raw", type=Path)
    parser.add_argument("converted", type=Path, help="A new folder.")
    args = parser.parse_args(argv)

    ratings = pd.read_csv(args.raw / "ratings.csv", dtype=str)  # so that the id 007 stays 007
    args.converted.mkdir(parents=True, exist_ok=True)
    rows = [
        manifest_row(str(id), of_episode, args.raw, args.converted)
        for id, of_episode in ratings.groupby("episode")
    ]
    with (args.converted / "manifest.jsonl").open("x") as manifest:
        manifest.writelines(json.dumps(row) + "\n" for row in rows)
    print(f"Wrote {len(rows)} episodes. Check them: densejudge data check {args.converted}")


if __name__ == "__main__":
    main()
