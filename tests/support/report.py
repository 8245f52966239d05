"""What the tests of the report share: ready curves, a crowded audit, and readings of the page."""

import io
from dataclasses import replace

import numpy as np
from PIL import Image

from densejudge.data_prep.readers.settings import ReadSettings
from densejudge.eval.rollouts.cache import ResultCache
from densejudge.eval.rollouts.reading import read_rollouts, with_input_curves
from densejudge.eval.rollouts.report import write_report
from densejudge.eval.rollouts.report.filmstrips import with_filmstrips
from densejudge.eval.rollouts.results import compute_results
from densejudge.eval.rollouts.settings import AuditSettings
from densejudge.eval.rollouts.trust import JudgeTrust
from densejudge.models.verdict import Grade, Withheld
from tests.support.datasets import block_frames, numbers_on, write_jsonl, write_video

CASES = [
    {"case_id": id, "task": task, "policy": policy, "progress": curve, "label": label}
    for id, task, policy, curve, label in [
        ("clean", "stack", "pi", [0.3, 0.6, 1], "success"),
        ("jerky", "pour", "pi", [0.6, 0.1, 1], "success"),
        ("near", "stack", "act", [0.4, 0.9, 0.8], "failure"),
        ("stuck", "pour", "act", [0.2, 0.2, 0.2, 0.2], "failure"),
        ("fooled", "pour", "act", [0.5, 1], "failure"),
        ("broken", "pour", "act", [50], "failure"),
    ]
]
JUDGE = JudgeTrust(
    "runs/prm",
    {"progress": {"level": "good", "reason": "It orders 91% of frame pairs, which beats a clock."}},
    regressions={"value": 0.58, "interval": [0.5, 0.66], "n": 200},
    gives_curves=True,
)
LONG_NAMES = [
    f"openvla_7b_finetuned_on_bridge_v2_with_lora_rank_32_and_wrist_camera_seed_{n:02}"
    for n in range(20)
]


def write_judged_report(folder, cases, labels, is_withheld, **settings):
    """The report of `cases` as if `JUDGE` had made their curves, which needs no model."""
    manifest = write_jsonl(folder / "cases.jsonl", cases)
    table = str(write_jsonl(folder / "table.jsonl", labels))
    rollouts = read_rollouts([str(manifest)], ReadSettings(labels=table))
    rollouts, _ = with_input_curves(rollouts, None, use_true_progress=False)

    def judged(rollout):
        p_success = float(rollout.curve.progress[-1])
        grade = Grade(p_success=p_success, success_threshold=0.9, success=p_success >= 0.9)
        if is_withheld(rollout):
            grade = replace(grade, success=None, withheld=Withheld.UNFAMILIAR_SCENE)
        return replace(rollout, curve_grade=grade)

    rollouts = replace(rollouts, kept=[judged(rollout) for rollout in rollouts.kept])
    rollouts = with_filmstrips(rollouts, 64, ResultCache(folder))
    results = compute_results(rollouts, "judge", AuditSettings(**settings), [JUDGE])
    write_report(results, table, (), folder / "report.html")
    return folder


def write_crowded_report(folder):
    """Twenty rows with long names, corrected rates, training steps and episodes with no verdict."""
    write_video(folder / "a.mp4", block_frames(np.linspace(0.9, 0.1, 9)))
    random, cases, labels = np.random.default_rng(0), [], []
    tasks = ["put the carrot on the plate and then close the top drawer", "stack", "wipe_the_table"]
    for place, policy in enumerate(LONG_NAMES):
        for n in range(12):
            id, success = f"{policy}/episode_{n:06}", bool(random.random() > place / 24)
            curve = [0.3, 0.7, 0.95] if success else [0.3, random.uniform(0.3, 0.8), 0.2]
            video = {"video": "a.mp4"} if n < 2 or n == 11 else {}
            cases.append({"case_id": id, "task": tasks[n % 3], "progress": curve, **video})
            row = {"episode": id, "policy": policy, "seed": n, "steps": 30, "reward": 0.5}
            if place < 2:
                row |= {"policy": LONG_NAMES[0], "step": 10_000 * (place + 1)}
            if n < 6:
                cause = None if success else "the gripper closed before it reached the object"
                row |= {"success": success, "score": 2 + 7 * success, "cause": cause}
            labels.append(row)
    return write_judged_report(
        folder, cases, labels, lambda rollout: rollout.labels.seed == "11", opd_version="1.5"
    )


def listed(page):
    return page.locator("#episodes tbody .id").all_inner_texts()


def number_on(frame):
    picture = Image.open(io.BytesIO(frame.screenshot())).convert("RGB")
    return numbers_on(np.array(picture.resize((64, 32)))[None])[0]


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def open_view(page, view):
    page.click(f"nav [data-view='{view}']")
