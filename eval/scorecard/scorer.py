"""Put the sections of a scorecard together, and write it."""

import json
import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from densejudge.data_prep.episodes.episode import Episode, Part, Wording
from densejudge.data_prep.episodes.splits import recording_digests
from densejudge.data_prep.episodes.summary import dataset_names
from densejudge.data_prep.episodes.targets import assume_demonstrations, is_graded
from densejudge.data_prep.readers import Episodes
from densejudge.data_prep.readers.benchmarks.robopulse import (
    PUBLISHED_ID,
    RoboPulse,
    read_robopulse,
)
from densejudge.data_prep.readers.settings import ReadSettings
from densejudge.data_prep.tables.rows import write_table
from densejudge.data_prep.tables.wordings import Wordings, own_wordings, read_wordings
from densejudge.errors import UserError
from densejudge.eval.scorecard.benchmarks import BENCHMARKS, benchmark_paths, read_benchmark
from densejudge.eval.scorecard.eval_actions import eval_actions_section
from densejudge.eval.scorecard.paraphrase import headline_figures, paraphrase_section
from densejudge.eval.scorecard.progress import progress_section
from densejudge.eval.scorecard.render import model_card
from densejudge.eval.scorecard.robopulse import robopulse_section
from densejudge.eval.scorecard.section import NOT_ASKED, OK, Scorecard, Section, not_run
from densejudge.eval.scorecard.settings import ScorecardSettings
from densejudge.eval.scorecard.sources import part_figures, sources_of
from densejudge.eval.scorecard.verdict import verdict_of
from densejudge.models.checkpoint import JudgeCard
from densejudge.models.judge import Judge
from densejudge.models.reasoner.judge import Reasoner
from densejudge.models.shortcuts import describe_shortcuts
from densejudge.models.track_record import SCORECARD_FILE, TrackRecord
from densejudge.processes import require_agreement
from densejudge.staging import staged

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
MODEL_CARD_FILE = "README.md"
PREDICTIONS_FILE = "predictions.csv"
_ONLY_AT_THE_END = (
    "it takes many whole grades for each episode, so a run scores only its chosen checkpoint. "
    "Use `densejudge eval checkpoint` for this one."
)
_ONLY_STORED = "a score file cannot be asked about other images or wordings."
# The outputs of a judge on which each section can give a verdict.
_TESTED_IN = {"progress": ("progress", "success"), "eval_actions": ("success", "score", "source")}
SUBSET_ROWS = 108  # 9 sources, 3 hop sizes, 2 directions, twice over
_MAX_BASELINE_EPISODES = 2000  # each is decoded and fitted on at every checkpoint


@dataclass(frozen=True)
class HeldOut:
    """Episodes that a checkpoint has not learned from."""

    name: str
    episodes: Sequence[Episode]
    trained_on: Sequence[Episode] = ()  # for the baselines to learn from
    unread: Mapping[str, str] = field(default_factory=dict)  # id -> cause
    seen: int = 0  # how many more were given, and left out as trained or chosen on
    wordings: Sequence[Wording] = ()  # those that were written for the judge's run

    @classmethod
    def among(cls, episodes: Episodes, seen: Mapping[str, Part]) -> "HeldOut":
        """`seen` maps the fingerprints that the checkpoint knows to the part they were in."""
        labelled = assume_demonstrations(episodes)
        # A clip, or another view, of a recording that it knows is not new to it.
        unseen = [
            episode
            for episode in labelled
            if not any(m in seen for m in recording_digests(episode))
        ]
        return cls(
            f"unseen episodes of {dataset_names(episodes)}",
            unseen,
            [episode for episode in labelled if seen.get(episode.fingerprint) == "train"],
            episodes.skipped,
            len(labelled) - len(unseen),
        )


