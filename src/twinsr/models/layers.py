"""Small operations on channels-last features, (..., H, W, C), which is the layout of every network here."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

NORM_EPSILON = 1e-6


def convolve(conv: nn.Module, x: Tensor) -> Tensor:
    """Apply a convolution to (N, H, W, C). The permutes are free in PyTorch and are absorbed by the runtimes."""
    return conv(x.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)


def scaled_linear(linear: nn.Linear, x: Tensor, scale: Tensor) -> Tensor:
    """`linear(x) * scale`, with the scale moved onto the weights, where an exported graph pays nothing for it."""
    return F.linear(x, linear.weight * scale[:, None], linear.bias * scale)


def bilinear_kernel(scale: int) -> Tensor:
    """The 3x3 convolution that, on an edge-padded picture and before `shuffle_pixels`, is a bilinear enlargement."""
    centres = (torch.arange(scale) + 0.5) / scale - 0.5
    taps = (1 - (centres[:, None] - torch.arange(-1, 2)).abs()).clamp(min=0)
    return torch.einsum("iy,jx,oc->ijocyx", taps, taps, torch.eye(3)).reshape(-1, 3, 3, 3)


def shuffle_pixels(x: Tensor, scale: int) -> Tensor:
    """(N, H, W, s * s * 3), channels ordered by row, column and colour, to (N, sH, sW, 3)."""
    count, height, width, _ = x.shape
    rows = x.reshape(count * height, width, scale, scale * 3).transpose(1, 2)
    return rows.reshape(count, height * scale, width * scale, 3)
