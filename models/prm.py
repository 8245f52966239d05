"""The progress judge: a potential Φ(context, state).

The context is the instruction, the start image and perhaps a goal image. A state is one frame from
each camera. Φ sees no frame number and no other frame, so progress over an interval is a difference
of two numbers however the episode is cut, ordered or batched. With a memory, Φ is a function of the
frames so far too, and that difference still holds.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple, cast

import numpy as np
import torch
from torch import Tensor, nn

from densejudge.data_prep.episodes.episode import Episode
from densejudge.data_prep.episodes.streams import Pixels
from densejudge.errors import UserError
from densejudge.models.backbone.backbone import Backbone
from densejudge.models.backbone.prompt import BranchStates, Piece, Prompt, is_image
from densejudge.models.batched import Request, in_batches
from densejudge.models.comparison.encoder import PatchEncoder
from densejudge.models.comparison.head import StartComparison
from densejudge.models.frames import FrameLoader, caption, prefetched, resize
from densejudge.models.hardware import Runtime
from densejudge.models.history import Memory, MemoryLimits, read_in_order
from densejudge.models.judge import Grade, Instruction, Readings, wordings_for
from densejudge.models.memory import STATE_SIZE, MemoryModel
from densejudge.models.readings import ProgressJudge, Reading, grouped_by_episode
from densejudge.models.readout import POOLED_WIDTH, Float32Linear, JudgeModel, Readout
from densejudge.models.settings import PrmSettings

NO_INSTRUCTION_NOTE = (
    "not tied to the task: this judge sees what has changed, and reads no instruction"
)
_IMAGE_TOKENS_PER_PASS = {"cpu": 768, "cuda": 8192}
_COMPARED_AT_ONCE = 24  # images, with no backbone
_FRAMES_IN_ORDER = 48  # that a memory reads at once
_FEW_STATES = 2  # for so few, a pass of its own for the context costs more than it saves


def prm_prompt(
    loader: FrameLoader,
    episode: Episode,
    frames: Sequence[int],
    *,
    instruction: str,
    cameras: Sequence[tuple[str, str]],
    goal: Pixels | None,
) -> Prompt:
    """The PRM's input, in training and in use. `cameras` is (trained name, episode's name)."""
    (_, main), *others = cameras
    start, *now = loader.load(episode, main, [0, *frames])
    context: list[Piece] = ["\nStart:", start]
    if goal is not None:
        context += ["\nGoal:", resize(goal, loader.side)]
    context.append("\nHow far along is the task now?")
    states: list[list[Piece]] = [[] for _ in frames]
    for trained, camera in others:
        for state, image in zip(states, loader.load(episode, camera, frames), strict=True):
            state += [caption(trained), image]
    # The main image comes last, so that its tokens, which the heads read, have seen the others.
    return Prompt(
        instruction, context, [[*state, image] for state, image in zip(states, now, strict=True)]
    )


class PrmOutput(NamedTuple):
    bin_logits: Tensor  # [states, bins]; the bins lie evenly from 0 to 1
    success_logit: Tensor  # [states]
    comparison: "PrmOutput | None" = None  # its own answer, before the backbone corrects it
    summary: Tensor | None = None  # [states, width]: the features that a memory reads

    @classmethod
    def split(cls, logits: Tensor, summary: Tensor | None = None) -> "PrmOutput":
        return cls(logits[:, :-1], logits[:, -1], None, summary)

    @property
    def levels(self) -> Tensor:
        return torch.linspace(0, 1, self.bin_logits.shape[1], device=self.bin_logits.device)

    @property
    def progress(self) -> Tensor:
        return (self.bin_logits.softmax(-1) * self.levels).sum(-1)

    @property
    def spread(self) -> Tensor:
        deviations = (self.levels - self.progress[:, None]).square()
        return (self.bin_logits.softmax(-1) * deviations).sum(-1).sqrt()

    @property
    def logits(self) -> Tensor:
        """What `split` takes. Of two successes the lower: they are fooled by different failures."""
        success = self.success_logit
        if self.comparison is not None:
            success = success.minimum(self.comparison.success_logit)
        return torch.cat([self.bin_logits, success[:, None]], dim=1)

    @property
    def p_success(self) -> Tensor:
        return self.logits[:, -1].sigmoid()

    def readings(self) -> list[Reading]:
        columns = [self.progress.clamp(0, 1), self.spread, self.p_success]
        return [Reading(*row) for row in torch.stack(columns, dim=1).tolist()]


class PrmModel(JudgeModel):
    """The backbone's heads. Given a comparison with the start image, they correct its bins."""

    def __init__(self, backbone: Backbone, bins: int, encoder: PatchEncoder | None = None) -> None:
        super().__init__(backbone)
        self.readout = Readout(backbone.hidden_size)
        self.bin_head = Float32Linear(POOLED_WIDTH, bins)
        self.success_head = Float32Linear(POOLED_WIDTH, 1)
        self.comparison = None if encoder is None else StartComparison(encoder, bins)
        if self.comparison is not None:  # so that progress starts as a trained comparison's
            for weight in self.bin_head.parameters():
                nn.init.zeros_(weight)

    @property
    def images_per_pass(self) -> int:
        backbone = self.backbone
        budget = _IMAGE_TOKENS_PER_PASS.get(backbone.device.type, _IMAGE_TOKENS_PER_PASS["cpu"])
        return max(1, budget // backbone.processor.tokens_per_image)

    def predict(self, prompts: Sequence[Prompt]) -> PrmOutput:
        return self._heads(self.backbone.hidden_states(prompts), prompts)

    def predict_in_chunks(self, prompt: Prompt, size: int) -> Iterator[PrmOutput]:
        """For a prompt with very many states, whose context is then read once."""
        start = 0
        for states in self.backbone.hidden_states_in_chunks(prompt, size):
            stop = start + len(states.last_token)
            yield self._heads(states, [replace(prompt, branches=prompt.branches[start:stop])])
            start = stop

    def _heads(self, states: BranchStates, prompts: Sequence[Prompt]) -> PrmOutput:
        regions = self.readout.regions(states)
        pooled = self.readout(states, regions)
        bins, success = self.bin_head(pooled), self.success_head(pooled)[:, 0]
        if self.comparison is None:
            return PrmOutput(bins, success, None, torch.cat([pooled, regions], dim=1))
        # The comparison learns from a loss of its own. The backbone soon fits the training scenes,
        # and would leave it nothing to learn.
        logits, changes = self.comparison(prompts)
        compared, summary = PrmOutput.split(logits), torch.cat([pooled, regions, changes], dim=1)
        return PrmOutput(bins + compared.bin_logits.detach(), success, compared, summary)


class ComparisonModel(JudgeModel):
    """The comparison with the start image alone. Its encoder stands in for a backbone."""

    images_per_pass = _COMPARED_AT_ONCE

    def __init__(self, encoder: PatchEncoder, bins: int) -> None:
        super().__init__(cast(Backbone, encoder))
        self.comparison = StartComparison(encoder, bins)

    def predict(self, prompts: Sequence[Prompt]) -> PrmOutput:
        return PrmOutput.split(*self.comparison(prompts))

    def predict_in_chunks(self, prompt: Prompt, size: int) -> Iterator[PrmOutput]:
        for start in range(0, len(prompt.branches), size):
            yield self.predict([replace(prompt, branches=prompt.branches[start : start + size])])


class PrmJudge(ProgressJudge[PrmSettings]):
    kind = "prm"
    settings_class = PrmSettings
    model: PrmModel | ComparisonModel

    def load_model(self, runtime: Runtime) -> None:
        self._load_frame_model(runtime)
        if (memory := self.card.memory) is not None:
            # It stays on the CPU, where its small steps are quicker.
            self.model.memory = MemoryModel(memory.summary_width, self.settings.bins + 1).eval()

    def _load_frame_model(self, runtime: Runtime) -> None:
        settings = PrmSettings.checked(self.card.settings)
        self._encoder = None
        if settings.comparison_model is not None:
            self._encoder = PatchEncoder(settings, runtime)
            settings = settings.model_copy(update=self._encoder.pinned)
            self.use_settings(settings)
        if self._encoder is None or not settings.comparison_only:
            super().load_model(runtime)
            return
        in_place_of_backbone = {
            "model": settings.comparison_model,
            "revision": settings.comparison_revision,
            **{"vision_layers": None, "language_layers": None, "vision_tuning": "frozen"},
            **{"lora_rank": 0, "max_cameras": 1, "use_goal": False},
        }
        self.use_settings(settings.model_copy(update=in_place_of_backbone))
        self.model = ComparisonModel(self._encoder, settings.bins).eval()
        if runtime.load_weights:
            self.model.to(runtime.device)

    def build_model(self, backbone: Backbone) -> PrmModel:
        return PrmModel(backbone, self.settings.bins, self._encoder)

    @property
    def memory_limits(self) -> MemoryLimits | None:
        memory = self.card.memory
        return None if memory is None else MemoryLimits(memory.rate, memory.longest)

    def answer(self, requests: Sequence[Request]) -> list[Reading]:
        if self.card.memory is None:
            return PrmOutput.split(self.summaries(requests, only_logits=True)[1]).readings()
        asked = defaultdict(list)
        for episode, frame, instruction in requests:
            asked[episode, instruction].append(frame)
        readings = {
            (episode, text): read_in_order(self, episode, frames, text, _FRAMES_IN_ORDER)[0]
            for (episode, text), frames in asked.items()
        }
        return [Reading.of(readings[episode, text][frame]) for episode, frame, text in requests]

    @torch.no_grad()
    def read_after(
        self,
        memory: Memory | None,
        episode: Episode,
        frames: Sequence[int],
        kept: Sequence[bool],
        instruction: Instruction,
    ) -> tuple[Readings, Memory | None]:
        if self.card.memory is None:
            return super().read_after(memory, episode, frames, kept, instruction)
        model, wordings = cast(MemoryModel, self.model.memory), wordings_for(episode, instruction)
        if memory is not None and list(map(len, memory)) != [STATE_SIZE] * len(wordings):
            raise UserError("the memory is not this judge's, or the wordings have changed.")
        states = [None] * len(wordings) if memory is None else list(torch.tensor(memory))
        requests = [Request(episode, frame, text) for text in wordings for frame in frames]
        corrected = []
        for at, (summary, logits) in enumerate(zip(*self.summaries(requests), strict=True)):
            wording, place = divmod(at, len(frames))
            logits, state = model.step(states[wording], summary, logits)
            corrected.append(logits)
            if kept[place]:
                states[wording] = state
        readings = PrmOutput.split(torch.stack(corrected)).readings()
        means = np.reshape(readings, (len(wordings), -1, 3)).mean(axis=0)
        return Readings(*means.T), [s.tolist() for s in states if s is not None] or None

    @torch.no_grad()
    def summaries(
        self, requests: Sequence[Request], only_logits: bool = False
    ) -> tuple[Tensor, Tensor]:
        """Each state's summary and logits, from its own frame alone, on the CPU.

        Short prompts share a pass. A long one has several, against its cached context.
        """
        most_images = self.model.eval().images_per_pass
        decoded = chain.from_iterable(prefetched(self._prompts, grouped_by_episode(requests)))
        costs = (((own, prompt), _count_images(prompt)) for own, prompt in decoded)

        rows: dict[Request, list[float]] = {}
        for batch in in_batches(costs, most_images):
            prompts = [prompt for _, prompt in batch]
            if len(prompts) == 1 and len(prompts[0].branches) > _FEW_STATES:
                size = max(1, most_images // sum(map(is_image, prompts[0].branches[0])))
                outputs = list(self.model.predict_in_chunks(prompts[0], size))
            else:
                outputs = [self.model.predict(prompts)]
            found = torch.cat([output.logits for output in outputs])
            if not only_logits:
                found = torch.cat([torch.cat([cast(Tensor, o.summary) for o in outputs]), found], 1)
            # As lists: small tensors that outlive a pass would fragment the heap.
            asked = chain.from_iterable(own for own, _ in batch)
            rows.update(zip(asked, found.tolist(), strict=True))
        table, logits = (
            torch.tensor([rows[request] for request in requests]),
            self.settings.bins + 1,
        )
        return table[:, :-logits], table[:, -logits:]

    def grade_from(self, episode: Episode, answers: Sequence[Reading]) -> Grade:
        grade, limits = super().grade_from(episode, answers), self.memory_limits
        notes = [] if limits is None else limits.notes(len(episode), episode.fps)
        return replace(grade, notes=(*grade.notes, *notes))

    def frames_seen(self, frame: int) -> list[int]:
        return [0, frame]

    def calibration_notes(self) -> list[str]:
        return [
            *super().calibration_notes(),
            *[NO_INSTRUCTION_NOTE] * self.settings.comparison_only,
        ]

    def _prompts(self, requests: Sequence[Request]) -> list[tuple[list[Request], Prompt]]:
        """One episode's requests by instruction, with their prompt. A frame is decoded once."""
        episode, frames = requests[0].episode, sorted({request.frame for request in requests})
        whole = prm_prompt(
            FrameLoader(self.model.backbone.image_size),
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
            (own, Prompt(instruction, whole.context, [states[request.frame] for request in own]))
            for instruction, own in by_instruction.items()
        ]


def _count_images(prompt: Prompt) -> int:
    return sum(map(is_image, chain(prompt.context, *prompt.branches)))
