"""NAFNet's block, with the local pooling that NAFSSR and SCGLANet use on frames larger than their training patches."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from twinsr.models.layers import NORM_EPSILON, scaled_linear
from twinsr.models.regions import FullPrecision

POOL_ROWS, POOL_COLUMNS = 45, 135

Windows = tuple[Tensor, Tensor] | None
"""Matrices that average down and across the frame, or None where one window holds all of it."""


class NafBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.spatial_norm = nn.LayerNorm(width, NORM_EPSILON)
        self.spatial_in = nn.Linear(width, 2 * width)
        self.depthwise = nn.Conv2d(2 * width, 2 * width, 3, padding=1, groups=2 * width)
        self.channel_attention = nn.Linear(width, width)
        self.spatial_out = nn.Linear(width, width)
        self.spatial_scale = nn.Parameter(torch.zeros(width))
        self.feed_norm = nn.LayerNorm(width, NORM_EPSILON)
        self.feed_in = nn.Linear(width, 2 * width)
        self.feed_out = nn.Linear(width, width)
        self.feed_scale = nn.Parameter(torch.zeros(width))
        self.wide = FullPrecision()

    # The block is `finish(x, *mix(spatial_norm(x)))`, on (N, H, W, C). Each gate multiplies the two halves of a
    # layer's output; halving the weights instead saves copying that output.

    def mix(self, normed: Tensor, windows: Windows) -> tuple[Tensor, Tensor]:
        """The part that looks across pixels: gated features, and the weight that pooling gives each."""
        normed = normed.permute(0, 3, 1, 2)
        first, second = (
            F.conv2d(F.conv2d(normed, weight[..., None, None], bias), *depthwise, padding=1, groups=len(bias))
            for (weight, bias), depthwise in zip(_halves(self.spatial_in), _halves(self.depthwise), strict=True)
        )
        gated = (first * second).permute(0, 2, 3, 1)
        return gated, self._channel_weights(gated, windows)

    def finish(self, x: Tensor, gated: Tensor, channel_weights: Tensor) -> Tensor:
        """The part that takes each pixel alone."""
        x = x + scaled_linear(self.spatial_out, gated * channel_weights, self.spatial_scale)
        normed = self.feed_norm(x)
        first, second = (F.linear(normed, *half) for half in _halves(self.feed_in))
        return x + scaled_linear(self.feed_out, first * second, self.feed_scale)

    def _channel_weights(self, y: Tensor, windows: Windows) -> Tensor:
        if windows is None:
            return self.channel_attention(self.wide(lambda wide: wide.mean((1, 2), keepdim=True), y).to(y.dtype))
        count, height, width, channels = y.shape
        down, across = windows
        weights = self.channel_attention(across @ (down @ y.flatten(2)).reshape(count, -1, width, channels))
        rows, columns = height - len(down), width - len(across)
        edges = (0, 0, columns // 2, columns - columns // 2, rows // 2, rows - rows // 2)
        return F.pad(weights, edges, mode="replicate")


def pooling_windows(x: Tensor) -> Windows:
    """Sliding means over (N, H, W, C) as banded matrices: running sums overflow fp16 and are serial in TensorRT."""
    _, height, width, _ = x.shape
    if height <= POOL_ROWS and width <= POOL_COLUMNS:
        return None
    return _sliding_mean(height, min(height, POOL_ROWS), x), _sliding_mean(width, min(width, POOL_COLUMNS), x)


def _halves(layer: nn.Linear | nn.Conv2d) -> list[tuple[Tensor, Tensor]]:
    assert layer.bias is not None
    half = len(layer.bias) // 2
    return [(layer.weight[:half], layer.bias[:half]), (layer.weight[half:], layer.bias[half:])]


def _sliding_mean(length: int, window: int, like: Tensor) -> Tensor:
    offset = torch.arange(length, device=like.device) - torch.arange(length - window + 1, device=like.device)[:, None]
    return ((offset >= 0) & (offset < window)).to(like.dtype) / window
