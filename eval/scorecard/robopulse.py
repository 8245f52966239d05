"""The `robopulse` section: does the judge see which of two states is further along?"""

from collections.abc import Collection, Sequence

import numpy as np

from densejudge.data_prep.readers.benchmarks.robopulse import HOPS, PUBLISHED_ID, Pair, RoboPulse
from densejudge.eval.figures import metrics
from densejudge.eval.figures.bootstrap import Figure, estimate, statistic_of
from densejudge.eval.scorecard.overlap import Overlap
from densejudge.eval.scorecard.section import Section, completed_section, judge_in_batches, not_run
from densejudge.eval.scorecard.start_distance import start_distance
from densejudge.models.judge import Judge

# Overall accuracy as reported in PRM-as-a-Judge, arXiv 2603.21669.
PUBLISHED = {"Robo-Dopamine": 0.83, "Gemini": 0.66, "untuned Qwen3-VL-8B": 0.59}


def predicted_hops(judge: Judge, pairs: Sequence[Pair]) -> list[float]:
    """Φ(AFTER) − Φ(BEFORE) for each pair."""
    states = [state for pair in pairs for state in (pair.before, pair.after)]
    progress = np.reshape(judge.progress_many(states, [[1]] * len(states)), (-1, 2))
    return np.diff(progress)[:, 0].tolist()


def robopulse_section(
    judge: Judge, benchmark: RoboPulse, rows: int | None, seen: Collection[str] = ()
) -> Section:
    """On a fixed subset of this many `rows`, or on all. `seen` are the judge's fingerprints."""
    pairs = benchmark.pairs if rows is None else benchmark.subset(rows)

    def judge_batch(batch: list[Pair]) -> list[tuple[float, float]]:
        gains = [start_distance(p.after, [1]) - start_distance(p.before, [1]) for p in batch]
        return list(zip(predicted_hops(judge, batch), np.ravel(gains).tolist(), strict=True))

    results, dropped = judge_in_batches(pairs, judge_batch, "RoboPulse")
    if not results:
        return not_run(next(iter(dropped.values())))
    forward = np.array([pair.forward for pair, _ in results])
    hops, distance_gains = np.transpose([both for _, both in results])
    # A tie, or a NaN, is neither direction, and so is wrong.
    answer, by_distance = (np.where(abs(h) > 0, h > 0, ~forward) for h in (hops, distance_gains))

    def figure(among: metrics.BoolArray) -> Figure:
        return estimate(
            statistic_of(metrics.accuracy, forward[among], answer[among]),
            range(among.sum()),
            {
                "majority": statistic_of(metrics.majority_accuracy, forward[among]),
                "start_distance": statistic_of(
                    metrics.accuracy, forward[among], by_distance[among]
                ),
            },
        )

    sizes = np.array([pair.hop for pair, _ in results])
    sources = np.array([pair.source for pair, _ in results])
    by_hop = {hop: figure(sizes == hop) for hop in HOPS} | {"all": figure(np.ones_like(forward))}

    overlap = Overlap.of([pair for pair, _ in results], judge.card.training, seen)
    apart, without_overlap = ~overlap.rows, {}
    if apart.any() and not apart.all():
        figures = {hop: figure(apart & (sizes == hop)) for hop in HOPS} | {"all": figure(apart)}
        without_overlap = {"without_overlap": figures}

    notes = []
    if len(pairs) < len(benchmark.pairs):
        notes.append(
            f"This is a fixed subset: {len(pairs)} of {len(benchmark.pairs)} rows. For all of "
            "them, run `densejudge eval checkpoint` with --robopulse_rows none."
        )
    if benchmark.name != PUBLISHED_ID:
        notes.append("This is other data in RoboPulse's layout, not the published benchmark.")
    dropped = benchmark.dropped | dropped
    comparable = not notes and not dropped
    if broken := int(np.isnan(hops).sum()):
        notes.append(f"In {broken} rows an answer could not be read, and they count as wrong.")
    return completed_section(
        benchmark.name,
        len(results),
        dropped,
        notes + overlap.notes(),
        adapted=judge.native != "progress",
        accuracy={hop: figure["value"] for hop, figure in by_hop.items()},
        ties=int((hops == 0).sum()),
        by_hop=by_hop,
        overlap=overlap.summary(),
        **without_overlap,
        by_source={str(source): figure(sources == source) for source in np.unique(sources)},
        **({"published": PUBLISHED} if comparable else {}),
    )