class Scorer:
    """Holds the benchmarks, read once, for any number of checkpoints."""

    def __init__(
        self,
        settings: ScorecardSettings,
        reading: ReadSettings | None = None,
        wordings: Wordings | None = None,
    ) -> None:
        """`reading` is for `--eval_actions`. `wordings` is `--wordings`, if it was read already."""
        self.settings = settings
        has_robopulse = settings.has_section("robopulse")
        self.robopulse = _robopulse_or_reason(settings.robopulse) if has_robopulse else NOT_ASKED
        require_agreement(isinstance(self.robopulse, str), "whether RoboPulse can be read")
        if "robopulse" in settings.sections and isinstance(self.robopulse, str):
            raise UserError(f"--sections names robopulse, but {self.robopulse}")
        if wordings is None and settings.wordings:
            wordings = Wordings(read_wordings(Path(settings.wordings)))
        self.wordings = wordings
        path = settings.eval_actions
        self.eval_actions = None if path is None else (reading or ReadSettings()).read([path])
        paths = benchmark_paths(settings)
        self.benchmarks = {name: read_benchmark(name, path) for name, path in paths.items()}

    def section(self, name: str, judge: Judge, held_out: HeldOut) -> Section:
        """`progress`, `eval_actions` or `paraphrase`, on these episodes."""
        episodes, trained_on = held_out.episodes, held_out.trained_on
        common: dict[str, Any] = {"data": held_out.name, "unread": held_out.unread}
        if name == "progress":
            frames = self.settings.scored_frames
            section = progress_section(judge, episodes, frames_per_episode=frames, **common)
        elif name == "eval_actions":
            fitted_on = _for_baselines(trained_on)
            section = eval_actions_section(judge, episodes, trained_on=fitted_on, **common)
        else:
            pairs = {e.id: "pair records have no verdict" for e in episodes if e.labels.hops}
            episodes = [episode for episode in episodes if episode.id not in pairs]
            common["unread"] = {**held_out.unread, **pairs}
            wordings = Wordings([*(self.wordings or own_wordings(episodes)), *held_out.wordings])
            section = paraphrase_section(judge, episodes, wordings, trained_on=trained_on, **common)
        return section | {"seen_in_training": held_out.seen}

    def scorecard(
        self,
        judge: Judge,
        held_out: HeldOut,
        seen: Mapping[str, Part],
        validation: Section | None = None,
        *,
        with_native: bool = True,
    ) -> Scorecard:
        """With `validation`, a section that is ready, it is the cheaper one of a checkpoint-N.

        A run's verdicts are earned in its native section, so `with_native` overrules `sections`.
        """
        native, rows = native_section(judge), self.settings.robopulse_rows
        graded = held_out
        if self.eval_actions is not None:
            graded = replace(HeldOut.among(self.eval_actions, seen), trained_on=held_out.trained_on)
        if validation is not None:
            rows = min(rows or SUBSET_ROWS, SUBSET_ROWS)
        makers: dict[str, Callable[[], Section]] = {
            "progress": partial(self.section, "progress", judge, held_out),
            "robopulse": partial(self._robopulse, judge, rows, seen),
            **{name: partial(self._benchmark, name, judge, seen) for name in self.benchmarks},
            "eval_actions": partial(self.section, "eval_actions", judge, graded),
            "paraphrase": partial(self.section, "paraphrase", judge, held_out),
        }
        asked = [n for n in makers if self.settings.has_section(n) or (with_native and n == native)]
        ready = self._ready_sections(judge, validation)
        ready |= {name: not_run(NOT_ASKED) for name in makers if name not in asked}

        with judge.reusing_answers():  # several sections ask about an episode's last frame
            sections = {name: ready.get(name) or make() for name, make in makers.items()}
            if validation is None and sections[native]["status"] == OK:
                sections[native] |= self._parts(judge, held_out if native == "progress" else graded)
            if validation is None and sections["paraphrase"]["status"] == OK:
                sections["paraphrase"] |= self._without_routing(judge, held_out)
        outputs = _outputs_of(judge)
        tested = {output for name in asked for output in _TESTED_IN.get(name, ())}
        scorecard: Scorecard = {
            "verdict": verdict_of(sections, tested.intersection(outputs)),
            "format_version": FORMAT_VERSION,
            "judge": _about(judge.card, outputs, seen),
            **sections,
        }
        return _with_withheld(scorecard, judge)

    def _ready_sections(self, judge: Judge, validation: Section | None) -> dict[str, Section]:
        """Those that need no judging: they are done already, or this judge cannot sit them now."""
        ready = {}
        if validation is not None:
            ready = dict.fromkeys(["progress", *self.benchmarks], not_run(_ONLY_AT_THE_END))
            ready[native_section(judge)] = validation
            if isinstance(judge, Reasoner):
                ready["paraphrase"] = not_run(_ONLY_AT_THE_END)
        if self.eval_actions is not None:
            ready.pop("eval_actions", None)
        if not judge.sees_frames:
            others = ["robopulse", "paraphrase", *self.benchmarks]
            ready |= dict.fromkeys(others, not_run(_ONLY_STORED))
        return ready

    def _benchmark(self, name: str, judge: Judge, seen: Mapping[str, Part]) -> Section:
        new = HeldOut.among(self.benchmarks[name], seen)
        section = BENCHMARKS[name].section(judge, new.episodes, data=new.name, unread=new.unread)
        return section | {"seen_in_training": new.seen}

    def _parts(self, judge: Judge, held_out: HeldOut) -> Section:
        """The figures of each of the judge's parts, judging alone. Most judges have no parts."""
        parts = {
            name: part_figures(self.section(native_section(judge), part, held_out))
            for name, part in judge.parts().items()
        }
        return {"parts": parts} if parts else {}

    def _without_routing(self, judge: Judge, held_out: HeldOut) -> Section:
        """Routing makes rewordings agree by construction, so the backbone is also tested alone."""
        if (alone := judge.without_routing()) is None:
            return {}
        section = self.section("paraphrase", alone, held_out)
        return {"without_routing": headline_figures(section)} if section["status"] == OK else {}

    def _robopulse(self, judge: Judge, rows: int | None, seen: Mapping[str, Part]) -> Section:
        if isinstance(self.robopulse, str):
            return not_run(self.robopulse)
        return robopulse_section(judge, self.robopulse, rows, seen)


