"""The cosine transform of overlapping 8x8 blocks. It is orthonormal, so white noise has its variance in each term."""

import cv2
import numpy as np

from twinsr.description import Size
from twinsr.runtime.graphs.builder import Tensor

SIDE, STEP = 8, 4
DOWN, ACROSS = np.mgrid[:SIDE, :SIDE].reshape(2, -1)
RADIUS = np.hypot(DOWN, ACROSS)
"""Each term's frequency, in half cycles for a block."""

_ROWS = cv2.dct(np.eye(SIDE, dtype=np.float32), flags=cv2.DCT_ROWS).T
BASIS = np.kron(_ROWS, _ROWS).reshape(-1, 1, SIDE, SIDE)
_WINDOW = np.sin(np.pi * (np.arange(SIDE) + 0.5) / SIDE) ** 2


def to_terms(maps: Tensor, size: Size) -> Tensor:
    """(count, 64, rows, columns). Every pixel lies in four blocks."""
    right, bottom = (STEP + -side % STEP for side in size)
    return maps.op("Pad", [0, 0, STEP, STEP, 0, 0, bottom, right], mode="reflect").op("Conv", BASIS, strides=[STEP] * 2)


def from_terms(terms: Tensor, size: Size) -> Tensor:
    """The inverse. A block fades towards its edges, so a change to its terms leaves no seam."""
    quarters = (BASIS * np.outer(_WINDOW, _WINDOW)).reshape(-1, 2, STEP, 2, STEP)[:, ::-1, :, ::-1]
    kernel = quarters.transpose(2, 4, 0, 1, 3).reshape(STEP**2, -1, 2, 2)
    pixels = terms.op("Conv", terms.like(kernel)).op("DepthToSpace", blocksize=STEP)
    return pixels.op("Slice", [0, 0], [size.height, size.width], [2, 3])


def mixed(terms: Tensor, matrix: np.ndarray) -> Tensor:
    """`matrix` has a row for each channel of the result."""
    return terms.op("Conv", terms.like(matrix[..., None, None]))


def neighbours(spread: float) -> np.ndarray:
    """A matrix that averages each term with those of nearby frequencies, but for the block's mean."""
    weights = np.exp(-((DOWN[:, None] - DOWN) ** 2 + (ACROSS[:, None] - ACROSS) ** 2) / (2 * spread**2)) * (RADIUS > 0)
    return weights / weights.sum(1, keepdims=True)


def scene_power(kernel: np.ndarray, side: int, slope: float) -> np.ndarray:
    """The power spectrum, as the FFT orders it, of a scene whose own falls as frequency ** -slope, after `kernel`."""
    frequencies = np.fft.fftfreq(side)
    radius = np.maximum(np.hypot(frequencies[:, None], frequencies), 1 / side)
    return np.abs(np.fft.fft2(kernel, (side, side))) ** 2 / radius**slope


def aliased(power: np.ndarray, scale: int) -> np.ndarray:
    """The spectrum that is left by keeping one pixel in `scale`."""
    side = len(power) // scale
    return power.reshape(scale, side, scale, side).sum((0, 2))


def by_term(spectrum: np.ndarray) -> np.ndarray:
    """Its mean over the frequencies that each term responds to."""
    responses = np.abs(np.fft.fft2(BASIS[:, 0], spectrum.shape)) ** 2
    return (responses * spectrum).sum((1, 2)) / responses.sum((1, 2))
