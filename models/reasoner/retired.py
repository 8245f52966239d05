"""What only stored reasoners have. It can be loaded, and no longer trained.

The *motion token* is the kinematics as one soft token of the prompt. The *glance* is AutoEval-S's
heads, which read the last frame's features, the instruction's embeddings and the joints before any
language layer. Their verdict is added to the embedding of every token of the answer.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from densejudge.models.backbone.backbone import Backbone
from densejudge.models.backbone.prompt import BranchStates
from densejudge.models.grader.heads import Heads
from densejudge.models.grader.inputs import (
    JOINT_FEATURES,
    GraderInput,
    instruction_embeddings,
    joint_features,
)
from densejudge.models.grader.verdict import CHOICES, Verdict
from densejudge.models.readout import Float32Linear
from densejudge.models.reasoner.answer import Answer, Broken
from densejudge.models.reasoner.model import ReasonerModel
from densejudge.models.reasoner.settings import ReasonerSettings

_LEVELS = len(CHOICES["score"])
_MOTION_WIDTH = 64


class RetiredReasonerModel(ReasonerModel):
    """A reasoner with the motion token, the glance or both."""

    def __init__(
        self,
        backbone: Backbone,
        settings: ReasonerSettings,
        fields: Sequence[str],
        causes: Sequence[str],
    ) -> None:
        super().__init__(backbone, settings, fields, causes)
        self.motion = None
        if settings.has_motion_token:
            self.motion = nn.Sequential(
                Float32Linear(JOINT_FEATURES, _MOTION_WIDTH),
                nn.GELU(),
                Float32Linear(_MOTION_WIDTH, backbone.hidden_size),
            )
        self.glance = _Glance(backbone.hidden_size) if settings.glance else None

    def soft_tokens(self, inputs: Sequence[GraderInput]) -> Tensor | None:
        if self.motion is None:
            return super().soft_tokens(inputs)
        joints = joint_features([summary for summary, _ in inputs], self.backbone.device)
        return self.motion(joints)[:, None]

    def verdicts(self, inputs: Sequence[GraderInput]) -> list[Verdict]:
        if self.glance is None:
            return super().verdicts(inputs)
        verdicts = []
        for one, bias in zip(inputs, self.glance(self.backbone, inputs), strict=True):
            with _adding_to_answer(self.backbone, bias):
                verdicts += super().verdicts([one])
        return verdicts

    def answers_after(
        self, inputs: Sequence[GraderInput], reasonings: Sequence[str]
    ) -> list[Answer | Broken]:
        if self.glance is None:
            return super().answers_after(inputs, reasonings)
        answers, biases = [], self.glance(self.backbone, inputs)
        for one, reasoning, bias in zip(inputs, reasonings, biases, strict=True):
            with _adding_to_answer(self.backbone, bias):
                answers += super().answers_after([one], [reasoning])
        return answers


class _Glance(nn.Module):
    def __init__(self, hidden: int) -> None:
        super().__init__()
        self.heads = Heads(hidden, with_joint_head=True)
        self.to_embedding = Float32Linear(_LEVELS + 3, hidden, bias=False)

    def forward(self, backbone: Backbone, inputs: Sequence[GraderInput]) -> Tensor:
        """[inputs, hidden]: the heads' verdict, as an embedding."""
        summaries, words = (
            [summary for summary, _ in inputs],
            instruction_embeddings(backbone, inputs),
        )
        frames = [summary.last_frame for summary in summaries if summary.last_frame is not None]
        zeros = torch.zeros_like(words[:, 0])  # for the states that only a language layer makes
        states = BranchStates(words, zeros, backbone.image_features(frames), zeros)
        quality, success, teleop, progress = self.heads(states, summaries)
        levels = torch.arange(_LEVELS, device=quality.device)
        nearness = torch.exp(-((quality[:, None] * (_LEVELS - 1) - levels) ** 2) / 2)
        others = torch.stack([success.sigmoid(), teleop.sigmoid(), progress], dim=1)
        return self.to_embedding(torch.cat([nearness, 2 * others - 1], dim=1))


@contextmanager
def _adding_to_answer(backbone: Backbone, bias: Tensor) -> Iterator[None]:
    """Add `bias` to the embedding of each token after the user's message.

    This holds for one prompt at a time: on both of the backbone's paths, every row then has the
    message first, and nothing but answers after it.
    """
    suffix, has_read_prompt = backbone.processor.suffix_ids, False

    def add(_module: nn.Module, inputs: tuple[Tensor], embeddings: Tensor) -> Tensor:
        nonlocal has_read_prompt
        ids = inputs[0][0].tolist()
        if len(ids) == 1 and has_read_prompt:  # a step of generation
            return embeddings + bias.to(embeddings.dtype)
        for start in range(len(ids)):
            if ids[start : start + len(suffix)] == suffix:
                has_read_prompt = True
                answer = embeddings[:, start:] + bias.to(embeddings.dtype)
                return torch.cat([embeddings[:, :start], answer], dim=1)
        return embeddings  # an instruction alone, which the connector reads

    with backbone.language.get_input_embeddings().register_forward_hook(add):
        yield
