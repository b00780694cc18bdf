"""The edge networks' unit: a few gated convolutions under one norm."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

_ENERGY_FLOOR = 1e-3


class Stage(nn.Module):
    """Residual blocks whose 3x3 filters are weighed by the local pattern, whatever its contrast."""

    def __init__(self, width: int, blocks: int, guide: nn.Conv2d, bias: bool) -> None:
        super().__init__()
        self.filters, self.gates, self.outs = (
            nn.ModuleList(nn.Conv2d(width, width, side, padding=side // 2, bias=biased) for _ in range(blocks))
            for side, biased in ((3, bias), (1, True), (1, bias))
        )
        for out in self.outs:
            out.get_parameter("weight").data *= 0.3
        # The first block is also scaled by the phase, since undoing aliasing is a product with it; and by any cues.
        self.phase_gate = guide
        nn.init.ones_(self.phase_gate.get_parameter("bias"))

    def forward(self, x: Tensor, guide: Tensor) -> Tensor:
        pattern = x * _inverse_rms(x)
        for index, (filters, gate, out) in enumerate(zip(self.filters, self.gates, self.outs, strict=True)):
            hidden = filters(x) * gate(pattern)
            x = x + out(hidden if index else hidden * self.phase_gate(guide))
        return x


def _inverse_rms(x: Tensor) -> Tensor:
    """Over each pixel's channels. Convolutions sum and spread it, which keeps a runtime in its own memory layout."""
    mean = x.new_full((1, x.shape[1], 1, 1), 1 / x.shape[1])
    return F.conv2d((F.conv2d(x * x, mean) + _ENERGY_FLOOR).rsqrt(), torch.ones_like(mean).transpose(0, 1))