def _about(card: JudgeCard, outputs: Sequence[str], seen: Mapping[str, Part]) -> dict[str, Any]:
    return {
        "kind": card.kind,
        "base_model": card.base_model,
        "shortcuts": describe_shortcuts(card.settings),
        "sources": {key: text for key, text in sources_of(card).items() if key in outputs},
        "step": card.training.step,
        "stage": card.training.stage,
        "trained_episodes": [*seen.values()].count("train"),
        "examples": sum(task.successes + task.failures for task in card.tasks),
        "model_labelled_episodes": card.training.model_labelled,
        "calibration": card.calibration.model_dump(),
    }


def _with_withheld(scorecard: Scorecard, judge: Judge) -> Scorecard:
    """Replace each section's grades by the share of them that has no verdict."""
    sections = {name: dict(scorecard[name]) for name in ("progress", "eval_actions")}
    for section in sections.values():
        graded = section.pop("graded", None)
        if graded is None or not graded.grades:
            continue
        if judge.folder is None:  # it is being trained, so this will be its track record
            graded = graded.under(TrackRecord.of(scorecard), judge.card.familiarity)
        section["withheld"] = graded.withheld_figures()
    return scorecard | sections


def _outputs_of(judge: Judge) -> list[str]:
    taught = judge.card.training.taught
    if judge.native == "progress":
        return ["progress", "success", "score", *taught]
    return [*taught, "progress"] if "success" in taught else taught


def _for_baselines(trained_on: Sequence[Episode]) -> Sequence[Episode]:
    """All of a small set, and of a large one a fixed choice among those with a grade."""
    if len(trained_on) <= _MAX_BASELINE_EPISODES:
        return trained_on
    graded = sorted(filter(is_graded, trained_on), key=lambda episode: episode.fingerprint)
    return graded[:_MAX_BASELINE_EPISODES]


def native_section(judge: Judge) -> str:
    """The section that measures what the judge was trained to do."""
    return "progress" if judge.native == "progress" else "eval_actions"


def write_scorecard(scorecard: Scorecard, folder: Path) -> None:
    """A folder that has scorecard.json has the other files too, whenever the run is killed."""
    eval_actions = dict(scorecard["eval_actions"])
    with staged(folder, last=SCORECARD_FILE) as scratch:
        if predictions := eval_actions.pop("predictions", None):
            write_table(scratch / PREDICTIONS_FILE, predictions)
        stored = scorecard | {"eval_actions": eval_actions}
        text = json.dumps(stored, indent=1, ensure_ascii=False, allow_nan=False)
        (scratch / SCORECARD_FILE).write_text(text, encoding="utf-8")
        (scratch / MODEL_CARD_FILE).write_text(model_card(scorecard), encoding="utf-8")


def _robopulse_or_reason(path: str | None) -> RoboPulse | str:
    if path is None:
        return "it was turned off. Leave out --robopulse none to score it."
    try:
        return read_robopulse(path)
    except UserError as error:
        if path != PUBLISHED_ID:
            raise  # the user asked for this one by name
        cause = type(error.__cause__).__name__ if error.__cause__ else error
        reason = (
            f"{PUBLISHED_ID} could not be downloaded from Hugging Face ({cause}). Download it "
            "where there is a network, and give its folder as --robopulse."
        )
        log.warning(f"RoboPulse will not be scored: {reason}")
        return reason
