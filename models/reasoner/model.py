"""The language model as a reasoner: its prompt, its answers and their likelihoods."""

from collections.abc import Sequence
from math import nan

from torch import Tensor, nn

from densejudge.models.backbone import Backbone
from densejudge.models.grader.inputs import MOTION_INPUTS, Case, GradingModel, View, motion_inputs
from densejudge.models.grader.verdict import CHOICES, Verdict
from densejudge.models.packing import Prompt, reply_likelihoods
from densejudge.models.readout import ExactLinear
from densejudge.models.reasoner.answer import Answer, AnswerFormat, Broken
from densejudge.models.reasoner.glance import Glance
from densejudge.models.reasoner.settings import ReasonerSettings
from densejudge.models.writing import write_replies

_MOTION_WIDTH = 64
_LEAST_LOGIT = 1e-3


class ReasonerModel(GradingModel):
    def __init__(
        self, backbone: Backbone, settings: ReasonerSettings, fields: Sequence[str]
    ) -> None:
        super().__init__(backbone)
        self.format, self.most_tokens = AnswerFormat(fields), settings.max_completion_length
        self.motion = None
        if settings.rich:  # a language model reads numbers badly as text, so they become a token
            self.motion = nn.Sequential(
                ExactLinear(MOTION_INPUTS, _MOTION_WIDTH),
                nn.GELU(),
                ExactLinear(_MOTION_WIDTH, backbone.hidden_size),
            )
        self.glance = Glance(backbone.hidden_size) if settings.glance else None

    def prompts(
        self, cases: Sequence[Case], replies: Sequence[Sequence[list[int]]] = ()
    ) -> list[Prompt]:
        """The input, in training and in use. Each case may be given several replies."""
        tokens = tints = [None] * len(cases)
        if self.motion is not None:
            motion = motion_inputs([view for view, _ in cases], self.backbone.device)
            tokens = self.motion(motion)[:, None]
        if self.glance is not None:
            tints = self.glance(self.backbone, cases)
        prompts = []
        for at, (view, text) in enumerate(cases):
            extras = [piece for piece in (view.last_frame, tokens[at]) if piece is not None]
            own = replies[at] if replies else []
            context = [*view.context, self.format.request, *extras]
            prompts.append(Prompt(text, context, [[]] * max(len(own), 1), own, tints[at]))
        return prompts

    def read(self, answered: Sequence[tuple[View, str, Sequence[str]]]) -> Tensor:
        """[cases, parts]: the log-likelihood of each part of each case's answer, and of its end."""
        cases = [(view, text) for view, text, _ in answered]
        spelt = [self.spell(parts) for *_, parts in answered]
        replies = [[[token for part in parts for token in part]] for parts in spelt]
        return reply_likelihoods(self.backbone, self.prompts(cases, replies), spelt)

    def spell(self, parts: Sequence[str]) -> list[list[int]]:
        return [*map(self.backbone.text_tokens, parts), self.backbone.stop_tokens[:1]]

    def answer_in(self, reply: list[int]) -> Answer | Broken:
        ended = reply[-1] in self.backbone.stop_tokens
        text = self.backbone.processor.tokenizer.decode(reply[:-1] if ended else reply)
        if not ended:
            return Broken(f"it does not end within {self.most_tokens} tokens", text)
        return self.format.parse(text)

    def verdicts(self, cases: Sequence[Case]) -> list[Verdict]:
        prompts = self.prompts(cases)
        replies = write_replies(
            self.backbone, prompts, range(len(cases)), most_tokens=self.most_tokens
        )
        answers = [self.answer_in(reply) for reply in replies]
        return [self._verdict(case, answer) for case, answer in zip(cases, answers, strict=True)]

    def _verdict(self, case: Case, answer: Answer | Broken) -> Verdict:
        if isinstance(answer, Broken):
            return Verdict(nan, nan, nan, answer.text, f"the answer is broken: {answer.cause}")
        chosen = {"success": bool(answer.success), "source": answer.source == "teleop"}
        written = {field: CHOICES[field][second] for field, second in chosen.items()}
        written["score"] = f"{answer.score or 0:g}"
        logits = dict.fromkeys(chosen, nan) | self._logits(case, answer.reasoning, written)
        # What was written stands, even where the other word is likelier as a whole.
        success, teleop = (
            max(logits[field], _LEAST_LOGIT) if second else min(logits[field], -_LEAST_LOGIT)
            for field, second in chosen.items()
        )
        return Verdict(answer.score or nan, success, teleop, answer.reasoning)

    def _logits(self, case: Case, reasoning: str, written: dict[str, str]) -> dict[str, float]:
        """For each two-way field, how much likelier its second choice is, after the same text."""
        fields = [field for field in self.format.fields if field != "score"]
        if not fields:
            return {}
        replies, values = [], []
        for field in fields:
            for choice in CHOICES[field]:
                parts = self.format.parts(reasoning, written | {field: choice})
                *before, value = self.spell(parts[: 3 + 2 * self.format.fields.index(field)])[:-1]
                replies.append([token for part in (*before, value) for token in part])
                values.append([value])
        likelihoods = reply_likelihoods(self.backbone, self.prompts([case], [replies]), values)
        return dict(zip(fields, likelihoods.view(-1, 2).diff()[:, 0].tolist(), strict=True))
