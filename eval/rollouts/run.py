"""An audit from start to end, as the command and `densejudge.audit` both run it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from densejudge.data_prep.readers import locate
from densejudge.data_prep.readers.lerobot.scores import is_score_file
from densejudge.data_prep.readers.settings import ReadSettings
from densejudge.errors import UserError
from densejudge.eval.rollouts.cache import ResultCache
from densejudge.eval.rollouts.cached_judge import CachedJudge
from densejudge.eval.rollouts.judges import AuditJudges, default_judges
from densejudge.eval.rollouts.learning import Learning, learn_from_labels
from densejudge.eval.rollouts.output import (
    LEARNED_FOLDER,
    RECORD_FILE,
    REPORT_FILE,
    AuditInputs,
    check_output_dir,
    replacing_results,
    sole_use_of,
    write_tables,
)
from densejudge.eval.rollouts.rabc import read_frame_tables, write_rabc
from densejudge.eval.rollouts.reading import dataset_paths, read_rollouts, with_stored_scores
from densejudge.eval.rollouts.report import write_report
from densejudge.eval.rollouts.report.filmstrips import with_filmstrips
from densejudge.eval.rollouts.report.good_ends import with_good_ends
from densejudge.eval.rollouts.results import AuditResults, compute_results
from densejudge.eval.rollouts.rollout import Rollouts
from densejudge.eval.rollouts.settings import AuditSettings
from densejudge.eval.rollouts.to_label import (
    TO_LABEL_FILE,
    ToLabelFile,
    select_for_labelling,
    write_to_label_file,
)
from densejudge.models.judge import Judge
from densejudge.processes import is_first_process


class WrittenAudit(NamedTuple):
    results: AuditResults
    messages: list[str]  # what to do with the files other than the report


@dataclass(frozen=True)
class AuditRun:
    """An audit whose data is read and whose settings are checked. Nothing is judged yet."""

    paths: list[str]
    rollouts: Rollouts
    judges: AuditJudges
    settings: AuditSettings
    labels: str | None  # the table that a new to_label.csv adds to
    earlier_dir: Path | None  # of the audit that asked for the labels; its judgements are reused

    @classmethod
    def prepare(
        cls,
        paths: Sequence[str],
        judges: Sequence[str | Judge],
        flags: Mapping[str, Any],
        output_dir: Path | None,
    ) -> "AuditRun":
        """`flags` has the fields of `AuditSettings` and `ReadSettings` that were given."""
        earlier_dir = None
        if filled_in := ToLabelFile.from_labels_flag(flags.get("labels"), output_dir):
            flags = {"recalibrate": True, **flags, "labels": filled_in.adds_to}
            if filled_in.path.with_name(RECORD_FILE).exists():
                earlier_dir = filled_in.path.parent
        read_settings, settings = ReadSettings.taken_from(flags), AuditSettings.taken_from(flags)
        score_files = [name for name in judges if isinstance(name, str) and is_score_file(name)]
        paths = dataset_paths(paths)
        opened = AuditJudges.of([judge for judge in judges if judge not in score_files])
        if len(score_files) > 1 or (score_files and opened.prm):
            raise UserError("--judge: two of these give curves. Give one PRM, or one score file.")
        if settings.rabc and opened.grader and not (opened.prm or score_files):
            raise UserError("--rabc needs progress curves. Give a PRM as --judge.")

        rollouts = read_rollouts(paths, read_settings, settings.instruction)
        if filled_in:
            rollouts = filled_in.apply(rollouts)
        for name in score_files:
            rollouts = with_stored_scores(rollouts, name)
        if not judges:
            opened, rollouts = default_judges(rollouts)
        return cls(paths, rollouts, opened, settings, read_settings.labels, earlier_dir)

    def compute(self, output_dir: Path | None = None) -> AuditResults:
        """With a folder, judgements are cached there, and the report's thumbnails are made."""
        cache = ResultCache(output_dir, self.earlier_dir)
        rollouts, curves = self.judges.judge(self.rollouts, self.settings, cache)
        rollouts, learning = learn_from_labels(rollouts, self.judges.prm, self.settings)
        if output_dir is not None:
            rollouts = with_filmstrips(rollouts, self.settings.frame_size, cache)
            if (explains := self._judge_with_examples(learning)) and self.settings.frame_size:
                rollouts = with_good_ends(rollouts, explains, cache)
        trust, stage_levels = self.judges.trust, self.judges.stage_levels
        return compute_results(rollouts, curves, self.settings, trust, stage_levels, learning)

    def _judge_with_examples(self, learning: Learning | None) -> CachedJudge | None:
        """The judge that gives the verdicts, if it can show the nearest good end."""
        if learning is not None and learning.gives_verdicts:
            return CachedJudge(learning.learned.cross_validated)
        given = self.judges.prm
        return given if given and given.has_examples else None

    def write(self, output_dir: Path) -> WrittenAudit:
        """Every process judges its share, and only the first writes."""
        data = [str(locate(path).resolve()) for path in self.paths]
        inputs = AuditInputs(data, self.judges.names_by_digest)
        check_output_dir(output_dir, inputs)
        frame_tables = read_frame_tables(self.paths) if self.settings.rabc else {}
        with sole_use_of(output_dir):
            check_output_dir(output_dir, inputs)  # again: another audit may have ended meanwhile
            results = self.compute(output_dir)
            if not is_first_process():
                return WrittenAudit(results, [])
            to_label = self._offer_for_labelling(results, output_dir / TO_LABEL_FILE)
            with replacing_results(output_dir) as scratch:
                write_tables(results, inputs, scratch)
                write_report(results, self.labels, to_label, scratch / REPORT_FILE)
            messages = write_rabc(results, frame_tables, self.settings.repo_id, output_dir)
            if results.learning is not None:
                results.learning.learned.save(folder := output_dir / LEARNED_FOLDER, {"data": data})
                messages.append(f"To use the learned judge on new rollouts, give --judge {folder}.")
        if to_label:
            messages.append(
                "No label checks this judge. Label some episodes in the report, or fill in "
                f"{output_dir / TO_LABEL_FILE}, and run this again with that table as --labels."
            )
        return WrittenAudit(results, messages)

    def _offer_for_labelling(self, results: AuditResults, path: Path) -> set[str]:
        """Write the table of episodes to label, if one is needed. Returns their ids."""
        picks = select_for_labelling(results.episodes)
        if not results.needs_labels or not picks:
            return set()
        return write_to_label_file(path, picks, self.labels, results.everything_read)
