"""The `paraphrase` section: does the verdict survive rewording, and still heed the task?"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from math import ceil, isfinite, nan

import numpy as np

from densejudge.data_prep.episodes.episode import Episode, FloatArray, Wording
from densejudge.data_prep.episodes.splits import group_numbers
from densejudge.data_prep.tables.wordings import OtherTasks, Wordings, normalise_text, text_hash
from densejudge.eval.figures import rewording
from densejudge.eval.figures.bootstrap import (
    Figure,
    Statistic,
    estimate,
    paired_difference,
    pooled_mean,
)
from densejudge.eval.figures.rewording import level
from densejudge.eval.scorecard.section import Section, completed_section, judge_in_batches, not_run
from densejudge.eval.scorecard.wording_verdicts import (
    ALL,
    Outcomes,
    judge_wordings,
    wording_figures,
)
from densejudge.models.judge import Judge

_MAX_OTHER_TASKS = 3


@dataclass(frozen=True)
class _Judged:
    """One episode's final progress, or chance of success, under several instructions."""

    original: float
    reworded: FloatArray
    types: list[str]
    under_other_tasks: FloatArray  # empty unless the episode is a success
    label: float  # what the judge should have said, or NaN
    true_progress: float

    def levels(self, type: str) -> FloatArray:
        return level(self.reworded[np.array([type in (name, ALL) for name in self.types], bool)])

    def ignoring_instruction(self) -> "_Judged":
        """What a judge would give that ignored the instruction, and was otherwise the same."""
        return replace(
            self,
            reworded=np.full_like(self.reworded, self.original),
            under_other_tasks=np.full_like(self.under_other_tasks, self.original),
        )

    @property
    def original_level(self) -> float:
        return float(level(np.array(self.original)))


def paraphrase_section(
    judge: Judge,
    episodes: Sequence[Episode],
    wordings: Wordings,
    *,
    data: str,
    trained_on: Sequence[Episode] = (),
    unread: Mapping[str, str] = {},
) -> Section:
    """`trained_on` lends other tasks' instructions, in case these episodes all share one."""
    unseen, seen = _unseen(judge, episodes, wordings)
    unworded = {
        e.id: "its instruction has no unseen wording" for e in episodes if not unseen[e.instruction]
    }
    others = OtherTasks([*episodes, *trained_on], wordings)
    near_misses = _unseen_near_misses(judge, episodes, wordings)
    to_try = {text: [*unseen[text], *near_misses[text]] for text in unseen}

    def judge_batch(batch: Sequence[Episode]) -> list[tuple[_Judged, Outcomes]]:
        with judge.reusing_answers():
            levels = _judge(judge, batch, unseen, others)
            return list(zip(levels, judge_wordings(judge, batch, to_try), strict=True))

    both, dropped = judge_in_batches(
        [episode for episode in episodes if episode.id not in unworded], judge_batch, "Rewording"
    )
    results = [(episode, judged) for episode, (judged, _) in both]
    if not results:
        return not_run(
            next(iter(dropped.values()), None)
            or "no held-out episode has a wording that the judge was not trained on. Write some "
            "with `densejudge data paraphrase`, and give them as --wordings."
        )
    scored, judged = [e for e, _ in results], [j for _, j in results]
    groups = group_numbers(scored)
    types = [*dict.fromkeys(type for j in judged for type in j.types if type != ALL), ALL]

    def figure(values: Callable[[_Judged], FloatArray], if_none: str) -> Figure:
        measured = [values(j) for j in judged]
        ignoring = [values(j.ignoring_instruction()) for j in judged]
        baselines = {"ignores_instruction": _mean(ignoring, if_none)}
        return estimate(_mean(measured, if_none), groups, baselines, n=sum(map(len, measured)))

    def by_type(values: Callable[[_Judged, str], FloatArray]) -> dict[str, Figure]:
        return {t: figure(lambda j, t=t: values(j, t), "no episode has a label") for t in types}  # type: ignore[misc]

    return completed_section(
        data,
        len(scored),
        {**unread, **unworded, **dropped},
        _notes(judged, seen, judge.card.instructions is not None),
        wordings=len({w.text for episode in scored for w in unseen[episode.instruction]}),
        **wording_figures([outcomes for _, (_, outcomes) in both]),
        scr=by_type(_contradictions),
        fr=by_type(lambda j, type: rewording.flips(j.original_level, j.levels(type))),
        me=by_type(lambda j, type: _errors(j, j.levels(type)))
        | {
            "averaged": figure(
                lambda j: _errors(j, level(j.reworded.mean(keepdims=True))),
                "no episode has a label",
            )
        },
        sensitivity=figure(_sensitivity, "it needs successes, and two tasks"),
        regret=_regret(results),
    )


def headline_figures(section: Section) -> dict[str, Figure]:
    by_type = ("verdicts_kept", "near_misses_passed", "scr")
    return {key: section[key][ALL] for key in by_type} | {"sensitivity": section["sensitivity"]}


def paired_paraphrase_figures(
    judges: tuple[Judge, Judge], episodes: Sequence[Episode], wordings: Wordings
) -> tuple[dict[str, Figure], dict[str, str]]:
    """The first judge's SCR and sensitivity less the second's, on wordings that are new to both.

    With them comes the cause, by id, for each episode that could not be judged.
    """
    first, second = (_unseen(judge, episodes, wordings)[0] for judge in judges)
    unseen = {text: [w for w in new if w in second[text]] for text, new in first.items()}
    others = OtherTasks(episodes, wordings)
    results, dropped = judge_in_batches(
        [episode for episode in episodes if unseen[episode.instruction]],
        lambda batch: list(zip(*(_judge(j, batch, unseen, others) for j in judges), strict=True)),
        "Rewording",
    )
    groups = group_numbers([episode for episode, _ in results]) if results else []

    def figure(values: Callable[[_Judged], FloatArray]) -> Figure:
        ours, theirs = (_mean([values(pair[side]) for _, pair in results], "") for side in (0, 1))
        return paired_difference(ours, theirs, groups)

    scr = figure(lambda judged: _contradictions(judged, ALL))
    return {"scr": scr, "sensitivity": figure(_sensitivity)}, dropped


