"""How often a rewording keeps a judge's verdict, and how often a near miss passes a success."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from densejudge.data_prep.episodes.episode import Episode, Wording
from densejudge.eval.figures.bootstrap import Figure, estimate, pooled_mean
from densejudge.models.judge import Judge
from densejudge.models.notes import NoteKind

ALL = "all"

# For a rewording, whether it kept the verdict. For a near miss, whether it passed.
Outcomes = dict[Wording, bool]


def judge_wordings(
    judge: Judge, episodes: Sequence[Episode], wordings: Mapping[str, Sequence[Wording]]
) -> list[Outcomes]:
    """`wordings` has each instruction's rewordings and near misses.

    Near misses are tried only on successes that pass, or a judge that fails all would look perfect.
    """
    originals = dict(zip(episodes, _verdicts(judge, episodes, None), strict=True))
    asked = defaultdict(list)
    for episode, original in originals.items():
        for wording in wordings[episode.instruction]:
            if original is not None and (
                wording.same_task or (original and episode.labels.success)
            ):
                asked[wording].append(episode)
    outcomes: dict[Episode, Outcomes] = {episode: {} for episode in episodes}
    for wording, batch in asked.items():
        for episode, verdict in zip(batch, _verdicts(judge, batch, wording.text), strict=True):
            outcomes[episode][wording] = verdict == originals[episode]
    return [outcomes[episode] for episode in episodes]


def _verdicts(judge: Judge, episodes: Sequence[Episode], text: str | None) -> list[bool | None]:
    """Of the reasons to withhold a verdict, only an unknown instruction counts here."""
    return [
        None if grade.has_note(NoteKind.UNFAMILIAR_TASK) else grade.reaches_threshold
        for grade in judge.success_many(episodes, text)
    ]


def wording_figures(outcomes: Sequence[Outcomes]) -> dict[str, dict[str, Figure]]:
    """Each figure by type of wording. Its `n` counts wordings, and its interval resamples them."""
    by_wording = defaultdict(list)
    for of_episode in outcomes:
        for wording, outcome in of_episode.items():
            by_wording[wording].append(outcome)

    def figure(wordings: Sequence[Wording]) -> Figure:
        rows = [by_wording[wording] for wording in wordings]
        mean = pooled_mean(list(map(sum, rows)), list(map(len, rows)), "none could be tried")
        always = pooled_mean(list(map(len, rows)), list(map(len, rows)), "")
        return estimate(mean, range(len(rows)), {"ignores_instruction": always})

    def by_type(same_task: bool) -> dict[str, Figure]:
        tried = [wording for wording in by_wording if wording.same_task == same_task]
        types = dict.fromkeys([*(wording.type for wording in tried if wording.type != ALL), ALL])
        return {type: figure([w for w in tried if type in (w.type, ALL)]) for type in types}

    return {"verdicts_kept": by_type(True), "near_misses_passed": by_type(False)}
