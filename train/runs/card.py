"""The card of a judge that is about to be trained: its settings, and what its data holds."""

from pathlib import Path
from typing import Any

from densejudge import __version__
from densejudge.data_prep.tables.wordings import text_hash
from densejudge.models.batched import BatchedJudge
from densejudge.models.checkpoint import JudgeCard, Training, read_card
from densejudge.models.instructions import KnownInstructions
from densejudge.train.runs.data import RunData


def new_card(
    judge_class: type[BatchedJudge[Any, Any]],
    settings: Any,
    data: RunData,
    resume_from: Path | None,
) -> JudgeCard:
    """A new card, which includes the training history of the --init_from checkpoint."""
    judge_settings: Any
    if resume_from is None:
        judge_settings = judge_class.settings_class.taken_from(dict(settings))
    else:  # the checkpoint has the revision of the backbone that the run began with
        judge_settings = judge_class.settings_class.checked(read_card(resume_from).settings)
    parent = data.parent.training if data.parent else Training()
    cameras = [episode.cameras[: judge_settings.max_cameras] for episode in data.split.train]
    cameras += map(tuple, data.parent.cameras if data.parent else [])
    known = None
    if getattr(judge_settings, "route_instructions", False):
        instructions = (episode.instruction for episode in data.split.train)
        inherited = data.parent.instructions if data.parent else None
        known = KnownInstructions.of(instructions, data.wordings, inherited)
    return JudgeCard(
        densejudge_version=__version__,
        kind=judge_class.kind,
        settings=judge_settings.model_dump(),
        cameras=[list(names) for names in dict.fromkeys(cameras)],
        instructions=known,
        training=Training(
            progress_end=settings.progress_end,
            inherited=data.inherited,
            wordings=sorted({*map(text_hash, data.trained_texts()), *parent.wordings}),
            near_misses=sorted({*map(text_hash, data.trained_near_misses()), *parent.near_misses}),
            datasets=sorted(data.datasets.union(parent.datasets)),
            related=sorted(data.related),
            model_labelled=data.model_labelled + parent.model_labelled,
        ),
    )
