"""Write a judge's outcomes, scores, causes and reasoning as a label table, for training.

They go into columns of their own, marked as model-labelled. A person's label always wins over
them, and no scorecard or audit counts them as true.
"""

import shlex
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import PositiveInt

from densejudge.command import console, new_parser, run
from densejudge.data_prep.episodes.episode import Episode, ModelLabels
from densejudge.data_prep.episodes.summary import format_counts
from densejudge.data_prep.readers.settings import ReadSettings
from densejudge.data_prep.tables.labels import label_row
from densejudge.data_prep.tables.model_labels import model_cells
from densejudge.data_prep.tables.output import require_new_table
from densejudge.data_prep.tables.rows import write_table
from densejudge.data_prep.tables.scores import (
    OUR_SCALE,
    RATINGS_COLUMN,
    SCALE_COLUMN,
    write_ratings,
)
from densejudge.errors import UserError
from densejudge.eval.rollouts.cache import ResultCache
from densejudge.eval.rollouts.cached_judge import CachedJudge
from densejudge.eval.rollouts.reading import with_instruction
from densejudge.eval.rollouts.rollout import JudgeLoadError
from densejudge.eval.scorecard.section import judge_in_batches
from densejudge.eval.scoring.settings import ThresholdSettings
from densejudge.eval.scoring.summary import note_lines, why_no_verdict
from densejudge.models.judge import UNNAMED_TASK
from densejudge.models.notes import NoteKind
from densejudge.models.opening import is_url, load_judge
from densejudge.models.verdict import Grade

_MANY = 10  # episodes


class LabelSettings(ThresholdSettings):
    judge: str
    """openai:MODEL, a run's folder, a Hub id, an untuned backbone or a server's address."""
    instruction: str | None = None
    """The task, in place of the episodes' own."""
    threads: PositiveInt | None = None
    """CPU threads. By default all cores."""


def main(argv: Sequence[str] | None = None) -> None:
    parser = new_parser(__doc__)
    parser.add_argument("paths", nargs="+", metavar="PATH", help="Recordings in any format.")
    LabelSettings.add_flags(parser)
    parser.add_argument("--output", type=Path, required=True, help="The new CSV file to write.")
    ReadSettings.add_flags(parser, "reading the data")
    args = parser.parse_args(argv)
    settings, reading = LabelSettings.taken_from(vars(args)), ReadSettings.taken_from(vars(args))
    output = require_new_table(args.output)

    read = reading.read(args.paths)
    for note in read.notes:
        console.print(f"Note: {note}")
    episodes = with_instruction(read, settings.instruction)
    if not (wanted := [episode for episode in episodes if _lacks_labels(episode)]):
        raise UserError("every episode has an outcome, a score and reasoning. Give other episodes.")
    unfinished = output.with_name(f".{output.name}.unfinished")  # so that a stopped run goes on
    grades, skipped = _grade(wanted, settings, ResultCache(unfinished))

    name = Path(settings.judge).resolve().name if Path(settings.judge).exists() else settings.judge
    given = {
        episode: labels
        for episode, grade in grades.items()
        if (labels := _labels(name, grade, settings.success_threshold))
    }
    causes = [g.error or why_no_verdict(g) for e, g in grades.items() if e not in given]
    causes += skipped.values()
    if given:
        write_table(require_new_table(output), _rows(episodes, given), always=["success"])
    shutil.rmtree(unfinished, ignore_errors=True)
    if not given:
        raise UserError(f"{name} labelled no episode. For the first: {causes[0].rstrip('.')}.")

    console.print(_summary(given, len(episodes) + len(read.skipped)))
    causes += ["it cannot be read"] * len(read.skipped)
    causes += ["people have labelled it fully"] * (len(episodes) - len(wanted))
    if causes:
        console.print(f"Not labelled: {format_counts(cause.rstrip('.') for cause in causes)}.")
    for line in note_lines([grades[episode] for episode in given]):
        console.print(line)
    flags = reading.as_flags(without={"labels", "columns"})
    words = shlex.join(["--data", *args.paths, *flags, "--labels", str(output)])
    console.print(f"Wrote {output}. To learn from it: densejudge train autoeval_p {words}")


