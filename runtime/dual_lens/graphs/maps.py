"""Filters on maps: tensors of shape (count, 1, height, width), in which each map is treated alone."""

import cv2
import numpy as np

from twinsr.description import Size
from twinsr.runtime.graphs.builder import Tensor
from twinsr.runtime.spec import TensorType

_BLOCK = 4


def filtered(maps: Tensor, kernel: np.ndarray, step: int = 1) -> Tensor:
    """Each output pixel is centred on a block of `step` pixels. The edges are repeated."""
    return _by_phases(maps, kernel[None, None], step)


def interpolated(maps: Tensor, taps: np.ndarray) -> Tensor:
    """Enlarged as many times as `taps` has rows. Each row makes one of the new pixels, across and down."""
    return _by_phases(maps, np.einsum("iy,jx->ijyx", taps, taps), 1)


def blurred(maps: Tensor, sigma: float, step: int = 1) -> Tensor:
    reach = max(round(2.2 * sigma), 1)
    taps = cv2.getGaussianKernel(max(2 * reach + 1 + (step + 1) % 2, step), sigma)
    return filtered(maps, taps * taps.T, step)


def enlarged(maps: Tensor, zoom: int) -> Tensor:
    return maps.op("Resize", None, maps.like([1, 1, zoom, zoom]), mode="linear") if zoom > 1 else maps


def at_least(values: Tensor, least: float | Tensor) -> Tensor:
    return values.op("Max", values.like(least))


def log(values: Tensor) -> Tensor:
    return values.op("Log")


def map_type(size: Size, count: int = 1) -> TensorType:
    return TensorType(np.dtype(np.float32), (count, 1, size.height, size.width))


def _by_phases(maps: Tensor, kernels: np.ndarray, step: int) -> Tensor:
    """A block of output pixels at a time, as channels: a CPU takes as long over one channel as over sixteen."""
    zoom, _, height, width = kernels.shape
    extra = (_BLOCK - 1) * step
    bank = np.zeros((_BLOCK, zoom, _BLOCK, zoom, height + extra, width + extra), np.float32)
    for row, column in np.ndindex(_BLOCK, _BLOCK):
        bank[row, :, column, :, row * step :, column * step :][..., :height, :width] = kernels
    top, left = (height - step) // 2, (width - step) // 2
    padded = maps.op("Pad", [0, 0, top, left, 0, 0, top + extra, left + extra], mode="edge")
    blocks = padded.op("Conv", bank.reshape(-1, 1, *bank.shape[-2:]), strides=[_BLOCK * step] * 2)
    sides = maps.graph.integers(*(maps.side(axis) // step * zoom for axis in (2, 3)))
    return blocks.op("DepthToSpace", blocksize=_BLOCK * zoom).op("Slice", [0, 0], sides, [2, 3])
