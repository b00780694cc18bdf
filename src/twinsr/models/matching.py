"""Where each pixel lies in the other view, to a fraction of a pixel, by block matching with nothing to learn.

A second view helps because it samples the scene between the first one's pixels. What it adds is the difference
between the aligned views, and how to read that difference depends on the phase of their grids. A small network takes
hours to find this out and a few fixed filters state it, so it is handed both.
"""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from twinsr.description import Size
from twinsr.models.regions import FullPrecision, OtherView, without_autocast

EVIDENCE_CHANNELS, PHASE_CHANNELS = 9, 4
"""With the colours, 12 channels: ONNX Runtime takes its fast layout only for a multiple of four."""
_DISPARITIES = range(-8, 40)
"""In cells of `stride` pixels. Converging cameras give negative ones."""
_GAIN = 16.0  # keeps squared differences of one grey level above fp16's floor
_FLAT = 1e-7 * _GAIN**2
_TAPS = range(-2, 4)
_SPARE = 3
"""Past this many columns outside a view, every tap reads its edge."""
_TRUST = (0.01, 0.1)
"""A strict and a lenient confidence: the mismatch, as a share of local detail, at which each falls to a half."""


class Match(NamedTuple):
    """For each pixel of one view. All are (N, channels, H, W)."""

    column: Tensor
    """The other view's column at or before the match."""
    fraction: Tensor
    """How far past that column the match lies."""
    phase: Tensor
    """Confidence, and the fraction's cosine and sine weighted by it."""
    evidence: Tensor
    """The aligned views' difference and the view's own detail, each weighted by the phase."""


