"""The label table's `stages` column: names in order, as in `reach; grasp @ 40; place @ 95`."""

from collections.abc import Sequence

from densejudge.data_prep.episodes.episode import Stage


def write_stages(stages: Sequence[Stage]) -> str:
    return "; ".join(f"{stage.name} @ {stage.start}" for stage in stages)
