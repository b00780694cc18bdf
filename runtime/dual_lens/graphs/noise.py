"""Measuring a frame's noise from the frame alone."""

import math

import numpy as np

from twinsr.description import Size
from twinsr.runtime.dual_lens.graphs import cosines
from twinsr.runtime.dual_lens.graphs.cosines import RADIUS
from twinsr.runtime.dual_lens.graphs.maps import at_least
from twinsr.runtime.graphs.builder import Tensor

_BANDS = np.array([(RADIUS > 1) & (RADIUS < 3), (RADIUS >= 3.5) & (RADIUS < 6.5), RADIUS >= 6.5], float)
_BANDS /= _BANDS.sum(1, keepdims=True)
_MOST_BLOCKS = 4000
_FLATTEST = 0.12
_LOG_ENERGIES, _LOG_STEP = np.linspace(-5, 8, 53, retstep=True)
_LIKENESS = 0.35  # in log energy
_CLIPPED = 3  # grey levels from black or white
_MOST_UNEVEN = 2.5
_MOST_TEXTURE = (0.27, 0.1)
"""The energy of the finest natural textures at middle and high frequencies, as a share of that at low ones."""


def flat_energies(maps: Tensor, size: Size) -> Tensor:
    """(count, 3, 1, 1): a term's mean energy at low, middle and high frequencies, in the flattest blocks.

    The first map, which chooses them, is in 8-bit levels.
    """
    terms, bands = _sampled_blocks(maps, size)
    weight = _flat_blocks(terms.part(0, 0, 1).part(1, 0, 1) / cosines.SIDE, bands.part(0, 0, 1))
    return _sum(bands * weight) / (_sum(weight) + 1e-6)


def noise_variances(energies: Tensor, kernel: np.ndarray, scale: int) -> Tensor:
    """The part of the middle and the high `flat_energies` that is not texture.

    Texture fades with frequency, the more so behind the camera's `kernel`, and noise does not. So the low frequencies
    tell how much of the rest is texture.
    """
    expected = _BANDS @ cosines.by_term(cosines.aliased(cosines.scene_power(kernel, 32 * scale, 0), scale))
    texture = np.minimum(expected[1:] / expected[0], _MOST_TEXTURE)[:, None]
    return at_least(cosines.mixed(energies, np.hstack([-texture, np.eye(2)]) / (1 - texture)), 0)


def worst_variance(luma: Tensor, size: Size) -> Tensor:
    """Of a sharp picture's noise. The flattest blocks are also the quietest, where noise varies or is clipped."""
    flat = noise_variances(flat_energies(luma, size), np.ones((1, 1)), 1)
    usual = _sampled_blocks(luma, size)[1].part(1, 2, 3).op("ReduceMean", [2, 3])
    return at_least(flat.op("ReduceMax", [1]), usual.op("Min", flat.part(1, 1, 2) * _MOST_UNEVEN))


def _sampled_blocks(maps: Tensor, size: Size) -> tuple[Tensor, Tensor]:
    """Their terms, and the mean energy in each band."""
    step = max(cosines.SIDE - 3, math.isqrt(size.width * size.height // _MOST_BLOCKS)) | 1  # off JPEG's grid
    terms = maps.op("Conv", cosines.BASIS, strides=[step] * 2)
    return terms, cosines.mixed(terms * terms, _BANDS)


def _flat_blocks(means: Tensor, bands: Tensor) -> Tensor:
    """A weight for each block. Clipped and blank ones show no noise, and have none."""
    energy = (cosines.mixed(bands, np.array([[0.15, 0.45, 0.4]])) + 1e-9).op("Log")
    unclipped = (127.5 - _CLIPPED - (means - 127.5).op("Abs")).clip(0, 1)
    usable = unclipped * (energy - _LOG_ENERGIES[0]).clip(0, 1)
    # A quantile, by a soft histogram: it changes smoothly from frame to frame, and needs no sorting.
    below = ((_LOG_ENERGIES.reshape(1, -1, 1, 1) - energy) / _LOG_STEP + 0.5).clip(0, 1)
    shares = _sum(below * usable) / (_sum(usable) + 1e-6)
    steps = (0.5 + (_FLATTEST - shares) / _FLATTEST).clip(0, 1).op("ReduceSum", [1])
    distance = (energy - (steps - 0.5) * _LOG_STEP - _LOG_ENERGIES[0]) / _LIKENESS
    return usable * (distance * distance * -0.5).op("Exp")


def _sum(values: Tensor) -> Tensor:
    return values.op("ReduceSum", [2, 3])
