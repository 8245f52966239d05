"""All the examples of one task, encoded and compared once, from which each fold takes its own."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from densejudge.data_prep.episodes.episode import Episode
from densejudge.data_prep.episodes.targets import progress_targets
from densejudge.errors import UserError
from densejudge.eval.scorecard.progress import scored_frames
from densejudge.models.few_shot.boundary import Boundary, LeftOut, without_suspects
from densejudge.models.few_shot.examples import TaskExamples, with_roles
from densejudge.models.few_shot.judge import FewShotJudge
from densejudge.models.few_shot.matching import Roles, key_patches, patch_distances
from densejudge.models.frames import FrameLoader, resize

MAX_EXAMPLES = 24  # of each outcome of a task; each one slows the judge, and more add little
FRAMES = 12  # evenly spaced in an episode. Fitting and the scorecard share them, to encode fewer.
_EARLY_PROGRESS = (0.0, 0.3, 0.6)  # where a success is sure to be unfinished
_PICTURE_SIDE = 160


class Example(NamedTuple):
    patches: Tensor  # [frames, patches, width]: a success's early frames, and last the end
    picture: Tensor | None  # of a success's end. A failure has none.
    episode: Episode | None  # None for one that an earlier judge kept

    @property
    def is_success(self) -> bool:
        return self.picture is not None


def encode_example(
    judge: FewShotJudge, loader: FrameLoader, episode: Episode
) -> tuple[Tensor, Tensor | None]:
    """The `patches` and the `picture` of a labelled episode."""
    camera, last = judge.cameras_for(episode)[0][1], len(episode) - 1
    if not episode.labels.success:
        images = loader.load(episode, camera, [last])
        return judge.model.patches_to_match(images).half().cpu(), None
    early = _early_frames(episode, loader, camera, judge.card.training.progress_end)
    images = loader.load(episode, camera, [*early, last])
    picture = torch.from_numpy(resize(images[-1], _PICTURE_SIDE))
    return judge.model.patches_to_match(images).half().cpu(), picture


def _early_frames(
    episode: Episode, loader: FrameLoader, camera: str, progress_end: float
) -> list[int]:
    """Frames from before the task is done, both by the labels and by how much has moved.

    Labels that come from time would call a frame early in a recording that ran on to a timer.
    """
    targets = progress_targets(episode, progress_end)
    if targets is None or len(frames := scored_frames(targets, FRAMES)) < 2:
        raise UserError("it has no frame from before the task was done")
    images = np.stack(loader.load(episode, camera, frames.tolist())).astype(np.float32)
    motion = np.append(0, np.square(np.diff(images, axis=0)).mean(axis=(1, 2, 3)).cumsum())
    furthest = np.maximum.accumulate(np.maximum(targets[frames], motion / max(motion[-1], 1e-9)))
    return [int(frames[np.abs(furthest[:-1] - level).argmin()]) for level in _EARLY_PROGRESS]


def kept_examples(examples: TaskExamples) -> list[Example]:
    """Those of an earlier judge, to be fitted again with new ones."""
    patches, roles = examples.patches, examples.roles
    successes = zip(patches[roles.successes], examples.pictures, strict=True)
    return [
        *(Example(frames, picture, None) for frames, picture in successes),
        *(Example(end[None], None, None) for end in patches[roles.failures]),
    ]


class FittedTask(NamedTuple):
    examples: TaskExamples | None  # None if there are too few successes to match
    successes: int
    failures: int
    suspects: list[Episode]  # successes that look unfinished, and were left out


@dataclass(frozen=True, eq=False)
class TaskPool:
    successes: Sequence[Example]
    failures: Sequence[Example]
    device: torch.device

    @classmethod
    def of(cls, examples: Sequence[Example], device: torch.device) -> "TaskPool":
        """If there are too many, the first are kept."""
        successes = [example for example in examples if example.is_success]
        failures = [example for example in examples if not example.is_success]
        return cls(successes[:MAX_EXAMPLES], failures[:MAX_EXAMPLES], device)

    def fit(self, left_out: Collection[Episode]) -> FittedTask:
        is_used = [
            torch.tensor([example.episode not in left_out for example in outcome], dtype=torch.bool)
            for outcome in (self.successes, self.failures)
        ]
        successes, failures = (int(used.sum()) for used in is_used)
        if successes < 2:
            return FittedTask(None, successes, failures, [])
        (patches, everyone), distances = self._frames, self._distances
        given = Roles(everyone.successes[is_used[0]], everyone.failures[is_used[1]])
        roles = without_suspects(distances, given)
        by_end = dict(zip(everyone.good_ends.tolist(), self.successes, strict=True))
        kept = [by_end[end] for end in roles.good_ends.tolist()]
        dropped = [by_end[end] for end in given.good_ends.tolist() if end not in roles.good_ends]
        examples = TaskExamples(
            patches,
            roles,
            key_patches(distances, roles),
            torch.stack([example.picture for example in kept if example.picture is not None]),
            Boundary.fit(LeftOut.of(distances, roles)),
        )
        suspects = [example.episode for example in dropped if example.episode is not None]
        return FittedTask(examples, len(kept), failures, suspects)

    @cached_property
    def _frames(self) -> tuple[Tensor, Roles]:
        successes = torch.stack([example.patches for example in self.successes])
        no_frames = successes[0, :0]
        return with_roles(successes, torch.cat([no_frames, *(e.patches for e in self.failures)]))

    @cached_property
    def _distances(self) -> Tensor:
        patches = self._frames[0].to(self.device)
        return patch_distances(patches, patches).cpu()
