"""NAFNet's block, with the local pooling that NAFSSR and SCGLANet use on frames larger than their training patches."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from twinsr.models.layers import NORM_EPSILON, convolve, scaled_linear

POOL_ROWS, POOL_COLUMNS = 45, 135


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

    def forward(self, x: Tensor) -> Tensor:
        """(N, H, W, C) to the same."""
        y = _gate(convolve(self.depthwise, self.spatial_in(self.spatial_norm(x))))
        x = x + scaled_linear(self.spatial_out, y * self._channel_weights(y), self.spatial_scale)
        return x + scaled_linear(self.feed_out, _gate(self.feed_in(self.feed_norm(x))), self.feed_scale)

    def _channel_weights(self, y: Tensor) -> Tensor:
        count, height, width, channels = y.shape
        rows, columns = min(height, POOL_ROWS), min(width, POOL_COLUMNS)
        if (rows, columns) == (height, width):
            return self.channel_attention(y.mean((1, 2), keepdim=True))
        # Sliding means as products with banded matrices: running sums overflow fp16 and are serial in TensorRT.
        strips = (_sliding_mean(height, rows, y) @ y.flatten(2)).reshape(count, -1, width, channels)
        weights = self.channel_attention(_sliding_mean(width, columns, y) @ strips)
        edges = (0, 0, (columns - 1) // 2, columns // 2, (rows - 1) // 2, rows // 2)
        return F.pad(weights, edges, mode="replicate")


def _gate(x: Tensor) -> Tensor:
    first, second = x.chunk(2, -1)
    return first * second


def _sliding_mean(length: int, window: int, like: Tensor) -> Tensor:
    offset = torch.arange(length, device=like.device) - torch.arange(length - window + 1, device=like.device)[:, None]
    return ((offset >= 0) & (offset < window)).to(like.dtype) / window
