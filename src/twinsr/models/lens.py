"""Lens: the single-view network that dual-lens adaptation fits to one camera in seconds."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from twinsr.description import Size
from twinsr.errors import TwinsrError
from twinsr.models.layers import DetailHead, ResidualBlock, centred
from twinsr.models.network import Network


@dataclass(frozen=True)
class LensConfig:
    scale: int = 2
    width: int = 32
    blocks: int = 6

    def __post_init__(self) -> None:
        if self.scale not in (2, 3, 4) or min(self.width, self.blocks) < 1:
            raise TwinsrError(f"cannot build {self}: use scale 2 to 4 and positive counts")


class Lens(Network):
    family = "lens"
    config_type = LensConfig
    views = 1
    local = True

    def __init__(self, config: LensConfig) -> None:
        super().__init__(config)
        self.intro = nn.Conv2d(3, config.width, 5)
        self.blocks = nn.Sequential(*(ResidualBlock(config.width) for _ in range(config.blocks)))
        # With no detail it is exactly bicubic, which is what adaptation falls back towards.
        self.head = DetailHead(config.width, config.scale, bicubic=True)

    @property
    def margin(self) -> Size:
        return Size(*[2 * self.config.blocks + 3] * 2)

    def enlarge(self, views: list[Tensor]) -> list[Tensor]:
        picture = views[0].permute(0, 3, 1, 2)
        padded = F.pad(centred(picture), (2, 2, 2, 2), mode="replicate").contiguous(memory_format=torch.channels_last)
        return [self.head(self.blocks(self.intro(padded)), picture)]
