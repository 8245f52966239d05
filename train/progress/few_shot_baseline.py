"""The baseline that a backbone must beat: a few-shot judge, fitted to the same episodes."""

import logging

from densejudge.data_prep.episodes.episode import Episode
from densejudge.errors import UserError
from densejudge.eval.fitting.few_shot import FewShotFitter, first_of_each_outcome, load_parent
from densejudge.eval.fitting.tasks import by_task, shortfall_of, without_outcome
from densejudge.eval.scorecard.scorer import HeldOut, Scorer
from densejudge.eval.scorecard.section import OK, Section, completed_section, not_run
from densejudge.eval.scorecard.sources import part_figures
from densejudge.models.checkpoint import read_card
from densejudge.models.comparison.encoder import why_unavailable
from densejudge.models.few_shot.settings import FewShotSettings
from densejudge.models.loading import GENERAL, checkpoint_folder
from densejudge.train.runs.data import RunData

log = logging.getLogger(__name__)


def baseline_settings() -> FewShotSettings:
    return FewShotSettings.checked(read_card(checkpoint_folder(GENERAL)).settings)


def few_shot_baseline(scorer: Scorer, data: RunData, progress_end: float, test: HeldOut) -> Section:
    """Its figures on the test episodes. A run never fails for want of them."""
    examples = _examples(data, test)
    if examples is None:
        return not_run("some task of the test has too few training episodes to fit it to.")
    settings = baseline_settings()
    if why_unavailable(settings):
        return not_run(f"{settings.comparison_model} could not be downloaded.")
    log.info("Fitting a few-shot judge to the same episodes, as a baseline.")
    try:
        parent = load_parent(GENERAL)
        judge = (
            FewShotFitter(parent, examples, data.wordings, progress_end=progress_end).fit().judge
        )
    except UserError as error:
        return not_run(str(error))
    with judge.reusing_answers():
        section = scorer.section("progress", judge, test)
    if section["status"] != OK:
        return section
    figures = part_figures(section)
    figures.pop("passes", None)  # it gives no verdict under another task, which these would hide
    return completed_section(test.name, section["n"], section["dropped_causes"], [], **figures)


def _examples(data: RunData, test: HeldOut) -> list[Episode] | None:
    """Those of the test's tasks. The test's own episodes are there only for their instructions."""
    tested, examples = set(test.episodes), []
    for task in by_task([*data.split.train, *data.split.validation, *tested], data.wordings):
        known = first_of_each_outcome([episode for episode in task if episode not in tested])
        if asked := [episode for episode in task if episode in tested]:
            if shortfall_of(known):
                return None
            examples += [*known, *map(without_outcome, asked)]
    return examples or None
