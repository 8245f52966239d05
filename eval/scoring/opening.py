"""Open the judge that a command names, and say how far it trusts itself."""

from collections.abc import Sequence
from dataclasses import replace

from densejudge.command import console
from densejudge.data_prep.episodes.episode import Episode
from densejudge.errors import UserError
from densejudge.models.judge import UNNAMED_TASK, Judge
from densejudge.models.opening import is_endpoint, is_url, load_judge


def open_judge(
    name: str, episodes: Sequence[Episode], threads: int | None, threshold: float | None
) -> tuple[Judge, list[Episode]]:
    """The judge, and the episodes, each of which then has an instruction."""
    if not is_url(name) and not is_endpoint(name):
        # Imported here, so that a served judge does not wait for torch.
        from densejudge.eval.rollouts.cached_judge import CachedJudge
        from densejudge.models.hardware import use_cpu_threads

        use_cpu_threads(threads)
        stored = CachedJudge(name)
        console.print(f"The judge {name}, by its own test:")
        for line in stored.trust(["progress", "success"]).lines():
            console.print(f"  {line}")
        if seen := sum(episode.fingerprint in stored.split_by_fingerprint for episode in episodes):
            console.print(
                f"{seen} of these were in its training or validation, so it judges them too well."
            )
    judge = load_judge(name, success_threshold=threshold)
    blank = [episode.id for episode in episodes if not episode.instruction.strip()]
    if blank and judge.reads_instruction:
        raise UserError(f"episode {blank[0]} has no instruction. Give the task as --instruction.")
    judge.show_cameras(episodes[:1])
    return judge, [replace(e, instruction=e.instruction.strip() or UNNAMED_TASK) for e in episodes]
