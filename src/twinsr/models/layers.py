"""Layers that several networks share."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from twinsr.models.regions import without_autocast

NORM_EPSILON = 1e-6
PICTURE_GAIN = 4.0


def convolve(conv: nn.Module, x: Tensor) -> Tensor:
    """Apply a convolution to (N, H, W, C). The permutes are free in PyTorch and are absorbed by the runtimes."""
    return conv(x.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)


def scaled_linear(linear: nn.Linear, x: Tensor, scale: Tensor | float) -> Tensor:
    """`linear(x) * scale`, with the scale moved onto the weights, where an exported graph pays nothing for it."""
    return F.linear(x, (linear.weight.T * scale).T, linear.bias * scale)


def centred(picture: Tensor) -> Tensor:
    """A picture in [0, 1] at about zero mean and unit spread."""
    return (picture - 0.45) * PICTURE_GAIN


class ResidualBlock(nn.Module):
    """Two 3x3 convolutions on (N, C, H, W): what every runtime and INT8 are best at."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = (nn.Conv2d(width, width, 3, padding=1) for _ in range(2))
        self.second.weight.data *= 0.3

    def forward(self, x: Tensor) -> Tensor:
        return x + self.second(self.first(x).relu_())


class DetailHead(nn.Conv2d):
    """From features and their (N, 3, H, W) picture to (N, sH, sW, 3): learned detail on a plain enlargement."""

    plain: Tensor

    def __init__(
        self,
        width: int,
        scale: int,
        stride: int = 1,
        gain: float = 1 / PICTURE_GAIN,
        bicubic: bool = False,
        bias: bool = True,
    ) -> None:
        """Each feature covers `stride` x `stride` pixels. `gain` takes the features' units to the picture's."""
        super().__init__(width, 3 * (scale * stride) ** 2, 3, padding=1, bias=bias)
        self.zoom, self.cell, self.gain, self.reach = scale * stride, stride, gain, 2 if bicubic else 1
        for weight in self.parameters():
            weight.data *= gain**2
        # One axis of the enlargement, read off from what it does to single pixels.
        pixels = torch.eye(stride + 2 * self.reach)[None, None]
        spread = F.interpolate(pixels, scale_factor=(scale, 1), mode="bicubic" if bicubic else "bilinear")
        taps = spread[0, 0, self.reach * scale :][: self.zoom]
        kernel = torch.einsum("iy,jx,oc->ijocyx", taps, taps, torch.eye(3)).flatten(0, 2)
        self.register_buffer("plain", kernel, persistent=False)

    def forward(self, features: Tensor, picture: Tensor) -> Tensor:  # type: ignore[override]
        return self.pixels(self.cells(features, picture))

    def cells(self, features: Tensor, picture: Tensor) -> Tensor:
        """The result at the features' size, with channels ordered by row, column and colour."""
        bias = None if self.bias is None else self.bias * self.gain
        return F.conv2d(features, self.weight * self.gain, bias, padding=1) + self.smooth(picture)

    def smooth(self, picture: Tensor) -> Tensor:
        """The plain enlargement, as cells."""
        with without_autocast(picture):  # bf16 would round the picture itself
            return F.conv2d(F.pad(picture, (self.reach,) * 4, mode="replicate"), self.plain, stride=self.cell)

    def pixels(self, cells: Tensor) -> Tensor:
        count, _, height, width = cells.shape
        cells = cells.permute(0, 2, 3, 1).reshape(count * height, width, self.zoom, self.zoom * 3)
        return cells.transpose(1, 2).reshape(count, height * self.zoom, width * self.zoom, 3)