def _sensitivity(judged: _Judged) -> FloatArray:
    return rewording.turns_to_failure(judged.original_level, level(judged.under_other_tasks))


def _unseen(
    judge: Judge, episodes: Sequence[Episode], wordings: Wordings
) -> tuple[dict[str, list[Wording]], int]:
    """Each instruction's wordings to test on, and how many more were left out as trained on."""
    trained = set(judge.card.training.wordings)
    unseen, seen = {}, 0
    for instruction in dict.fromkeys(episode.instruction for episode in episodes):
        given = wordings.of(instruction, "test") or wordings.of(instruction, "train")
        unseen[instruction] = [w for w in given if text_hash(w.text) not in trained]
        seen += len(given) - len(unseen[instruction])
    return unseen, seen


def _unseen_near_misses(
    judge: Judge, episodes: Sequence[Episode], wordings: Wordings
) -> dict[str, list[Wording]]:
    trained = set(judge.card.training.near_misses)
    return {
        text: [
            near_miss
            for near_miss in wordings.near_misses(text, "test")
            or wordings.near_misses(text, "train")
            if text_hash(near_miss.text) not in trained
        ]
        for text in dict.fromkeys(episode.instruction for episode in episodes)
    }


def _judge(
    judge: Judge,
    episodes: Sequence[Episode],
    wordings: Mapping[str, Sequence[Wording]],
    others: OtherTasks,
) -> list[_Judged]:
    texts = [
        [e.instruction, *(w.text for w in wordings[e.instruction]), *_wrong_instructions(e, others)]
        for e in episodes
    ]
    return [
        _with_labels(judge, episode, wordings[episode.instruction], values)
        for episode, values in zip(
            episodes, judge.final_progress_many(episodes, texts), strict=True
        )
    ]


def _wrong_instructions(episode: Episode, others: OtherTasks) -> list[str]:
    wrong = others.of(episode.instruction) if episode.labels.success else []
    random = np.random.default_rng(list(episode.fingerprint.encode()))
    return [wrong[at] for at in random.permutation(len(wrong))[:_MAX_OTHER_TASKS]]


def _with_labels(
    judge: Judge, episode: Episode, wordings: Sequence[Wording], values: FloatArray
) -> _Judged:
    """`values` are under the episode's instruction, then its wordings, then other tasks."""
    labels = episode.labels
    [original], reworded, under_others = np.split(values, [1, 1 + len(wordings)])
    success = nan if labels.success is None else float(labels.success)
    last = labels.final_progress if labels.progress is None else float(labels.progress[-1])
    progress = success if last is None else last
    label = success
    if judge.native == "progress":  # a failure may have got far, so only progress can say
        label = progress if last is not None or labels.success else nan
    types = [wording.type for wording in wordings]
    return _Judged(original, reworded, types, under_others, label, progress)


def _contradictions(judged: _Judged, type: str) -> FloatArray:
    levels = judged.levels(type)
    found = [rewording.contradicts(np.append(levels, judged.original_level))] if len(levels) else []
    return np.array(found, float)


def _errors(judged: _Judged, levels: FloatArray) -> FloatArray:
    truth = float(level(np.array(judged.label)))
    return rewording.errors(truth, levels) if isfinite(truth) else np.empty(0)


def _mean(values: Sequence[FloatArray], if_none: str) -> Statistic:
    return pooled_mean([float(part.sum()) for part in values], list(map(len, values)), if_none)


def _regret(results: Sequence[tuple[Episode, _Judged]]) -> Figure:
    """Candidates share an instruction. Each wording of it makes a pick."""
    by_instruction = defaultdict(list)
    for episode, judged in sorted(results, key=lambda result: result[0].fingerprint):
        if isfinite(judged.true_progress):
            by_instruction[normalise_text(episode.instruction)].append(judged)
    picked, at_random = [], []
    for members in by_instruction.values():
        sets = ceil(len(members) / rewording.CANDIDATES) if len(members) > 1 else 0
        for candidates in (members[first::sets] for first in range(sets)):
            truth = np.array([j.true_progress for j in candidates])
            by_wording = np.array([j.reworded for j in candidates]).T
            picked.append(np.array([rewording.regret(truth, values) for values in by_wording]))
            at_random.append(np.array([truth.max() - truth.mean()]))
    if_none = "no instruction has two labelled episodes"
    baselines = {"random_pick": _mean(at_random, if_none)}
    return estimate(_mean(picked, if_none), range(len(picked)), baselines)


def _notes(judged: Sequence[_Judged], seen: int, is_routed: bool) -> list[str]:
    notes = ["A judge that ignores the instruction has SCR 0, so read it beside the sensitivity."]
    if seen:
        notes.append(f"{seen} wordings are left out, since the judge was trained on them.")
    answers = np.concatenate([[j.original, *j.reworded, *j.under_other_tasks] for j in judged])
    if broken := int(np.isnan(answers).sum()):
        notes.append(f"{broken} of {len(answers)} answers could not be read, and count as wrong.")
    if is_routed:
        notes.append(
            "Its instructions are routed. Wordings that a model wrote and checked are easier to "
            "route than people's, so test it on some of your own with --wordings."
        )
    return notes
