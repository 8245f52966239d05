"""Write and print a checkpoint's scorecard, on episodes it was neither trained nor chosen on.

With no --data, the data is that of the checkpoint's own recipe.
"""

from collections.abc import Sequence
from pathlib import Path

from densejudge.command import console, new_parser, run
from densejudge.data_prep.episodes.summary import name_data
from densejudge.data_prep.episodes.targets import assume_demonstrations
from densejudge.data_prep.readers.settings import ReadSettings
from densejudge.errors import UserError
from densejudge.eval.scorecard.render import print_scorecard
from densejudge.eval.scorecard.scorer import (
    MODEL_CARD_FILE,
    SCORECARD_FILE,
    SUBSET_ROWS,
    ScorecardSettings,
    Scorer,
    write_scorecard,
)
from densejudge.eval.scorecard.section import not_run
from densejudge.folders import RECIPE_FILE, new_run_folder, read_yaml
from densejudge.models.checkpoint import seen_fingerprints
from densejudge.models.hardware import default_device
from densejudge.models.loading import checkpoint_folder, load_judge


def main(argv: Sequence[str] | None = None) -> None:
    parser = new_parser(__doc__)
    parser.add_argument("checkpoint", help="A run's folder, a checkpoint-N folder or a Hub id.")
    parser.add_argument("--data", nargs="+", action="extend", metavar="PATH", help="Episodes.")
    parser.add_argument("--output_dir", type=Path, help="By default a new folder under runs/.")
    ReadSettings.add_flags(parser)
    ScorecardSettings.add_flags(parser)
    args = parser.parse_args(argv)

    folder = checkpoint_folder(args.checkpoint)
    seen = seen_fingerprints(folder)
    output_dir = args.output_dir or new_run_folder("scorecard")
    for name in (SCORECARD_FILE, MODEL_CARD_FILE, RECIPE_FILE):
        if (output_dir / name).exists():
            raise UserError(
                f"{output_dir}: it already holds a {name}. Choose another --output_dir."
            )

    recipe = read_yaml(folder / RECIPE_FILE) if (folder / RECIPE_FILE).exists() else {}
    # The recipe's label table and cameras belong to its data, and go only with that.
    kept = ["scored_frames", *([] if args.data else ["data", *ReadSettings.model_fields])]
    defaults = {key: recipe[key] for key in kept if key in recipe}
    defaults |= {"robopulse_rows": SUBSET_ROWS if default_device().type == "cpu" else None}
    values = defaults | {key: value for key, value in vars(args).items() if value is not None}
    paths = values.get("data")
    episodes = ReadSettings.taken_from(values).read(paths) if paths else None
    scorer = Scorer(ScorecardSettings.taken_from(values))

    judge = load_judge(folder)
    if episodes is None:
        progress = not_run("the checkpoint names no data. Give some with --data.")
    else:
        judge.show_cameras(episodes)
        left_out = {
            episode.id: f"it was in the checkpoint's {seen[episode.fingerprint]} split"
            for episode in episodes
            if episode.fingerprint in seen
        }
        unseen = [e for e in assume_demonstrations(episodes) if e.id not in left_out]
        console.print(
            f"{len(unseen)} of {len(episodes)} episodes are new to the checkpoint. It was trained "
            f"or chosen on the other {len(left_out)}, which are left out."
        )
        data = f"unseen episodes of {name_data(episodes)}"
        progress = scorer.progress(judge, unseen, data, episodes.skipped)
        progress["seen_in_training"] = len(left_out)

    scorecard = scorer.scorecard(judge, progress)
    write_scorecard(scorecard, output_dir)
    print_scorecard(scorecard)
    console.print(f"\nWrote {output_dir / SCORECARD_FILE}")


if __name__ == "__main__":
    run(main)
