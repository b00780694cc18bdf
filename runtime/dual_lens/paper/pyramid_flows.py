"""The slides' other flow networks, made compact. Both work from coarse to fine, and begin at zero flow."""

from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from twinsr.models.layers import centred
from twinsr.runtime.dual_lens.paper.flow_network import warp

_SEARCH_RADIUS = 3


class Spynet(nn.Module):
    """SPyNet (Ranjan and Black, 2017): at each of five sizes, a small network corrects the flow so far."""

    def __init__(self) -> None:
        super().__init__()
        self.levels = nn.ModuleList(_flow_head((8, 16, 32, 16, 16), kernel=5) for _ in range(5))

    def forward(self, wide: Tensor, tele: Tensor) -> Tensor:
        pyramid = [(centred(wide), centred(tele))]
        for _ in self.levels[1:]:
            pyramid.append((F.avg_pool2d(pyramid[-1][0], 2), F.avg_pool2d(pyramid[-1][1], 2)))
        flow = torch.zeros_like(pyramid[-1][0][:, :2])
        for level, (moving, fixed) in zip(self.levels, reversed(pyramid), strict=True):
            flow = _resized(flow, fixed)
            flow = flow + level(torch.cat([fixed, warp(moving, flow), flow], 1))
        return flow


class Pwcnet(nn.Module):
    """PWC-Net (Sun and others, 2018): a feature pyramid, warping, cost volumes and a dilated context network.

    As in the original, the flow is found at a quarter of the size and then enlarged.
    """

    def __init__(self) -> None:
        super().__init__()
        widths, costs = (3, 16, 32, 48, 64), (2 * _SEARCH_RADIUS + 1) ** 2
        self.pyramid = nn.ModuleList(
            nn.Sequential(*_layer(inputs, outputs, stride=2), *_layer(outputs, outputs))
            for inputs, outputs in pairwise(widths)
        )
        self.estimators = nn.ModuleList(_flow_head((costs + width + 2, 64, 48, 32)) for width in widths[:1:-1])
        self.context = _flow_head((widths[2] + 2, 32, 32, 32, 32), dilations=(1, 2, 4, 8))

    def forward(self, wide: Tensor, tele: Tensor) -> Tensor:
        x, levels = centred(torch.cat([wide, tele])), []
        for stage in self.pyramid:
            levels.append((x := stage(x)).float().chunk(2))
        flow = torch.zeros_like(levels[-1][0][:, :2])
        for estimator, (moving, fixed) in zip(self.estimators, reversed(levels), strict=False):
            flow = _resized(flow, fixed)
            flow = flow + estimator(torch.cat([cost_volume(warp(moving, flow), fixed), fixed, flow], 1))
        return _resized(flow + self.context(torch.cat([fixed, flow], 1)), wide)


def cost_volume(moving: Tensor, fixed: Tensor) -> Tensor:
    """The cosine between each feature of `fixed` and those around its place in `moving`, row by row."""
    moving, fixed = F.normalize(moving, dim=1), F.normalize(fixed, dim=1)
    around = F.unfold(moving, 2 * _SEARCH_RADIUS + 1, padding=_SEARCH_RADIUS)
    return (around.view(*fixed.shape[:2], -1, *fixed.shape[2:]) * fixed[:, :, None]).sum(1)


def _layer(inputs: int, outputs: int, kernel: int = 3, stride: int = 1, dilation: int = 1) -> list[nn.Module]:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2 * dilation, dilation)
    nn.init.kaiming_normal_(conv.weight, 0.1)
    return [conv, nn.LeakyReLU(0.1, inplace=True)]


def _flow_head(widths: tuple[int, ...], kernel: int = 3, dilations: tuple[int, ...] = ()) -> nn.Module:
    steps = zip(pairwise(widths), dilations or (1,) * (len(widths) - 1), strict=True)
    layers = [part for pair, dilation in steps for part in _layer(*pair, kernel, dilation=dilation)]
    last = nn.Conv2d(widths[-1], 2, kernel, padding=kernel // 2)
    for weight in last.parameters():
        nn.init.zeros_(weight)
    return nn.Sequential(*layers, last)


def _resized(flow: Tensor, like: Tensor) -> Tensor:
    """Flow is in pixels, so it grows with the picture."""
    return F.interpolate(flow, like.shape[2:], mode="bilinear") * (like.shape[3] / flow.shape[3])
