"""Turn people's rankings of a few batches into a 1-10 score for every episode (RG labels).

The label table needs `batch` and `rank` (1 is the best) for the ranked episodes. `success` and
`collision` are used where they are given.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy.stats import rankdata, spearmanr

from densejudge.command import console, new_parser, run
from densejudge.data_prep.episodes.episode import Episode, FloatArray
from densejudge.data_prep.episodes.kinematics import JointSettings, arm_angles
from densejudge.data_prep.readers.settings import ReadSettings
from densejudge.data_prep.scores import rank_fit
from densejudge.data_prep.tables.labels import label_row
from densejudge.data_prep.tables.output import require_new_table
from densejudge.data_prep.tables.rows import write_table
from densejudge.data_prep.tables.scores import HIGHEST_SCORE, LOWEST_SCORE
from densejudge.errors import UserError

FOLDS = 5
DEFAULT_MEAN, DEFAULT_DEVIATION = 5.5, 2.0


def main(argv: Sequence[str] | None = None) -> None:
    parser = new_parser(__doc__)
    parser.add_argument("paths", nargs="+", metavar="PATH", help="Episodes with joints.")
    parser.add_argument("--output", type=Path, required=True, help="The new CSV file to write.")
    parser.add_argument("--seed", type=int, default=0, help="Seeds the search.")
    ReadSettings.add_flags(parser, "reading the data")
    JointSettings.add_flags(parser, "reading the joints")
    args = parser.parse_args(argv)
    settings = JointSettings.taken_from(vars(args))
    require_new_table(args.output)
    if args.seed < 0:
        raise UserError(f"--seed is {args.seed}. Give 0 or more.")

    episodes = ReadSettings.taken_from(vars(args)).read(args.paths)
    fps = float(np.median([episode.fps for episode in episodes]))
    motions = {e: m for e in episodes if (m := arm_angles(e, settings, fps)) is not None}
    scored = list(motions)
    batches = _batches(scored, args.paths[0])
    features = rank_fit.EpisodeFeatures(
        rank_fit.normalised_metrics(list(motions.values())),
        collided=np.array([episode.labels.collision is True for episode in scored]),
        failed=np.array([episode.labels.success is False for episode in scored]),
    )

    formula = rank_fit.fit(features, batches, args.seed)
    weights = zip(rank_fit.METRICS, formula.weights, strict=True)
    console.print(f"Weights: {', '.join(f'{name} {weight:.2f}' for name, weight in weights)}.")
    for event, happened, penalty in [
        ("collision", features.collided, formula.collision_penalty),
        ("failure", features.failed, formula.failure_penalty),
    ]:
        fitted = any(0 < happened[batch.episodes].mean() < 1 for batch in batches)
        if happened.any():
            caveat = (
                "" if fitted else ", which is arbitrary: no batch ranks one against its absence"
            )
            console.print(f"A {event} divides the score by {penalty:.2f}{caveat}.")
    held_out = rank_fit.held_out_scores(features, batches, args.seed, FOLDS)
    console.print(_agreement(held_out, batches))

    aligned = _aligned(formula.raw_scores(features), scored)
    scores = dict(zip(scored, aligned.clip(LOWEST_SCORE, HIGHEST_SCORE).round(2), strict=True))
    rows = [label_row(episode) | {"score": scores.get(episode)} for episode in episodes]
    write_table(require_new_table(args.output), rows)  # another run may have written it meanwhile
    console.print(
        f"Wrote {len(scored)} scores to {args.output}. "
        f"{((aligned < LOWEST_SCORE) | (aligned > HIGHEST_SCORE)).sum()} were clipped, "
        f"and {len(episodes) - len(scored)} episodes without joints have none."
    )


def _batches(episodes: Sequence[Episode], where: str) -> list[rank_fit.Batch]:
    members: dict[str | None, list[int]] = {}
    for at, episode in enumerate(episodes):
        if episode.labels.rank is not None:
            members.setdefault(episode.labels.batch, []).append(at)
    batches = [
        rank_fit.Batch(np.array(rows), ranks)
        for name, rows in members.items()
        if name is not None and np.ptp(ranks := rankdata([episodes[at].labels.rank for at in rows]))
    ]
    if len(batches) < 2:
        raise UserError(
            f"{where}: {len(batches)} batch(es) of episodes with joints are ranked, and it takes "
            "two to check the fit. Give the label table the columns episode,batch,rank."
        )
    if unused := sum(map(len, members.values())) - sum(len(batch.ranks) for batch in batches):
        console.print(f"{unused} ranks are not used: they have no batch, or no other rank in it.")
    return batches


def _agreement(held_out: FloatArray, batches: Sequence[rank_fit.Batch]) -> str:
    correlations = [spearmanr(-held_out[batch.episodes], batch.ranks)[0] for batch in batches]
    return (
        f"On batches that were not fitted ({len(batches)} batches, in {min(FOLDS, len(batches))} "
        f"folds): mean SRCC {np.nanmean(correlations):.2f}, mean rank difference "
        f"{rank_fit.rank_error(held_out, batches):.2f}."
    )


def _aligned(raw: FloatArray, episodes: Sequence[Episode]) -> FloatArray:
    human_scores = np.array([episode.labels.score for episode in episodes], float)
    known = np.isfinite(human_scores)
    if len(set(human_scores[known])) < 2:
        console.print(
            f"The table has no scores to align to, so the mean is {DEFAULT_MEAN} and the deviation "
            f"{DEFAULT_DEVIATION}."
        )
        return rank_fit.align(raw, np.ones_like(known), DEFAULT_MEAN, DEFAULT_DEVIATION)
    console.print(f"Aligned to the mean and deviation of the table's {known.sum()} scores.")
    return rank_fit.align(raw, known, human_scores[known].mean(), human_scores[known].std())


if __name__ == "__main__":
    run(main)
