"""SCATM: each pixel attends to the same row of the other view."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from twinsr.models.layers import NORM_EPSILON, scaled_linear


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
        match_left, match_right = self.left.match(self.left.norm(left)), self.right.match(self.right.norm(right))
        for_left = scaled_linear(self.right.value, right, self.left.scale)
        for_right = scaled_linear(self.left.value, left, self.right.scale)
        # The paper takes two softmaxes of one score matrix. Two attentions are the same sums, and they fuse.
        return (
            left + attention(match_left, match_right, for_left, self.score_scale),
            right + attention(match_right, match_left, for_right, self.score_scale),
        )


def attention(queries: Tensor, keys: Tensor, values: Tensor, scale: float) -> Tensor:
    if queries.requires_grad and queries.is_cpu:  # the fused kernel's backward pass is five times slower there
        return (queries * scale @ keys.mT).softmax(-1) @ values
    return F.scaled_dot_product_attention(queries, keys, values, scale=scale)
