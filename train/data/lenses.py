"""Wide cameras for dual-lens backbones to train on, and what adaptation would measure of each."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from twinsr.models.hyper_lens import camera_traits
from twinsr.train.data import filters
from twinsr.train.data.draws import Draws
from twinsr.train.data.filters import REACH, rounded
from twinsr.train.data.jpeg import compressed_anywhere

_UNKNOWN_SHARE = 0.08


def through_lenses(truth: Tensor, scale: int, draws: Draws) -> tuple[Tensor, Tensor]:
    """The inputs, and each sample's traits: any blur, and sometimes noise or JPEG."""
    count = len(truth)
    kernel, measured = _kernels(count, scale, draws)
    noise = 13 * draws.uniform(count, 0, 1) ** 2 * draws.chance(count, 0.45)
    low = filters.reduced_by_kernel(truth, kernel, scale)
    low = rounded(low + noise * draws.normal(*low.shape))
    quality = torch.zeros_like(noise)
    if len(at := draws.some(count, 0.3)):
        quality[at] = 98 - 68 * draws.uniform(len(at), 0, 1) ** 1.5
        low[at] = compressed_anywhere(low[at], quality[at], draws)
    measured_noise = (noise * draws.uniform(count, 0.8, 1.2) + draws.uniform(count, -0.4, 0.4)).clamp(min=0)
    traits = camera_traits(measured.flatten(0, 3), scale, measured_noise.flatten(), quality.flatten())
    return low, traits * ~draws.chance(count, _UNKNOWN_SHARE).view(-1, 1)


def _kernels(count: int, scale: int, draws: Draws) -> tuple[Tensor, Tensor]:
    """Each camera's own, and a fit to it, whose width is a little off and which finds only part of its irregularity."""
    # The larger the scale, the more of a lens's blur lies within an input pixel.
    first, second = (scale * (0.1 + 1.05 * draws.uniform(count, 0, 1) ** (scale / 2)) for _ in range(2))
    second = torch.where(draws.chance(count, 0.35), first, second.lerp(first, draws.uniform(count, 0, 0.5)))
    angle = draws.uniform(count, 0, math.pi)
    sharpening = draws.uniform(count, 0, 0.6) * draws.chance(count, 0.12)
    shape = (count, 1, 1, 1, *[(2 * REACH + 1) * scale] * 2)
    roughness = draws.uniform(count, 0, 0.3).clamp(max=0.15) * draws.chance(count, 0.5)
    found, missed = (roughness * draws.normal(*shape).clamp(-2, 2) for _ in range(2))
    seen = draws.uniform(count, 0, 1) ** 0.5

    def kernel(error: Tensor | float, irregularity: Tensor) -> Tensor:
        narrow, wide = (
            filters.ellipse((first * error).hypot(halo), (second * error).hypot(halo), angle, shape[-1])
            for halo in (torch.zeros_like(first), torch.full_like(first, 0.8 * scale))
        )
        narrow = F.normalize((narrow * (1 + irregularity)).flatten(-2), 1, -1).view(shape)
        return narrow + sharpening * (narrow - wide)

    own = kernel(1, seen.sqrt() * found + (1 - seen).sqrt() * missed)
    return own, kernel(1 + 0.04 * draws.uniform(count, -1, 1), seen.sqrt() * found)