class Matcher(nn.Module):
    def __init__(self, stride: int) -> None:
        """With a stride, the search runs on a picture reduced by it, and is then refined at full size."""
        super().__init__()
        self.stride, self.fp32 = stride, FullPrecision()
        self.other_views = nn.ModuleList(map(OtherView, (0, 1)))
        count = len(_DISPARITIES)
        filters = {
            "grey": torch.full((1, 3, 1, 1), _GAIN / 3),
            "detail": detail_kernel()[None, None],
            # Matching ignores the highest frequencies, which are aliased and differ between the views.
            "smooth": triangle(3)[None, None, None],
            "slope": torch.tensor([1.0, -8, 0, 8, -1])[None, None, None] / 12,
            "near": torch.outer(triangle(3), triangle(5))[None, None],
            "window": torch.outer(triangle(5), triangle(7))[None, None],
            "window_down": triangle(5)[:, None].repeat(count, 1, 1, 1),
            "window_across": triangle(7).repeat(count, 1, 1, 1),
            # Output k is the other row, moved by k, less this row.
            "differences": torch.stack([torch.eye(count), -torch.eye(count)[:1].expand(count, -1)], 1)[:, :, None],
            "lanczos": _lanczos_polynomials(),
        }
        for name, kernel in filters.items():
            self.register_buffer(name, kernel.contiguous(), persistent=False)

    @property
    def reach(self) -> Size:
        """How far away a pixel can be and still affect a match."""
        refining = (self.stride > 1) * 8
        return Size(self.stride * (_DISPARITIES.stop + 6) + 9 + refining, self.stride * 4 + 3 + refining // 2)

    def forward(self, left: Tensor, right: Tensor) -> tuple[Match, Match]:
        """The views are (N, 3, H, W) in [0, 1]."""
        with without_autocast(left):
            greys = [self._filtered(view, "grey") for view in (left, right)]
            left_match = self._match(greys[0], self.other_views[0](greys[1]), 1 - _DISPARITIES.stop)
            right_match = self._match(greys[1], self.other_views[1](greys[0]), _DISPARITIES.start)
        return left_match, right_match

    def _key(self, grey: Tensor) -> Tensor:
        """What the search compares."""
        reduced = F.avg_pool2d(grey, self.stride) if self.stride > 1 else grey
        return self._filtered(self._filtered(reduced, "detail"), "smooth")

    def _search(self, own: Tensor, other: Tensor, first: int) -> Tensor:
        """The best offset from `first` on, by windowed squared difference and a parabola through the least."""
        count = len(_DISPARITIES)
        rows = torch.cat([F.pad(other, (-first, first + count - 1)), F.pad(own, (0, count - 1))], 1)
        differences = F.conv2d(rows.contiguous(memory_format=torch.channels_last), self.get_buffer("differences"))
        costs = F.conv2d(differences * differences, self.get_buffer("window_down"), padding=(2, 0), groups=count)
        costs = F.conv2d(costs, self.get_buffer("window_across"), padding=(0, 3), groups=count).permute(0, 2, 3, 1)
        best = costs.argmin(-1, keepdim=True).clamp(1, count - 2)
        around = costs.gather(-1, best + torch.arange(-1, 2, device=own.device)).permute(0, 3, 1, 2)

        def vertex(around: Tensor) -> Tensor:
            before, least, after = (around[:, n : n + 1] for n in range(3))
            bend = (2 * (before + after - 2 * least)).clamp(min=1e-7)
            return best.permute(0, 3, 1, 2) + first + ((before - after) / bend).clamp(-0.5, 0.5)

        return self.fp32(vertex, around)

    def _match(self, own: Tensor, other: Tensor, first: int) -> Match:
        offset = self._search(self._key(own), self._key(other), first)
        column, *rest = self.fp32(self._weighed, offset, own, other, self._filtered(own, "detail"))
        return Match(column, *(part.to(own.dtype) for part in rest))

    def _weighed(self, offset: Tensor, own: Tensor, other: Tensor, detail: Tensor) -> Match:
        # Lanczos interpolation between each pixel and the next is a cubic, whose four coefficients are filters.
        padded = F.pad(other, (_SPARE - _TAPS.start, _SPARE + _TAPS.stop - 1, 0, 0), mode="replicate")
        cubics = F.conv2d(padded, self.get_buffer("lanczos").to(other.dtype))
        if self.stride > 1:
            offset = F.interpolate(offset * self.stride, scale_factor=float(self.stride))
            # One Lucas-Kanade step.
            slope = self._filtered(self._filtered(detail, "slope"), "smooth")
            residual = self._filtered(self._difference(offset, own, cubics)[2], "smooth")
            step = self._filtered(slope * residual, "window") / (self._filtered(slope * slope, "window") + 100 * _FLAT)
            offset = offset + step.clamp(-0.7, 0.7)
        column, fraction, difference = self._difference(offset, own, cubics)
        low = self._filtered(difference, "smooth")
        mismatch, energy = self._filtered(low * low, "near"), self._filtered(detail * detail, "near")
        strict, lenient = ((share * energy + _FLAT) / (share * energy + _FLAT + mismatch) for share in _TRUST)
        angle = 2 * math.pi * fraction
        cos, sin = angle.cos(), angle.sin()
        phases = [strict, strict * cos, strict * sin]
        evidence = [
            *(difference * phase for phase in phases),
            *(detail * 0.25 * phase for phase in phases),
            *(difference * 0.5 * lenient * wave for wave in (1, cos, sin)),
        ]
        return Match(column, fraction, torch.cat([*phases, lenient], 1), torch.cat(evidence, 1))

    def _difference(self, offset: Tensor, own: Tensor, cubics: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The match's column and fraction, and the detail of `own` less the other view read there."""
        width, whole = own.shape[3], offset.floor()
        column, t = whole.long() + torch.arange(width, device=own.device), offset - whole
        place = (column + _SPARE).clamp(0, width + 2 * _SPARE - 1)
        constant, linear, square, cube = (cubics[:, power : power + 1].gather(3, place) for power in range(4))
        return column, t, self._filtered(own - (constant + t * (linear + t * (square + t * cube))), "detail")

    def _filtered(self, x: Tensor, name: str) -> Tensor:
        kernel = self.get_buffer(name).to(x.dtype)
        down, across = (side // 2 for side in kernel.shape[2:])
        return F.conv2d(F.pad(x, (across, across, down, down), mode="replicate") if down or across else x, kernel)


def detail_kernel() -> Tensor:
    """A pixel less the mean of the 5x5 around it."""
    return F.pad(torch.ones(1, 1), (2, 2, 2, 2)) - 1 / 25


def triangle(taps: int) -> Tensor:
    ramp = torch.arange(1.0, taps + 1)
    ramp = torch.minimum(ramp, ramp.flip(0))
    return ramp / ramp.sum()


def _lanczos_polynomials() -> Tensor:
    """The Lanczos-3 taps as cubics in the fraction t: a row of taps for each power."""
    t = torch.linspace(0, 1, 33, dtype=torch.float64)[:, None]
    distance = t - torch.tensor(_TAPS)
    weights = torch.sinc(distance) * torch.sinc(distance / 3)
    weights = weights / weights.sum(1, keepdim=True)
    powers = t ** torch.arange(1, 4)
    return torch.cat([weights[:1], torch.linalg.pinv(powers) @ (weights - weights[0])]).float()[:, None, None]
