"""ZeDuSR's backbone: a small RCAN (Zhang and others, 2018), with no mean shift and no interpolation skip."""

from dataclasses import dataclass

from torch import Tensor, nn

from twinsr.description import Size
from twinsr.errors import TwinsrError
from twinsr.models.network import Network
from twinsr.models.regions import FullPrecision

_SQUEEZE = 16


@dataclass(frozen=True)
class RcanConfig:
    scale: int = 2
    width: int = 64
    groups: int = 5
    blocks: int = 3
    """In each group."""

    def __post_init__(self) -> None:
        if self.scale not in (2, 4) or self.width < _SQUEEZE or min(self.groups, self.blocks) < 1:
            raise TwinsrError(f"cannot build {self}: use scale 2 or 4, a width of 16 or more and positive counts")


class _Skipped(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


class _ChannelAttention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        narrow, self.wide = width // _SQUEEZE, FullPrecision()
        self.weigh = nn.Sequential(nn.Conv2d(width, narrow, 1), nn.ReLU(), nn.Conv2d(narrow, width, 1), nn.Sigmoid())

    def forward(self, x: Tensor) -> Tensor:
        return x * self.weigh(self.wide(lambda wide: wide.mean((2, 3), keepdim=True), x).to(x.dtype))


class Rcan(Network):
    family = "rcan"
    config_type = RcanConfig
    views = 1

    def __init__(self, config: RcanConfig) -> None:
        super().__init__(config)
        width = config.width

        def conv(inputs: int = width, outputs: int = width) -> nn.Conv2d:
            return nn.Conv2d(inputs, outputs, 3, padding=1)

        def group() -> nn.Module:
            blocks = (_Skipped(conv(), nn.ReLU(True), conv(), _ChannelAttention(width)) for _ in range(config.blocks))
            return _Skipped(*blocks, conv())

        self.intro = conv(3)
        self.body = _Skipped(*(group() for _ in range(config.groups)), conv())
        doublings = (nn.Sequential(conv(width, 4 * width), nn.PixelShuffle(2)) for _ in range(config.scale // 2))
        self.up = nn.Sequential(*doublings)
        self.last = conv(width, 3)

    @property
    def margin(self) -> Size:
        return Size(16, 16)  # channel attention reaches the whole frame, but nearly all else is this close

    def enlarge(self, views: list[Tensor]) -> list[Tensor]:
        features = self.body(self.intro(views[0].permute(0, 3, 1, 2)).to(views[0].dtype))
        return [self.last(self.up(features)).permute(0, 2, 3, 1).to(views[0].dtype)]
