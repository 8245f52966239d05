"""A judge's memory: a small recurrent network over the summaries of its states.

Its state has a fixed size, so a new frame costs the same however long the rollout is. It corrects
the logits that the judge gives for the frame alone, and starts out by changing nothing.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

WIDTH = 128
STATE_SIZE = 2 * WIDTH  # the recurrent state, and the start's embedding


class MemoryModel(nn.Module):
    def __init__(self, summary_width: int, logits: int) -> None:
        super().__init__()
        # These two are set from the data. They are parameters so that a checkpoint holds them.
        self.mean = nn.Parameter(torch.zeros(summary_width))
        self.deviation = nn.Parameter(torch.ones(summary_width))
        self.embed = nn.Linear(summary_width, WIDTH)
        self.mix = nn.Linear(2 * WIDTH, WIDTH)
        self.gru = nn.GRU(WIDTH, WIDTH, batch_first=True)
        self.head = nn.Sequential(nn.Linear(2 * WIDTH, WIDTH), nn.GELU(), nn.Linear(WIDTH, logits))
        self.trust = nn.Linear(WIDTH, 2)  # scales the frame's bin logits, and its success logit
        for weight in (*self.head[-1].parameters(), *self.trust.parameters()):
            nn.init.zeros_(weight)

    def forward(self, embedded: Tensor, logits: Tensor) -> Tensor:
        """The corrected logits of whole histories, [histories, steps, ...], for training."""
        inputs = self._inputs(embedded, embedded[:, :1])
        return self._corrected(logits, inputs, self.gru(inputs)[0])

    def embedding(self, summaries: Tensor, dropout: float = 0.0) -> Tensor:
        standard = (summaries - self.mean.detach()) / self.deviation.detach()
        return self.embed(functional.dropout(standard, dropout))

    def step(self, state: Tensor | None, summary: Tensor, logits: Tensor) -> tuple[Tensor, Tensor]:
        """One frame's logits, and the state if it is remembered. The first frame has no state."""
        embedded = self.embedding(summary)
        hidden, start = (torch.zeros_like(embedded), embedded) if state is None else state.chunk(2)
        inputs = self._inputs(embedded, start)
        [hidden], _ = self.gru(inputs[None], hidden[None])
        return self._corrected(logits, inputs, hidden), torch.cat([hidden, start])

    def _inputs(self, embedded: Tensor, start: Tensor) -> Tensor:
        return functional.gelu(self.mix(torch.cat([embedded, embedded - start], dim=-1)))

    def _corrected(self, logits: Tensor, inputs: Tensor, hidden: Tensor) -> Tensor:
        bin_scale, success_scale = (2 * self.trust(hidden).sigmoid()).split(1, dim=-1)
        bins, success = logits[..., :-1].log_softmax(dim=-1), logits[..., -1:]
        scaled = torch.cat([bin_scale * bins, success_scale * success], dim=-1)
        return scaled + self.head(torch.cat([hidden, inputs], dim=-1))
