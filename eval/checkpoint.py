"""Write and print a checkpoint's scorecard, on episodes outside its training and validation.

With no --data, the data is that of the checkpoint's own recipe. Joints are read as in training,
unless --joint_units or --gripper_channels says otherwise.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from densejudge.eval.scorecard.settings import parse_flags

if __name__ == "__main__":  # before torch is imported, so that --help and typos answer at once
    parse_flags(__doc__, None)

from densejudge.command import console, run
from densejudge.data_prep.episodes.episode import Wording
from densejudge.data_prep.episodes.kinematics import JointSettings
from densejudge.data_prep.episodes.summary import describe_outcomes
from densejudge.data_prep.episodes.targets import assume_demonstrations
from densejudge.data_prep.readers import Episodes, locate
from densejudge.data_prep.readers.lerobot.scores import is_score_file, read_score_file
from densejudge.data_prep.readers.settings import ReadSettings
from densejudge.data_prep.tables.wordings import RUN_WORDINGS_FILE, read_wordings
from densejudge.errors import UserError
from densejudge.eval.scorecard.paired import paired_section
from densejudge.eval.scorecard.render import print_scorecard
from densejudge.eval.scorecard.score_file import StoredScores
from densejudge.eval.scorecard.scorer import (
    MODEL_CARD_FILE,
    PREDICTIONS_FILE,
    SUBSET_ROWS,
    HeldOut,
    Scorer,
    write_scorecard,
)
from densejudge.eval.scorecard.settings import ScorecardSettings
from densejudge.folders import RECIPE_FILE, new_run_folder, read_yaml, require_unused
from densejudge.models.checkpoint import seen_fingerprints
from densejudge.models.grader.judge import WholeEpisodeJudge
from densejudge.models.hardware import JUDGING_REMEDY, explain_out_of_memory, use_cpu_threads
from densejudge.models.judge import Judge
from densejudge.models.loading import checkpoint_folder
from densejudge.models.opening import is_endpoint, load_judge
from densejudge.models.prompted.untuned import UntunedJudge
from densejudge.models.track_record import SCORECARD_FILE
from densejudge.pretrained import chosen_device
from densejudge.processes import is_first_process, join_processes

_SECTIONS_ON_DATA = ("progress", "eval_actions", "paraphrase")


def main(argv: Sequence[str] | None = None) -> None:
    args = parse_flags(__doc__, argv)
    if args.threads:
        use_cpu_threads(args.threads)
    joints = JointSettings.taken_from(vars(args))

    join_processes()
    names = [name for name in (args.checkpoint, args.against) if name is not None]
    stored = [name for name in names if not is_score_file(name) and not is_endpoint(name)]
    folders = list(map(checkpoint_folder, stored))
    seen = {
        key: part for folder in folders[::-1] for key, part in seen_fingerprints(folder).items()
    }
    output_dir = args.output_dir or new_run_folder("scorecard", args.data or [])
    require_unused(output_dir, [SCORECARD_FILE, MODEL_CARD_FILE, PREDICTIONS_FILE, RECIPE_FILE])

    recipes = [folder / RECIPE_FILE for folder in folders[:1] if (folder / RECIPE_FILE).exists()]
    recipe = read_yaml(recipes[0]) if recipes else {}
    flags = {key: value for key, value in vars(args).items() if value is not None}
    asked = ScorecardSettings.taken_from(flags)
    if any(map(asked.has_section, _SECTIONS_ON_DATA)) or args.against or "data" in flags:
        episodes, benchmark_reading = _read_data(recipe, flags)
    else:  # its own data may be large, and no benchmark needs it
        episodes, benchmark_reading = None, ReadSettings()
    is_costly = is_endpoint(args.checkpoint) or chosen_device().type == "cpu"
    defaults = {
        **{key: recipe[key] for key in ["scored_frames"] if key in recipe},
        # A run's wordings go with its data, and may be on another machine too.
        "wordings": recipe.get("wordings") if episodes and "data" not in flags else None,
        "robopulse_rows": SUBSET_ROWS if is_costly and "robopulse" not in asked.sections else None,
    }
    scorer = Scorer(ScorecardSettings.taken_from(defaults | flags), benchmark_reading)

    judge, *others = (_open(name, episodes, joints) for name in names)
    held_out = HeldOut("no data", [])
    if episodes is not None:
        judge.show_cameras(episodes)
        for note in episodes.notes:
            console.print(f"Note: {note}")
        console.print(describe_outcomes(assume_demonstrations(episodes)))
        held_out = HeldOut.among(episodes, seen)
        if "wordings" not in flags and judge.folder is not None:
            held_out = replace(held_out, wordings=_wordings_of_run(judge.folder))
        console.print(
            f"{len(held_out.episodes)} of {len(episodes)} episodes are new to the checkpoint. The "
            f"other {held_out.seen} were in its training or validation, and are left out."
        )

    with explain_out_of_memory(JUDGING_REMEDY), judge.reusing_answers():
        score = partial(scorer.scorecard, judge, held_out, seen, with_native=False)
        scorecard = judge.announced(score)
        for other in others:
            compare = partial(
                paired_section,
                judge,
                other,
                held_out.episodes,
                name=args.against,
                frames_per_episode=scorer.settings.scored_frames
                if asked.has_section("progress")
                else 0,
                wordings=scorer.wordings,
                with_wordings=asked.has_section("paraphrase"),
            )
            scorecard["against"] = other.announced(compare)
    if is_first_process():
        write_scorecard(scorecard, output_dir)
    print_scorecard(scorecard)
    console.print(f"\nWrote {output_dir / SCORECARD_FILE}")


def _read_data(
    recipe: dict[str, Any], flags: dict[str, Any]
) -> tuple[Episodes | None, ReadSettings]:
    """The episodes, and how to read --eval_actions. --labels goes with the data that was named."""
    reading = ReadSettings.taken_from(flags)
    if "data" in flags:
        return reading.read(flags["data"]), reading.for_other_data()
    paths = recipe.get("data", [])
    if not paths or any(Path(path).is_absolute() and not Path(path).exists() for path in paths):
        console.print(
            "The checkpoint has no data of its own on this machine. Give some with --data."
        )
        return None, reading
    as_in_training = ReadSettings.taken_from(recipe if "eval_actions" in flags else recipe | flags)
    return as_in_training.read(paths), reading


def _wordings_of_run(checkpoint: Path) -> list[Wording]:
    table = checkpoint / RUN_WORDINGS_FILE
    return read_wordings(table) if table.is_file() else []


def _open(name: str, episodes: Episodes | None, joints: JointSettings) -> Judge:
    if not is_score_file(name):
        _read_joints_as(joints, judge := load_judge(name))
        return judge
    if episodes is None or len(episodes.formats) != 1:
        raise UserError(f"{name}: give the one dataset that it scores as --data.")
    return StoredScores(read_score_file(name, map(locate, episodes.formats)))


def _read_joints_as(joints: JointSettings, judge: Judge) -> None:
    """Another arm's log may have other units and grippers than the one that was trained on."""
    given = joints.model_dump(exclude_unset=True)
    judge.card.settings |= given  # which the kinematics baseline follows
    if isinstance(judge, WholeEpisodeJudge | UntunedJudge):
        judge.settings = judge.settings.model_copy(update=given)


if __name__ == "__main__":
    run(main)
