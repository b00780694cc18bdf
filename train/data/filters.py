"""Filters on (samples, frames, views, 3, H, W) grey levels, each sample with its own strength."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from twinsr.models.devices import to_device
from twinsr.resize import bicubic_taps

REACH = 3
"""Input pixels that a reducing kernel reads on each side of its block."""


def rounded(levels: Tensor) -> Tensor:
    """Halves go up, as MATLAB's do."""
    return (levels + 0.5).floor_().clamp_(0, 255)


def gaussian_taps(sigma: Tensor, reach: int) -> Tensor:
    """A row of 2 * `reach` + 1 taps for each sigma, on the last axis."""
    offsets = torch.arange(-reach, reach + 1, device=sigma.device)
    return (-((offsets / sigma) ** 2) / 2).softmax(-1)


def blurred(pictures: Tensor, sigma: Tensor, reach: int = 2) -> Tensor:
    taps = gaussian_taps(sigma, reach)
    return _convolved(_convolved(_mirrored(pictures, reach), taps.mT), taps)


def sharpened(pictures: Tensor, amount: Tensor, radius: Tensor) -> Tensor:
    """An unsharp mask on brightness, as cameras apply it."""
    grey = pictures.mean(-3, keepdim=True)
    return pictures + amount * (grey - blurred(grey, radius))


def reduced_bicubic(pictures: Tensor, scale: int) -> Tensor:
    """MATLAB's, to the bit: rows and then columns, rounded after each."""
    taps = to_device(torch.tensor(bicubic_taps(scale), dtype=torch.float32), pictures.device)[None]
    padded = _mirrored(pictures, (taps.shape[1] - scale) // 2)
    return rounded(_convolved(rounded(_convolved(padded, taps.mT, (scale, 1))), taps, (1, scale)))


def reduced_by_sensor(pictures: Tensor, across: Tensor, down: Tensor, scale: int) -> Tensor:
    """Gaussian optics of these sigmas, in full-size pixels, then the mean over each sensor pixel's area."""
    reach = REACH * scale // 2
    spread = [gaussian_taps(sigma, reach) for sigma in (across, down)]
    columns, rows = (F.pad(taps, (scale - 1,) * 2).unfold(-1, scale, 1).mean(-1) for taps in spread)
    return _convolved(_convolved(_mirrored(pictures, reach), rows.mT, (scale, 1)), columns, (1, scale))


def ellipse(first: Tensor, second: Tensor, angle: Tensor, taps: int) -> Tensor:
    """A Gaussian kernel of these two sigmas, turned by `angle`."""
    x = torch.arange(taps, device=angle.device) - (taps - 1) / 2
    along, across = x * angle.cos() + x[:, None] * angle.sin(), x[:, None] * angle.cos() - x * angle.sin()
    return (-((along / first) ** 2 + (across / second) ** 2) / 2).flatten(-2).softmax(-1).view_as(along)


def reduced_by_kernel(pictures: Tensor, kernel: Tensor, scale: int) -> Tensor:
    """The kernel is centred on each block of `scale` pixels. With scale 1 it only blurs."""
    return _convolved(_mirrored(pictures, (kernel.shape[-1] - scale) // 2), kernel, (scale, scale))


def demosaiced(pictures: Tensor, by_differences: Tensor) -> Tensor:
    """Through a Bayer mosaic and back: bilinearly, or where `by_differences` holds, by colour differences."""
    sites = torch.zeros(pictures.shape[-3:], device=pictures.device)
    for colour, top, left in ((0, 0, 0), (1, 0, 1), (1, 1, 0), (2, 1, 1)):
        sites[colour, top::2, left::2] = 1
    square, cross = np.outer((1, 2, 1), (1, 2, 1)), np.array([(0, 1, 0), (1, 4, 1), (0, 1, 0)])
    kernels = to_device(torch.tensor(np.stack([square, cross, square]) / 4, dtype=torch.float32), pictures.device)

    def spread(planes: Tensor) -> Tensor:
        return _convolved(F.pad(planes * sites, (1,) * 4), kernels)

    bilinear, mosaic = spread(pictures), (pictures * sites).sum(-3, keepdim=True)
    curvature = mosaic - sum(mosaic.roll(step, axis) for step in (2, -2) for axis in (-2, -1)) / 4
    green = bilinear[..., 1:2, :, :] + (1 - sites[1]) * curvature / 2
    return torch.where(by_differences, green + spread(pictures - green), bilinear)


def _convolved(pictures: Tensor, kernels: Tensor, stride: tuple[int, int] = (1, 1)) -> Tensor:
    """Unpadded. The kernels' leading axes broadcast over the pictures'."""
    leading = pictures.shape[:-2]
    weights = kernels.expand(*leading, -1, -1).reshape(-1, 1, *kernels.shape[-2:])
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):  # TF32 would round the taps
        planes = F.conv2d(pictures.reshape(1, -1, *pictures.shape[-2:]), weights, stride=stride, groups=len(weights))
    return planes.view(*leading, *planes.shape[-2:])


def _mirrored(pictures: Tensor, reach: int) -> Tensor:
    """The edge pixel is repeated, as in MATLAB."""
    for axis in (-2, -1):
        side = pictures.shape[axis]
        for start in range(0, reach, side):  # once, unless the picture is smaller than the kernel
            step = min(side, reach - start)
            before, after = pictures.narrow(axis, 0, step), pictures.narrow(axis, -step, step)
            pictures = torch.cat([before.flip(axis), pictures, after.flip(axis)], axis)
    return pictures
