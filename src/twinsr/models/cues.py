"""What a frame says of its own noise, blur and compression, measured with nothing to learn.

A small network sees too little at once to tell noise from texture. Over a wide area, noise is the floor under the
finest detail, blur is that detail against the next octave's, and JPEG is chroma with no detail at all.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

CUE_CHANNELS = 12
CELL, AREA_CELL = 4, 8
"""Pixels that share their local cues, and those of the area around them."""
_AREA = 7
REACH = AREA_CELL * (_AREA // 2 + 1) + 2
_GAIN = 16.0  # keeps a squared tenth of a level above fp16's floor, and a squared 255 under its ceiling
_FLOOR = 0.06 * (_GAIN / 255) ** 2
OPPONENT_COLOURS = ((1 / 3, 1 / 3, 1 / 3), (0.5, 0.0, -0.5), (-0.25, 0.5, -0.25))


class Cues(nn.Module):
    colours: Tensor
    finest: Tensor
    pooled: Tensor

    def __init__(self) -> None:
        super().__init__()
        curvature = torch.tensor([1.0, -2, 1])
        # Brightness and chroma in each of two octaves, from the three colours in each.
        pooled = torch.block_diag(*[torch.tensor([[1, 0, 0], [0, 0.5, 0.5]])] * 2)
        kernels = {
            "colours": torch.tensor(OPPONENT_COLOURS)[..., None, None] * _GAIN,
            "finest": (torch.outer(curvature, curvature) / 6).repeat(3, 1, 1, 1),
            "pooled": pooled[..., None, None],
        }
        for name, kernel in kernels.items():
            self.register_buffer(name, kernel, persistent=False)

    def forward(self, picture: Tensor) -> Tensor:
        """From (N, 3, H, W) in [0, 1] to (N, CUE_CHANNELS, H / CELL, W / CELL), at about unit spread."""
        full = F.conv2d(picture, self.colours)
        half = F.avg_pool2d(full, 2)
        octaves = torch.cat([self._energy(full, CELL), self._energy(half, CELL // 2)], 1)
        energy = F.conv2d(octaves, self.pooled) + _FLOOR
        local = energy.log()
        # The mean of an inverse is ruled by the quietest cells.
        area = F.avg_pool2d(torch.cat([energy.rsqrt(), local], 1), AREA_CELL // CELL)
        area = F.avg_pool2d(area, _AREA, 1, _AREA // 2, count_include_pad=False)
        area = torch.cat([-2 * area[:, :4].log(), area[:, 4:]], 1)
        logs = torch.cat([F.interpolate(area, scale_factor=float(AREA_CELL // CELL)), local[:, :3]], 1)
        brightness = F.avg_pool2d(half[:, :1], CELL // 2)
        return torch.cat([(logs + 5.5) / 3, brightness * (3 / _GAIN) - 1.35], 1)

    def _energy(self, planes: Tensor, cell: int) -> Tensor:
        detail = F.conv2d(F.pad(planes, (1, 1, 1, 1), mode="replicate"), self.finest, groups=3)
        return F.avg_pool2d(detail * detail, cell)
