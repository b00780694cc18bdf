"""Edge: the stereo network for devices. Gated convolutions, and one look at the other view where it matches.

Its cost is linear in pixels and it takes no statistics of the frame, so tiles are exact.
"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from twinsr.description import Size
from twinsr.errors import TwinsrError
from twinsr.models.layers import DetailHead, centred
from twinsr.models.matching import EVIDENCE_CHANNELS, PHASE_CHANNELS, Match, Matcher
from twinsr.models.network import Network
from twinsr.models.regions import OtherView

_ENERGY_FLOOR = 1e-3


@dataclass(frozen=True)
class EdgeConfig:
    scale: int = 4
    width: int = 32
    stages: int = 4
    """The other view is read halfway through them."""
    blocks: int = 2
    """In each stage."""
    stride: int = 1
    """2 runs the blocks at half size, on cells of 2x2 pixels: a quarter of the memory traffic."""

    def __post_init__(self) -> None:
        sizes_fit = self.stages >= 2 and self.blocks >= 1 and self.width >= 8 and self.width % 8 == 0
        if self.scale not in (2, 3, 4) or self.stride not in (1, 2) or not sizes_fit:
            raise TwinsrError(
                f"cannot build {self}: use scale 2 to 4, stride 1 or 2, 2+ stages and a width divisible by 8"
            )


class Stage(nn.Module):
    """Residual blocks whose 3x3 filters are weighed by the local pattern, whatever its contrast."""

    def __init__(self, width: int, blocks: int, stride: int) -> None:
        super().__init__()
        self.filters, self.gates, self.outs = (
            nn.ModuleList(nn.Conv2d(width, width, side, padding=side // 2) for _ in range(blocks)) for side in (3, 1, 1)
        )
        for out in self.outs:
            out.get_parameter("weight").data *= 0.3
        # The first block is also scaled by the phase, since undoing aliasing is a product with it.
        self.phase_gate = nn.Conv2d(PHASE_CHANNELS, width, stride, stride)
        nn.init.ones_(self.phase_gate.get_parameter("bias"))

    def forward(self, x: Tensor, phase: Tensor) -> Tensor:
        pattern = x * _inverse_rms(x)
        for index, (filters, gate, out) in enumerate(zip(self.filters, self.gates, self.outs, strict=True)):
            hidden = filters(x) * gate(pattern)
            x = x + out(hidden if index else hidden * self.phase_gate(phase))
        return x


class Fusion(nn.Module):
    """Reads the other view's features at each match, and lets in as much of them as the phase allows."""

    def __init__(self, width: int, stride: int) -> None:
        super().__init__()
        self.stride, channels = stride, 16 // stride
        self.offered = nn.Conv2d(width, channels * stride**2, 3, padding=1)
        self.expected = nn.Conv2d(width, channels * stride**2, 1)
        self.gate = nn.Conv2d(PHASE_CHANNELS, 2 * channels, 1)
        self.out = nn.Conv2d(2 * channels, width, stride, stride)
        self.out.weight.data *= 0.5
        self.other_views = nn.ModuleList(map(OtherView, (0, 1)))

    def forward(self, x: Tensor, other: Tensor, match: Match, reader: int) -> Tensor:
        offered = self.other_views[reader](self._pixels(self.offered(other)))
        expected = self._pixels(self.expected(x))
        count, channels, height, width = offered.shape
        table = offered.permute(0, 2, 3, 1).reshape(-1, channels)
        row_starts = torch.arange(count * height, device=x.device).reshape(count, height, 1) * width
        columns = ((match.column[:, 0] + step).clamp(0, width - 1) for step in (0, 1))
        before, after = (F.embedding(row_starts + column, table).permute(0, 3, 1, 2) for column in columns)
        seen = before + (after - before) * match.fraction.to(table.dtype)
        return x + self.out(torch.cat([seen - expected, seen], 1) * self.gate(match.phase))

    def _pixels(self, cells: Tensor) -> Tensor:
        return F.pixel_shuffle(cells, self.stride) if self.stride > 1 else cells


class Edge(Network):
    family = "edge"
    config_type = EdgeConfig
    views = 2
    local = True

    def __init__(self, config: EdgeConfig) -> None:
        super().__init__(config)
        width, stride = config.width, config.stride
        self.size_multiple = stride
        self.matcher = Matcher(stride)
        self.intro = nn.Conv2d(3 + EVIDENCE_CHANNELS, width, stride + 2, stride, padding=1)
        self.stages = nn.ModuleList(Stage(width, config.blocks, stride) for _ in range(config.stages))
        self.fusion = Fusion(width, stride)
        self.head = DetailHead(width, config.scale, stride)

    @property
    def margin(self) -> Size:
        convolutions = (self.config.stages * self.config.blocks + 3) * self.config.stride
        across, down = self.matcher.reach
        # A match reads the other view's features, which hold that view's matches into this one.
        return Size(2 * across + convolutions, down + convolutions)

    def repeated_parts(self) -> list[nn.Module]:
        return list(self.stages)

    def enlarge(self, views: list[Tensor]) -> list[Tensor]:
        pictures = [view.permute(0, 3, 1, 2) for view in views]
        matches = self.matcher(*pictures)
        inputs = (
            torch.cat([centred(picture), match.evidence], 1) for picture, match in zip(pictures, matches, strict=True)
        )
        features = [self.intro(x.contiguous(memory_format=torch.channels_last)) for x in inputs]
        matches = [m._replace(phase=m.phase.contiguous(memory_format=torch.channels_last)) for m in matches]
        for index, stage in enumerate(self.stages):
            if index == len(self.stages) // 2:
                features = [self.fusion(features[own], features[1 - own], matches[own], own) for own in (0, 1)]
            features = [stage(x, match.phase) for x, match in zip(features, matches, strict=True)]
        return list(map(self.head, features, pictures))


def _inverse_rms(x: Tensor) -> Tensor:
    """Over each pixel's channels. Convolutions sum and spread it, which keeps a runtime in its own memory layout."""
    mean = x.new_full((1, x.shape[1], 1, 1), 1 / x.shape[1])
    return F.conv2d((F.conv2d(x * x, mean) + _ENERGY_FLOOR).rsqrt(), torch.ones_like(mean).transpose(0, 1))
