"""Depth and motion for flat crops: a photograph becomes a pair, and a picture a sequence.

The crops arrive moved by whole pixels. This adds the fractions, slants and zooms, and cut-outs in front.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from twinsr.train.data.draws import Draws

_EDGE_SHARPNESS = 24.0
_CUT_OUT_SHARE = 0.5


def with_depth_and_motion(pictures: Tensor, shifts: Tensor, is_flat: Tensor, draws: Draws) -> Tensor:
    """`pictures` are (samples, frames, views, 3, H, W) and `shifts` (samples, frames, views, 2): how far across and
    down each was cut from its sample's first. `is_flat` marks the samples whose views are one photograph.
    """
    count, frames, views, _, height, width = pictures.shape
    y = torch.arange(height, device=draws.device)[:, None] - (height - 1) / 2
    x = torch.arange(width, device=draws.device) - (width - 1) / 2
    is_flat = is_flat.view(-1, 1, 1, 1, 1, 1)
    is_right = torch.arange(views, device=draws.device).view(-1, 1, 1, 1)
    across, down = (part * is_right * is_flat for part in _disparity(count, x, y, draws))
    if frames > 1:
        moved_across, moved_down = _motion(shifts, x, y, draws)
        across, down = across + moved_across, down + moved_down
    places = torch.cat(torch.broadcast_tensors(x + across, y + down), 3)

    shots = pictures.flatten(1, 2)
    shots[:, 1:] = _sampled(shots[:, 1:], places.flatten(1, 2)[:, 1:], "bicubic")
    outlines = _outlines(count, height, width, draws).expand(-1, frames, views, -1, -1, -1)
    masks = _sampled(outlines.flatten(1, 2), (places + shifts[..., None, None]).flatten(1, 2), "bilinear")
    masks = (masks.unflatten(1, (frames, views)) + 0.5).clamp(0, 1) * (is_flat & draws.chance(count, _CUT_OUT_SHARE))
    layered = pictures.lerp(pictures.roll(1, 0), masks.roll(1, 0))
    # Each exposure has noise of its own, or the other views would give away the truth's.
    return layered + draws.normal(count, frames, views, 1, height, width) * draws.uniform(count, 0, 1) ** 2 * 2


def _disparity(count: int, x: Tensor, y: Tensor, draws: Draws) -> tuple[Tensor, Tensor]:
    """A slanted, bumpy surface; sometimes a floor, whose disparity grows quickly downwards."""
    size = len(y), len(x)
    floor = draws.chance(count, 0.2) * draws.uniform(count, 0.1, 0.4)
    slant = 4 * draws.uniform(count, -0.3, 0.3) ** 3 * x + (draws.uniform(count, -0.03, 0.03) + floor) * y
    bumps = 4 * draws.uniform(count, 0, 1) ** 2 * _field(count, size, 96, draws)
    ripples = 2 * draws.uniform(count, 0, 1) ** 3 * _field(count, size, 20, draws)
    rise = draws.uniform(count, -0.6, 0.6) * draws.chance(count, 0.4)
    return draws.uniform(count, -0.5, 0.5) + slant + bumps + ripples, rise


def _motion(shifts: Tensor, x: Tensor, y: Tensor, draws: Draws) -> tuple[Tensor, Tensor]:
    """Shake, zoom, roll and parallax that build up from frame to frame. Some cameras stand quite still."""
    count, frames = shifts.shape[:2]
    time = torch.arange(frames, device=draws.device).view(-1, 1, 1, 1, 1)
    is_still = (shifts[:, :, 0] == 0).flatten(1).all(1).view(-1, 1, 1, 1, 1, 1) & draws.chance(count, 0.6)
    zoom = 0.06 * draws.uniform(count, -1, 1) ** 3 * draws.chance(count, 0.6)
    roll = 0.03 * draws.uniform(count, -1, 1) ** 3 * draws.chance(count, 0.5)
    # Among branches and railings, neighbouring pixels move differently, and the more so the faster the camera goes.
    speed = (shifts[:, -1, 0] - shifts[:, 0, 0]).float().norm(dim=-1).view(-1, 1, 1, 1, 1, 1) / (frames - 1)
    clutter = (0.2 + 0.04 * speed + 20 * zoom.abs()) * draws.uniform(count, 0, 1) ** 2 * draws.chance(count, 0.5)
    moves = []
    for turned in (zoom * x - roll * y, zoom * y + roll * x):
        parallax = 1.5 * draws.uniform(count, 0, 1) ** 3 * _field(count, (len(y), len(x)), 64, draws)
        parallax = parallax + clutter.clamp(max=0.8) * _field(count, (len(y), len(x)), 20, draws)
        shake = draws.uniform(count, -0.5, 0.5, frames=frames) * (time > 0)
        moves.append((time * (turned + parallax) + shake) * ~is_still)
    return moves[0], moves[1]


def _outlines(count: int, height: int, width: int, draws: Draws) -> Tensor:
    """Positive inside a cut-out, and about a pixel to each unit at its edge. Some are thin, like wires and poles."""
    rough = 1.5 * draws.uniform(count, 0, 1) ** 2 * _field(count, (height, width), 24, draws)
    field = (_field(count, (height, width), 128, draws) + rough - draws.uniform(count, 0, 1)) * _EDGE_SHARPNESS
    return torch.where(draws.chance(count, 0.25), draws.uniform(count, 0.5, 4) - 2 * field.abs(), field)


def _field(count: int, size: tuple[int, int], cell: int, draws: Draws) -> Tensor:
    """Smooth noise of unit spread, which changes over `cell` pixels."""
    coarse = draws.normal(count, 1, size[0] // cell + 2, size[1] // cell + 2)
    smooth = F.interpolate(coarse, (size[0] // 4, size[1] // 4), mode="bicubic", align_corners=True)
    return F.interpolate(smooth, size, mode="bilinear", align_corners=True)[:, None, None]


def _sampled(pictures: Tensor, places: Tensor, mode: str) -> Tensor:
    """(samples, shots, C, H, W), read at (samples, shots, 2, H, W) pixels across and down from the middle."""
    height, width = pictures.shape[-2:]
    grid = torch.stack([places[:, :, 0] * (2 / width), places[:, :, 1] * (2 / height)], -1).flatten(0, 1)
    return F.grid_sample(pictures.flatten(0, 1), grid, mode, "reflection", align_corners=False).view(pictures.shape)
