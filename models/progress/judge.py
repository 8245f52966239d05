"""A trained judge of progress: a potential Φ(context, state).

The context is the instruction, the start image and perhaps a goal image. A state is one frame from
each camera. Φ sees no frame number and no other frame, so progress over an interval is a difference
of two numbers however the episode is cut, ordered or batched. With a memory, Φ is a function of the
frames so far too, and that difference still holds.
"""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple, TypeVar

import torch
from torch import Tensor

from densejudge.data_prep.episodes.episode import Episode
from densejudge.errors import UserError
from densejudge.models.backbone.prompt import Prompt, is_image
from densejudge.models.batched import Request, in_batches
from densejudge.models.few_shot.settings import FewShotSettings
from densejudge.models.frames import FrameLoader, prefetched
from densejudge.models.hardware import Runtime
from densejudge.models.history import Memory, MemoryLimits, read_in_order
from densejudge.models.judge import Instruction, Readings, wordings_for
from densejudge.models.prm.settings import PrmSettings
from densejudge.models.progress.memory import STATE_SIZE, MemoryModel
from densejudge.models.progress.model import PotentialModel, ProgressOutput
from densejudge.models.progress.prompt import prm_prompt
from densejudge.models.progress.readings import ProgressJudge, grouped_by_episode
from densejudge.models.verdict import Grade

SettingsT = TypeVar("SettingsT", bound=PrmSettings | FewShotSettings)

_FRAMES_IN_ORDER = 48  # how many frames a memory reads at once
_FEW_STATES = 2  # for so few, a separate pass over the context costs more than it saves


class _Question(NamedTuple):
    """Requests on one episode under one instruction. The prompt has a branch for each."""

    requests: list[Request]
    prompt: Prompt

    @property
    def images(self) -> int:
        return sum(map(is_image, chain(self.prompt.context, *self.prompt.branches)))


