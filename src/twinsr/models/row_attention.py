"""SCATM: each pixel attends to the same row of the other view."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from twinsr.models.layers import NORM_EPSILON, scaled_linear

# The widths at which TensorRT has a fused attention kernel.
_NARROWEST_FUSED, _FUSED_MULTIPLE = 16, 8


class _Side(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width, NORM_EPSILON)
        self.match = nn.Linear(width, width)
        self.value = nn.Linear(width, width)
        self.scale = nn.Parameter(torch.zeros(width))


class RowAttention(nn.Module):
    def __init__(self, width: int, temperature: float) -> None:
        super().__init__()
        self.left, self.right = _Side(width), _Side(width)
        self.score_scale = temperature / width**0.5

    def forward(self, left: Tensor, right: Tensor) -> tuple[Tensor, Tensor]:
        """Each view is (batch, H, W, C)."""
        match_left = scaled_linear(self.left.match, self.left.norm(left), self.score_scale)
        match_right = self.right.match(self.right.norm(right))
        for_left = scaled_linear(self.right.value, right, self.left.scale)
        for_right = scaled_linear(self.left.value, left, self.right.scale)
        # The paper takes two softmaxes of one score matrix. Two attentions are the same sums, and they fuse.
        return (
            left + _attention(match_left, match_right, for_left),
            right + _attention(match_right, match_left, for_right),
        )


def _attention(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    width = queries.shape[-1]
    if spare := max(_NARROWEST_FUSED - width, -width % _FUSED_MULTIPLE):
        return _attention(*(F.pad(x, (0, spare)) for x in (queries, keys, values)))[..., :width]
    # Spelt out, it is the pattern that TensorRT fuses; and on a CPU its backward pass is five times faster.
    if torch.compiler.is_compiling() or (queries.requires_grad and queries.is_cpu):
        return (queries @ keys.mT).softmax(-1) @ values
    return F.scaled_dot_product_attention(queries, keys, values, scale=1.0)
