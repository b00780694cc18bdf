"""Ways to make a network's input from (samples, frames, views, 3, H, W) full-size grey levels.

A sample's frames and views come from one camera: they share its settings, and each has its own noise.
"""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from twinsr.train.data import filters
from twinsr.train.data.augmentations import mismatch_cameras
from twinsr.train.data.draws import Draws
from twinsr.train.data.filters import rounded
from twinsr.train.data.jpeg import compressed_anywhere
from twinsr.train.data.lenses import through_lenses
from twinsr.train.recipe import Degradation

MOST_NOISE = 13.0
"""Standard deviation, in grey levels."""
LEAST_QUALITY = 40


def degrade(kind: Degradation, truth: Tensor, scale: int, draws: Draws) -> Tensor:
    return _KINDS[kind](truth, scale, draws)


def degrade_scene(kind: Degradation, views: np.ndarray, scale: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """(input, truth) of one (views, H, W, 3) uint8 scene, or of a sequence of them.

    The truth changes where the cameras are made to differ.
    """
    draws = Draws([seed], torch.device("cpu"))
    truth = torch.tensor(views).reshape(1, -1, *views.shape[-4:]).movedim(-1, -3).float().contiguous()
    if kind == "camera":
        mismatch_cameras(truth, scale, draws)
        truth = rounded(truth)

    def pixels(levels: Tensor) -> np.ndarray:
        return levels.movedim(-3, -1).byte().contiguous().view(*views.shape[:-3], *levels.shape[-2:], 3).numpy()

    return pixels(degrade(kind, truth, scale, draws)), pixels(truth)


def unblurred(truth: Tensor, scale: int, draws: Draws) -> Tensor:
    """A camera's noise alone, or not even that."""
    low = filters.reduced_bicubic(truth, scale)
    return rounded(low + _sensor_noise(low, draws) * draws.chance(len(low), 0.5))


def _bicubic(truth: Tensor, scale: int, draws: Draws) -> Tensor:
    return filters.reduced_bicubic(truth, scale)


def _track3(truth: Tensor, scale: int, draws: Draws) -> Tensor:
    """Blur, reduction, noise and JPEG, in NTIRE's order. The challenge's strengths are unpublished: these are ours."""
    count = len(truth)
    first, second = (draws.uniform(count, 0.1 * scale, 0.55 * scale) for _ in range(2))
    second = torch.where(draws.chance(count, 0.5), first, second)  # half are round
    kernel = filters.ellipse(first, second, draws.uniform(count, 0, math.pi), 3 * scale // 2 * 2 + 1)
    low = filters.reduced_bicubic(rounded(filters.reduced_by_kernel(truth, kernel, 1)), scale)
    low = rounded(low + draws.uniform(count, 1, 15) * draws.normal(*low.shape))
    return compressed_anywhere(low, draws.uniform(count, 30, 96), draws)


def _lens(truth: Tensor, scale: int, draws: Draws) -> Tensor:
    return through_lenses(truth, scale, draws)[0]


def _camera(truth: Tensor, scale: int, draws: Draws) -> Tensor:
    """Optics, sensor noise, then a camera's processing. Some samples have no fault at all."""
    count, views = len(truth), truth.shape[2]
    softness = (0.08 + 0.42 * draws.uniform(count, 0, 1) ** 1.3) * scale
    across, down = (softness * draws.uniform(count, 0.88, 1.12, views=views) for _ in range(2))  # lenses differ
    low = filters.reduced_by_sensor(truth, across, down, scale)
    if len(at := draws.some(count, 0.08)):  # reduced in software, from a larger sensor
        low[at] = filters.reduced_bicubic(truth[at], scale)
    low = low + _sensor_noise(low, draws)
    if len(at := draws.some(count, 0.15)):
        # A camera sharpens to make up for its own blur, and often past it.
        amount = draws.uniform(len(at), 0.3, 2.5) * softness[at] / scale
        low[at] = filters.sharpened(low[at], amount, draws.uniform(len(at), 0.7, 1.3))
    low = rounded(low)
    if len(at := draws.some(count, 0.45)):
        chroma_alone = draws.chance(len(at), 0.25)
        quality = draws.uniform(len(at), LEAST_QUALITY, 98).masked_fill(chroma_alone, 100)
        low[at] = compressed_anywhere(low[at], quality, draws)
    if len(at := draws.some(count, 0.08)):
        low[at] = filters.reduced_bicubic(truth[at], scale)
    return low


def _sensor_noise(low: Tensor, draws: Draws) -> Tensor:
    count = len(low)
    noise = draws.normal(*low.shape)
    if len(at := draws.some(count, 0.5)):  # demosaicing spreads noise over neighbours and colours
        shared = draws.uniform(len(at), 0, 1.2).clamp(max=1)
        mixed = (1 - shared).sqrt() * noise[at] + shared.sqrt() * draws.normal(
            len(at), *low.shape[1:3], 1, *low.shape[4:]
        )
        noise[at] = filters.blurred(mixed, draws.uniform(len(at), 0.25, 0.7))
    is_grey = (low[:, 0, 0, 1:] == low[:, 0, 0, :1]).flatten(1).all(1)
    noise = torch.where(is_grey.view(-1, 1, 1, 1, 1, 1), noise[..., :1, :, :], noise)
    strength = MOST_NOISE * draws.uniform(count, -0.15, 1).clamp(min=0) ** 1.8
    # After a tone curve, shot noise is about even. Read noise makes shadows worse, and a linear sensor highlights.
    tilt = draws.uniform(count, -0.45, 0.45) * draws.chance(count, 0.5)
    return noise * strength * (tilt * ((low.clamp(min=0) + 30) / 140).log()).exp()


_KINDS: dict[str, Callable[[Tensor, int, Draws], Tensor]] = {
    "bicubic": _bicubic,
    "track3": _track3,
    "camera": _camera,
    "lens": _lens,
}
