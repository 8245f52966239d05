"""Small datasets in the layouts of the large public ones: RoboReward, and pair records."""

import json
import zipfile
from itertools import permutations

import numpy as np

from tests.support.datasets import (
    LEFT,
    RIGHT,
    block_frames,
    graded_blocks,
    png,
    write_jsonl,
    write_video,
)

CAMERAS = ("cam_high", "cam_left_wrist", "cam_right_wrist")


def moving_block(task, length, seed):
    return block_frames(0.5 + np.linspace(0, 0.5 if task == RIGHT else -0.5, length), seed)


def write_roboreward(root, counts=(("train", 4), ("val", 2), ("test", 2))):
    """Each rollout comes whole (reward 5), cut in half (3), and under the other task (1)."""
    number = 0
    for split, count in counts:
        rows = []
        for _ in range(count):
            task, other = [(LEFT, RIGHT), (RIGHT, LEFT)][number % 2]
            frames = moving_block(task, 8, 7000 + number)
            stem = f"droid/droid_originalsplit_train_index_{number}"
            whole, clip = f"{stem}.mp4", f"{stem}_attempt_1_score_3.mp4"
            write_video(root / split / whole, frames)
            write_video(root / split / clip, frames[:4])
            rows += [
                {"file_name": name, "task": text, "reward": reward, "gpt5_mini_check": "SECRET"}
                for name, text, reward in [(whole, task, 5), (clip, task, 3), (whole, other, 1)]
            ]
            number += 1
        write_jsonl(root / split / "metadata.jsonl", rows)
    return root


def write_pairs(root, trajectories=8, length=6, zipped=False, seed=9000):
    """All ordered pairs of each trajectory's frames. Most borrow another's reference images."""
    images, records = {}, []
    for number in range(trajectories):
        task = [LEFT, RIGHT][number % 2]

        def name(frame, camera=CAMERAS[0], of=number):
            return f"images/episode_{of}/{camera}/frame_{frame:03d}.png"

        for frame, pixels in enumerate(moving_block(task, length, seed + number)):
            images |= {name(frame, camera): png(pixels) for camera in CAMERAS}
        for at, (before, after) in enumerate(permutations(range(length), 2)):
            hop = (after - before) / (length - 1 - before if after > before else before)
            lender = number if at % 4 == 3 else (number + 2) % trajectories
            states = [name(frame, camera) for frame in (before, after) for camera in CAMERAS]
            answer = {"from": "gpt", "value": f"<score>{100 * hop:+.1f}%</score>"}
            records.append(
                {
                    "id": f"{number}-{before}-{after}",
                    "image": [name(0, of=lender), name(length - 1, of=lender), *states],
                    "task": task,
                    "conversations": [{"from": "human", "value": "<score>0%</score>"}, answer],
                }
            )
    root.mkdir(parents=True, exist_ok=True)
    if zipped:
        with zipfile.ZipFile(root / "images.zip", "w") as archive:
            for path, contents in images.items():
                archive.writestr(path, contents)
    for path, contents in () if zipped else images.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(contents)
    (root / "pairs.json").write_text(json.dumps(records))
    return root / "pairs.json"


def edit_records(path, edit):
    records = json.loads(path.read_text())
    edit(records)
    path.write_text(json.dumps(records))
    return path


def write_robopulse_plus_plus(root, episodes, draw, task="count"):
    """An episode is a list of (steps, direction). `draw` makes the frames of its true progress."""
    rows = []
    for number, intervals in enumerate(episodes, start=1):
        levels = 20 + np.cumsum([0, *(d for steps, d in intervals for _ in range(steps))])
        folder = f"images/ep{number:03}"
        (root / folder).mkdir(parents=True)
        for at, frame in enumerate(draw(levels)):
            for view in (1, 2):
                (root / folder / f"{at:03}_view{view}.png").write_bytes(png(frame))
        ends = np.cumsum([steps for steps, _ in intervals]).tolist()
        segments = [
            {"start_frame": end - steps, "end_frame": end, "reward_label": direction}
            for end, (steps, direction) in zip(ends, intervals, strict=True)
        ]
        rows.append(
            {"episode_id": number, "image_dir": folder, "total_frames": len(levels)}
            | {"segments": segments, "task_instruction": task}
        )
    write_jsonl(root / "RoboPulsePlusPlus.jsonl", rows)
    return root


def write_raw_ratings(root, count):
    """What examples/convert_to_manifest.py takes. Joints are at 25 Hz, and video at 10."""
    (root / "joints").mkdir(parents=True)
    lines = ["episode,rater,score,task,success,source,robot,reasoning"]
    for number, (frames, task, joints, labels) in enumerate(graded_blocks(count)):
        write_video(root / f"videos/{number:03}.mp4", frames)
        times = np.arange(29) / 25
        shaken = [np.interp(times, np.arange(12) / 10, joint) for joint in joints.T]
        log = np.column_stack([times, 2 * times, *shaken])
        header = {"header": "time,base,a,b,c", "comments": ""}
        np.savetxt(root / f"joints/{number:03}.csv", log, delimiter=",", **header)
        facts = f"{task},{labels['success']},{labels['source']},{'ur5' if number < 4 else 'arx'}"
        lines += [
            f'{number:03},first,{labels["score"] - 1},{facts},"It moved, then stopped."',
            f"{number:03},second,{labels['score'] + 1},{facts},",
        ]
    (root / "ratings.csv").write_text("\n".join(lines))
    return root
