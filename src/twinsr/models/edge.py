"""Edge: the stereo network for devices. Plain 3x3 convolutions, and one look at the other view where it matches.

Its cost is linear in pixels and it takes no statistics of the frame, so tiles are exact.
"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from twinsr.description import Size
from twinsr.errors import TwinsrError
from twinsr.models.layers import DetailHead, ResidualBlock, centred
from twinsr.models.matching import EVIDENCE_CHANNELS, PHASE_CHANNELS, Match, Matcher
from twinsr.models.network import Network


@dataclass(frozen=True)
class EdgeConfig:
    scale: int = 4
    width: int = 32
    blocks: int = 8
    stride: int = 1
    """2 runs the blocks at half size, on cells of 2x2 pixels: a quarter of the memory traffic."""
    gated: bool = False
    """Scale the blocks that the phase does not by a gate on their own input."""

    def __post_init__(self) -> None:
        if (
            self.scale not in (2, 3, 4)
            or self.stride not in (1, 2)
            or self.blocks < 2
            or self.width < 8
            or self.width % 8
        ):
            raise TwinsrError(
                f"cannot build {self}: use scale 2 to 4, stride 1 or 2, 2+ blocks and a width divisible by 8"
            )


class Fusion(nn.Module):
    """Reads the other view's features at each match, and lets in as much of them as the phase allows."""

    def __init__(self, width: int, stride: int) -> None:
        super().__init__()
        self.stride, channels = stride, 16 // stride
        self.offered = nn.Conv2d(width, channels * stride**2, 3, padding=1)
        self.expected = nn.Conv2d(width, channels * stride**2, 3, padding=1)
        self.gate = nn.Conv2d(PHASE_CHANNELS, 2 * channels, 1)
        self.out = _into_cells(2 * channels, width, stride)
        self.out.weight.data *= 0.5

    def forward(self, x: Tensor, other: Tensor, match: Match) -> Tensor:
        offered, expected = self._pixels(self.offered(other)), self._pixels(self.expected(x))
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
        self.intro = _into_cells(3 + EVIDENCE_CHANNELS, width, stride)
        self.blocks = nn.ModuleList(ResidualBlock(width) for _ in range(config.blocks))
        # Every other block is also scaled by the phase, since undoing aliasing is a product with it.
        self.phase_gates = nn.ModuleList(nn.Conv2d(PHASE_CHANNELS, width, stride, stride) for _ in self.blocks[::2])
        for gate in self.phase_gates:
            nn.init.ones_(gate.get_parameter("bias"))
        self.own_gates = nn.ModuleList(nn.Conv2d(width, width, 1) for _ in self.blocks[1::2] if config.gated)
        self.fusion = Fusion(width, stride)
        self.head = DetailHead(width, config.scale, stride)

    @property
    def margin(self) -> Size:
        convolutions = (2 * self.config.blocks + 4) * self.config.stride
        across, down = self.matcher.reach
        # A match reads the other view's features, which hold that view's matches into this one.
        return Size(2 * across + convolutions, down + convolutions)

    def enlarge(self, views: list[Tensor]) -> list[Tensor]:
        pictures = [view.permute(0, 3, 1, 2) for view in views]
        matches = self.matcher(*pictures)
        inputs = (
            torch.cat([centred(picture), match.evidence], 1) for picture, match in zip(pictures, matches, strict=True)
        )
        features = [self.intro(x.contiguous(memory_format=torch.channels_last)) for x in inputs]
        matches = [m._replace(phase=m.phase.contiguous(memory_format=torch.channels_last)) for m in matches]
        for index, block in enumerate(self.blocks):
            if index == len(self.blocks) // 2:
                features = [self.fusion(features[own], features[1 - own], matches[own]) for own in (0, 1)]
            features = [block(x, self._gate(index, x, match)) for x, match in zip(features, matches, strict=True)]
        return list(map(self.head, features, pictures))

    def _gate(self, block: int, x: Tensor, match: Match) -> Tensor | None:
        if block % 2 == 0:
            return self.phase_gates[block // 2](match.phase)
        return self.own_gates[block // 2](x).sigmoid() if self.config.gated else None


def _into_cells(channels: int, width: int, stride: int) -> nn.Conv2d:
    return nn.Conv2d(channels, width, stride + 2, stride, padding=1)