class PotentialJudge(ProgressJudge[SettingsT]):
    """A subclass builds the network. This class batches its work, and applies the memory."""

    model: PotentialModel

    @abstractmethod
    def load_frame_model(self, runtime: Runtime) -> PotentialModel:
        """The network without a memory, with untrained weights."""

    def load_model(self, runtime: Runtime) -> None:
        self.model = self.load_frame_model(runtime).eval()
        if (memory := self.card.memory) is not None:
            # It stays on the CPU, where its small steps are quicker.
            self.model.memory = MemoryModel(memory.summary_width, self.settings.bins + 1).eval()

    @property
    def memory_limits(self) -> MemoryLimits | None:
        memory = self.card.memory
        return None if memory is None else MemoryLimits(memory.rate, memory.longest)

    def answer(self, requests: Sequence[Request]) -> list[Readings]:
        if self.card.memory is None:
            return ProgressOutput.from_logits(self.frame_logits(requests)).readings().by_frame()
        asked = defaultdict(list)
        for episode, frame, instruction in requests:
            asked[episode, instruction].append(frame)
        with self.reusing_answers():  # so that each episode's pictures are checked once
            readings = {
                (episode, text): read_in_order(self, episode, frames, text, _FRAMES_IN_ORDER)[0]
                for (episode, text), frames in asked.items()
            }
        return [readings[episode, text][frame] for episode, frame, text in requests]

    @torch.no_grad()
    def read_after(
        self,
        memory: Memory | None,
        episode: Episode,
        frames: Sequence[int],
        kept: Sequence[bool],
        instruction: Instruction,
    ) -> tuple[Readings, Memory | None]:
        if (model := self.model.memory) is None:
            return super().read_after(memory, episode, frames, kept, instruction)
        wordings = self.routed(wordings_for(episode, instruction))
        if memory is not None and list(map(len, memory)) != [STATE_SIZE] * len(wordings):
            raise UserError("the memory is not this judge's, or the wordings have changed.")
        states = [None] * len(wordings) if memory is None else list(torch.tensor(memory))
        requests = [Request(episode, frame, text) for text in wordings for frame in frames]
        corrected, broken = [], self._broken_frames(episode, frames)
        for index, (summary, logits) in enumerate(zip(*self.summaries(requests), strict=True)):
            wording, place = divmod(index, len(frames))
            logits, state = model.step(states[wording], summary, logits)
            corrected.append(logits)
            if kept[place] and frames[place] not in broken:
                states[wording] = state
        by_wording = map(ProgressOutput.from_logits, torch.stack(corrected).split(len(frames)))
        readings = Readings.mean(output.readings() for output in by_wording)
        return readings, [state.tolist() for state in states if state is not None] or None

    def _broken_frames(self, episode: Episode, frames: Sequence[int]) -> set[int]:
        """Those that show nothing, and must not be remembered. The start image always is."""
        if episode.is_excerpt or not (pictures := self.pictures_of(episode)).kept:
            return set()
        later = [frame for frame in frames if frame > 0]
        return {frame for frame, fault in zip(later, pictures.faults(later), strict=True) if fault}

    def logits_of(self, output: ProgressOutput) -> Tensor:
        """The logits that this judge answers with, out of all that its network gives."""
        return output.logits

    def frame_logits(self, requests: Sequence[Request]) -> Tensor:
        """[requests, bins + 1]: each state's logits, from its own frame alone."""
        return self.run_model(requests, self.logits_of)

    def summaries(self, requests: Sequence[Request]) -> tuple[Tensor, Tensor]:
        """What a memory reads: each state's summary, and its `frame_logits`."""

        def summary_and_logits(output: ProgressOutput) -> Tensor:
            assert output.summary is not None
            return torch.cat([output.summary, self.logits_of(output)], dim=1)

        table, logit_count = self.run_model(requests, summary_and_logits), self.settings.bins + 1
        return table[:, :-logit_count], table[:, -logit_count:]

    @torch.no_grad()
    def run_model(
        self, requests: Sequence[Request], columns: Callable[[ProgressOutput], Tensor]
    ) -> Tensor:
        """A row on the CPU for each request, with the `columns` of the network's output.

        Short prompts share a pass. A long one takes several passes, which share its context.
        """
        most_images = self.model.eval().images_per_pass
        questions = chain.from_iterable(prefetched(self._questions, grouped_by_episode(requests)))
        costs = ((question, question.images) for question in questions)

        rows: dict[Request, list[float]] = {}
        for batch in in_batches(costs, most_images):
            prompts = [question.prompt for question in batch]
            if len(prompts) == 1 and len(prompts[0].branches) > _FEW_STATES:
                size = max(1, most_images // sum(map(is_image, prompts[0].branches[0])))
                outputs = list(self.model.predict_in_chunks(prompts[0], size))
            else:
                outputs = [self.model.predict(prompts)]
            asked = [request for question in batch for request in question.requests]
            # Rows are kept as lists, since small tensors that outlive a pass fragment the heap.
            rows.update(zip(asked, torch.cat(list(map(columns, outputs))).tolist(), strict=True))
        return torch.tensor([rows[request] for request in requests])

    def grade_from(self, episode: Episode, answers: Sequence[Readings]) -> Grade:
        grade, limits = super().grade_from(episode, answers), self.memory_limits
        notes = [] if limits is None else limits.notes(len(episode), episode.fps)
        return replace(grade, notes=(*grade.notes, *notes))

    def frames_seen(self, frame: int) -> list[int]:
        return [0, frame]

    def _questions(self, requests: Sequence[Request]) -> list[_Question]:
        """One episode's requests, grouped by instruction. Each frame is decoded once."""
        episode, frames = requests[0].episode, sorted({request.frame for request in requests})
        whole = prm_prompt(
            FrameLoader(self.model.pretrained.image_size),
            episode,
            frames,
            instruction="",
            cameras=self.cameras_for(episode),
            goal=episode.goal if self.settings.use_goal else None,
        )
        states = dict(zip(frames, whole.branches, strict=True))
        by_instruction = defaultdict(list)
        for request in requests:
            by_instruction[request.instruction].append(request)
        return [
            _Question(asked, Prompt(text, whole.context, [states[r.frame] for r in asked]))
            for text, asked in by_instruction.items()
        ]
