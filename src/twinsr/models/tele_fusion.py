"""The network that decides what an enlarged wide frame takes from its aligned tele.

It is a filter of differences, with no bias, whose taps depend on the local pattern and on a guide. So it adds nothing
where the two agree, and can mend a misalignment of a fraction of a pixel, which no mask could.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from twinsr.models.gated_stage import Stage

_GUIDE_FEATURES, _STAGES = 16, 2
_LEVELS = 4.0  # grey levels to a feature's unit


class TeleFusion(nn.Module):
    def __init__(self, scale: int, fine: int, coarse: int, guides: int) -> None:
        """The counts are those of the maps that `forward` takes."""
        super().__init__()
        self.scale, width = scale, 32
        self.fine = nn.Conv2d(fine, width, 3 * scale, scale, scale, bias=False)
        self.coarse = nn.Conv2d(coarse, width, 3, padding=1, bias=False)
        self.reader = nn.Sequential(
            nn.Conv2d(guides, _GUIDE_FEATURES, 3, padding=1),
            nn.SiLU(),
            nn.Conv2d(_GUIDE_FEATURES, _GUIDE_FEATURES, 1),
            nn.SiLU(),
        )
        self.stages = nn.ModuleList(
            Stage(width, 1, nn.Conv2d(_GUIDE_FEATURES, width, 1), False) for _ in range(_STAGES)
        )
        self.gate = nn.Conv2d(_GUIDE_FEATURES, width, 1)
        self.out = nn.Conv2d(width, scale**2, 3, padding=1, bias=False)
        self.out.weight.data *= 0.1
        # At x4 a cell's differences would fill the features, so they also have a way round.
        self.takes = nn.Conv2d(_GUIDE_FEATURES, scale**2, 1) if scale > 2 else None

    def forward(self, fine: Tensor, coarse: Tensor, guides: Tensor) -> Tensor:
        """What to add to the luma, in grey levels. `fine` and the result are on the output's grid."""
        told = self.reader(guides.contiguous(memory_format=torch.channels_last))
        x = F.conv2d(fine, self.fine.weight / _LEVELS, None, self.scale, self.scale)
        x = x + F.conv2d(coarse, self.coarse.weight / _LEVELS, padding=1)
        for stage in self.stages:
            x = stage(x.contiguous(memory_format=torch.channels_last), told)
        cells = F.conv2d(x * self.gate(told).sigmoid(), self.out.weight * (2 * _LEVELS), padding=1)
        if self.takes:
            cells = cells + F.pixel_unshuffle(fine[:, :1], self.scale) * self.takes(told).sigmoid()
        return F.pixel_shuffle(cells, self.scale)
