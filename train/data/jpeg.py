"""What 4:2:0 chroma and baseline JPEG do to (samples, frames, views, 3, H, W) grey levels."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from twinsr.train.data.draws import Draws
from twinsr.train.data.filters import rounded

_MACROBLOCK = 16
_TO_YCBCR = np.array([(0.299, 0.587, 0.114), (-0.168736, -0.331264, 0.5), (0.5, -0.418688, -0.081312)])
# The quantisation tables of ITU-T T.81, annex K.
_LUMA_STEPS = np.array(
    [
        (16, 11, 10, 16, 24, 40, 51, 61),
        (12, 12, 14, 19, 26, 58, 60, 55),
        (14, 13, 16, 24, 40, 57, 69, 56),
        (14, 17, 22, 29, 51, 87, 80, 62),
        (18, 22, 37, 56, 68, 109, 103, 77),
        (24, 35, 55, 64, 81, 104, 113, 92),
        (49, 64, 78, 87, 103, 121, 120, 101),
        (72, 92, 95, 98, 112, 100, 103, 99),
    ],
    float,
)
_CHROMA_STEPS = np.pad(
    np.array([(17, 18, 24, 47), (18, 21, 26, 66), (24, 26, 56, 99), (47, 66, 99, 99)], float),
    (0, 4),
    constant_values=99,
)
_DCT = np.cos(np.outer(np.arange(8), np.arange(8) + 0.5) * np.pi / 8) / np.sqrt([8, *[4] * 7])[:, None]


def compressed_anywhere(pictures: Tensor, quality: Tensor, draws: Draws) -> Tensor:
    """Blocks lie on even pixels of a frame, and of a tile; a cropped or shifted frame has them anywhere."""
    top, left = draws.host.integers(16, size=2) // (step := 2 if draws.host.random() < 0.85 else 1) * step
    return rounded(compressed(pictures, quality, draws, (int(top), int(left))))


def compressed(pictures: Tensor, quality: Tensor, draws: Draws, corner: tuple[int, int] = (0, 0)) -> Tensor:
    """Quality 100 leaves little but the halved chroma. `corner` is where the pictures begin within a macroblock."""
    (top, left), (height, width) = corner, pictures.shape[-2:]
    edges = (left, -(width + left) % _MACROBLOCK, top, -(height + top) % _MACROBLOCK)
    planes = _mixed(F.pad(pictures.flatten(0, 2), edges, mode="replicate") - 128, draws.tensor(_TO_YCBCR))
    percent = torch.where(quality < 50, 5000 / quality, 200 - 2 * quality).expand(*pictures.shape[:3], 1, 1, 1)
    luma = _quantised(planes[:, :1], _LUMA_STEPS, percent, draws)
    chroma = _quantised(F.avg_pool2d(planes[:, 1:], 2), _CHROMA_STEPS, percent, draws)
    # Picture decoders interpolate chroma; most video paths repeat it.
    repeats = (draws.chance(len(pictures), 0.3)).expand_as(percent).flatten(0, 2)
    repeated, smooth = (F.interpolate(chroma, scale_factor=2, mode=mode) for mode in ("nearest", "bilinear"))
    chroma = torch.where(repeats, repeated, smooth)
    colours = _mixed(torch.cat([luma, chroma], 1), draws.tensor(np.linalg.inv(_TO_YCBCR))) + 128
    return colours[..., top : top + height, left : left + width].unflatten(0, pictures.shape[:3])


def _quantised(planes: Tensor, table: np.ndarray, percent: Tensor, draws: Draws) -> Tensor:
    steps = (draws.tensor(table.ravel()) * percent.reshape(-1, 1, 1, 1, 1) / 100 + 0.5).floor().clamp(1, 255)
    transform = draws.tensor(np.kron(_DCT, _DCT))
    blocks = F.pixel_unshuffle(planes[:, :, None], 8).movedim(2, -1)
    restored = ((blocks @ transform.T / steps).round() * steps) @ transform
    return F.pixel_shuffle(restored.movedim(-1, 2), 8)[:, :, 0]


def _mixed(planes: Tensor, matrix: Tensor) -> Tensor:
    return (matrix @ planes.flatten(2)).view(planes.shape)
