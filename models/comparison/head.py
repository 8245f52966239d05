"""Compare each patch of the main image with the start image, and pool that into logits.

It sees no instruction. It sees what a patch shows only where that has changed, so it has little of
a scene to memorise.
"""

from collections.abc import Sequence
from typing import cast

import torch
from einops import einsum, rearrange, reduce
from torch import Tensor, nn
from torch.nn import functional

from densejudge.data_prep.episodes.streams import Pixels
from densejudge.models.backbone.prompt import Prompt, is_image
from densejudge.models.comparison.encoder import GRID, LEVELS, PatchEncoder
from densejudge.models.readout import POOLED_WIDTH, Float32Linear

_WIDTH, _CONTENT_WIDTH, _HEADS, _QUERIES = 64, 32, 4, 4
_MATCH_FEATURES = 5


def match_patches(start: Tensor, now: Tensor) -> Tensor:
    """[..., patches, 5] from [..., patches, width]: how each patch has changed.

    The five are: its distance from the start's patch in the same place; its distance from its best
    match in the start image; the distance of the start's patch from its best match now; and how far
    across the image each of those two matches lies.
    """
    start, now = (functional.normalize(patches, dim=-1) for patches in (start, now))
    similarity = einsum(now, start, "... now width, ... start width -> ... now start")
    appeared, vanished = similarity.max(dim=-1), similarity.max(dim=-2)
    places = _places(now.device)
    features = [
        1 - similarity.diagonal(dim1=-2, dim2=-1),
        *(1 - match.values for match in (appeared, vanished)),
        *((places[match.indices] - places).norm(dim=-1) / 2 for match in (appeared, vanished)),
    ]
    return torch.stack(features, dim=-1).clamp(min=0)


class StartComparison(nn.Module):
    """It computes in float32, since a small change is the difference of two numbers near 1."""

    def __init__(self, encoder: PatchEncoder, bins: int) -> None:
        super().__init__()
        self.encoder = encoder
        self.content = Float32Linear(encoder.width, _CONTENT_WIDTH, bias=False)
        self.embed = Float32Linear(LEVELS * _MATCH_FEATURES + 2 * _CONTENT_WIDTH, _WIDTH)
        self.neighbours = _Float32Conv(_WIDTH, _WIDTH, 3, padding=1, groups=_WIDTH)
        self.mix = Float32Linear(_WIDTH, _WIDTH)
        self.attention = _AttentionBlock()
        self.values, self.queries = Float32Linear(_WIDTH, _WIDTH), Float32Linear(_WIDTH, _QUERIES)
        self.neck = Float32Linear((2 + _QUERIES) * _WIDTH, POOLED_WIDTH)
        self.logits = Float32Linear(POOLED_WIDTH, bins + 1)

    def forward(self, prompts: Sequence[Prompt]) -> tuple[Tensor, Tensor]:
        """The logits of the progress bins and then of success, and the features behind them."""
        states = [(p.context, branch) for p in prompts for branch in p.branches]
        starts = [next(filter(is_image, context)) for context, _ in states]
        images = [*starts, *(branch[-1] for _, branch in states)]
        patches = self.encoder.patches(cast(list[Pixels], images))
        with torch.autocast(patches.device.type, enabled=False):
            tokens = self._compare(*patches.chunk(2))
            pooled = functional.gelu(self.neck(self._pool(tokens)))
            return self.logits(pooled), pooled

    def _compare(self, start: Tensor, now: Tensor) -> Tensor:
        """[states, patches, width] from two of [states, levels, patches, encoder's width]."""
        matches = match_patches(start, now)
        has_changed = (3 * matches[:, -1, :, :1]).clamp(max=1)
        before, after = self.content(torch.stack([start[:, -1], now[:, -1]]))
        features = rearrange(4 * matches, "n level patch feature -> n patch (level feature)")
        inputs = torch.cat([features, after - before, after * has_changed], dim=-1)
        return functional.gelu(self.embed(inputs))

    def _pool(self, tokens: Tensor) -> Tensor:
        """Mix each patch with its neighbours and then with all, so that its position is lost."""
        near = self.neighbours(rearrange(tokens, "n (h w) c -> n c h w", h=GRID))
        tokens = tokens + functional.gelu(self.mix(rearrange(near, "n c h w -> n (h w) c")))
        tokens = reduce(tokens, "n (h 2 w 2) c -> n (h w) c", "max", h=GRID // 2)
        values = functional.gelu(self.values(self.attention(tokens)))
        attended = einsum(self.queries(values).softmax(dim=1), values, "n p q, n p c -> n q c")
        return torch.cat([values.mean(dim=1), values.amax(dim=1), attended.flatten(1)], dim=1)


class _AttentionBlock(nn.Module):
    """torch's attention layer uses weights without calling their modules, which breaks ZeRO-3."""

    def __init__(self) -> None:
        super().__init__()
        self.qkv, self.out = Float32Linear(_WIDTH, 3 * _WIDTH), Float32Linear(_WIDTH, _WIDTH)
        self.up, self.down = Float32Linear(_WIDTH, 2 * _WIDTH), Float32Linear(2 * _WIDTH, _WIDTH)

    def forward(self, tokens: Tensor) -> Tensor:
        qkv = self.qkv(functional.layer_norm(tokens, [_WIDTH]))
        parts = rearrange(qkv, "n p (part head c) -> part n head p c", part=3, head=_HEADS)
        attended = functional.scaled_dot_product_attention(parts[0], parts[1], parts[2])
        tokens = tokens + self.out(rearrange(attended, "n head p c -> n p (head c)"))
        return tokens + self.down(self.up(functional.layer_norm(tokens, [_WIDTH])).relu())


class _Float32Conv(nn.Conv2d):
    def forward(self, input: Tensor) -> Tensor:
        bias = None if self.bias is None else self.bias.float()
        return self._conv_forward(input, self.weight.float(), bias)


def _places(device: torch.device) -> Tensor:
    """[patches, 2]: each patch's row and column, from -1 to 1."""
    steps = torch.linspace(-1, 1, GRID, device=device)
    return torch.cartesian_prod(steps, steps)
