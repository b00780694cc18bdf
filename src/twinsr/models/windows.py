"""Cutting (N, H, W, C) features into square windows, so that attention costs the same for every pixel."""

import torch.nn.functional as F
from torch import Tensor


def padded_to_windows(picture: Tensor, side: int) -> Tensor:
    """An (N, C, H, W) picture with its last rows and columns repeated."""
    height, width = picture.shape[2:]
    return F.pad(picture, (0, -width % side, 0, -height % side), mode="replicate")


def to_windows(x: Tensor, side: int) -> Tensor:
    """(N, windows, side * side, C)."""
    count, height, width, channels = x.shape
    grid = x.reshape(count, height // side, side, width // side, side, channels)
    return grid.transpose(2, 3).reshape(count, -1, side * side, channels)


def from_windows(windows: Tensor, side: int, height: int, width: int) -> Tensor:
    grid = windows.reshape(windows.shape[0], height // side, width // side, side, side, -1)
    return grid.transpose(2, 3).reshape(windows.shape[0], height, width, -1)