def _lacks_labels(episode: Episode) -> bool:
    labels = episode.labels
    return labels.hops is None and None in (labels.success, labels.score, labels.reasoning)


def _grade(
    episodes: Sequence[Episode], settings: LabelSettings, cache: ResultCache
) -> tuple[dict[Episode, Grade], dict[str, str]]:
    """Each episode's grade, and by id, the cause for each that could not be judged."""
    from densejudge.models.hardware import use_cpu_threads  # late, so that --help needs no torch

    use_cpu_threads(settings.threads)
    judge = CachedJudge(load_judge(settings.judge) if is_url(settings.judge) else settings.judge)
    blank = [episode.id for episode in episodes if not episode.instruction.strip()]
    if blank and judge.reads_instruction:
        raise UserError(f"episode {blank[0]} has no instruction. Give the task as --instruction.")

    def grade(batch: list[Episode]) -> list[Grade]:
        named = [replace(e, instruction=e.instruction.strip() or UNNAMED_TASK) for e in batch]
        return judge.grades(named, cache, required=True)

    try:
        graded, skipped = judge.announced(lambda: judge_in_batches(episodes, grade, "Labelling"))
    except JudgeLoadError as error:
        raise UserError(str(error)) from None
    return dict(graded), skipped


def _labels(judge: str, grade: Grade, threshold: float | None) -> ModelLabels | None:
    """Nothing where the verdict is withheld, and only the outcome where the rest is in doubt."""
    decided = grade if threshold is None else grade.at_threshold(threshold)
    if decided.error or decided.withheld or (decided.success is None and decided.score is None):
        return None
    if (
        decided.success != grade.reaches_threshold  # its reasons are for the other outcome
        or grade.has_note(NoteKind.CONTRADICTED)
        or grade.has_note(NoteKind.NO_WRITTEN_GRADE)
    ):
        return ModelLabels(judge, decided.success)
    score = None if grade.score is None else round(grade.score, 2)
    return ModelLabels(judge, decided.success, score, grade.cause, grade.reasoning)


def _rows(
    episodes: Sequence[Episode], given: Mapping[Episode, ModelLabels]
) -> list[dict[str, Any]]:
    """They hold all that was known too, since a table given as --labels replaces any other."""
    others = dict.fromkeys(name for e in episodes for name in e.labels.other_columns or ())
    rows = []
    for episode in episodes:
        labels, row = episode.labels, label_row(episode)
        if row["task"] == row["instruction"]:  # so that it follows a corrected instruction
            row["task"] = None
        row[RATINGS_COLUMN] = write_ratings(labels.ratings)
        row[SCALE_COLUMN] = None if labels.score is None else OUR_SCALE
        row |= {name: (labels.other_columns or {}).get(name) for name in others}
        rows.append(row | model_cells(given.get(episode, labels.by_model)))
    return rows


def _summary(given: Mapping[Episode, ModelLabels], total: int) -> str:
    outcomes = [labels.success for labels in given.values()]
    parts = {
        "a score": sum(labels.score is not None for labels in given.values()),
        "a cause": sum(labels.cause is not None for labels in given.values()),
        "reasoning": sum(labels.reasoning is not None for labels in given.values()),
    }
    text = (
        f"Model-labelled {len(given)} of {total} episodes: {outcomes.count(True)} successes and "
        f"{outcomes.count(False)} failures. "
        f"{', '.join(f'{count} have {part}' for part, count in parts.items())}."
    )
    if len(outcomes) >= _MANY and set(outcomes) in ({True}, {False}):
        text += " It gave them all one outcome, so check some before you train."
    agree = [
        episode.labels.success == labels.success
        for episode, labels in given.items()
        if None not in (episode.labels.success, labels.success)
    ]
    if not agree:
        return f"{text} No known outcome checks them."
    return f"{text} It agrees with {sum(agree)} of the {len(agree)} known outcomes, which stand."


if __name__ == "__main__":
    run(main)
