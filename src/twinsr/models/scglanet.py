"""SCGLANet (Zhou and others, CVPR Workshops 2023). With one stage and temperature 1 it is NAFSSR."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from twinsr.description import Size
from twinsr.errors import TwinsrError
from twinsr.models.layers import DetailHead
from twinsr.models.lsh_attention import LshAttention
from twinsr.models.naf_block import NafBlock, Windows, pooling_windows
from twinsr.models.network import Network
from twinsr.models.regions import RowWise
from twinsr.models.row_attention import RowAttention

_MOST_ROUNDS = 64


@dataclass(frozen=True)
class ScglanetConfig:
    scale: int = 4
    width: int = 128
    """Feature channels; a multiple of 4."""
    stages: tuple[int, ...] = (16, 16, 32, 32, 32)
    """Blocks in each stage. One SCGLAM follows every stage but the last."""
    temperature: float = 2.0
    """Sharpness of the row attention."""
    chunk: int = 144
    """Tokens that SCGLAM groups together."""
    rounds: int = 4
    """Hashes that SCGLAM tries."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "stages", tuple(self.stages))
        counts = (self.width, self.chunk, self.rounds, len(self.stages), *self.stages)
        if self.scale not in (2, 3, 4) or min(counts) < 1 or self.width % 4:
            raise TwinsrError(f"cannot build {self}: use scale 2 to 4, positive counts and a width divisible by 4")
        if self.rounds > _MOST_ROUNDS:  # their planes are drawn before a file's size can be held against them
            raise TwinsrError(f"cannot build {self}: use at most {_MOST_ROUNDS} rounds")


SIZES = {
    "scglanet-lite": ScglanetConfig(width=32, stages=(4, 4), chunk=32, rounds=2),
    "scglanet-t": ScglanetConfig(width=48, stages=(2, 2, 4, 4, 4)),
    "scglanet-l": ScglanetConfig(),
    "nafssr-t": ScglanetConfig(width=48, stages=(16,), temperature=1.0),
}


class Block(nn.Module):
    def __init__(self, config: ScglanetConfig) -> None:
        super().__init__()
        self.naf = NafBlock(config.width)
        self.cross = RowAttention(config.width, config.temperature)
        self.by_rows = RowWise()

    def forward(self, left: Tensor, right: Tensor, windows: Windows) -> tuple[Tensor, Tensor]:
        normed = self.by_rows(lambda: [self.naf.spatial_norm(view) for view in (left, right)])
        mixed_left, mixed_right = (self.naf.mix(view, windows) for view in normed)
        return self.by_rows(
            lambda: self.cross(self.naf.finish(left, *mixed_left), self.naf.finish(right, *mixed_right))
        )


class Scglanet(Network):
    family = "scglanet"
    config_type = ScglanetConfig
    views = 2
    row_attention = True

    def __init__(self, config: ScglanetConfig) -> None:
        super().__init__(config)
        self.block_drop = 0.0
        """Stochastic depth: the chance that a training call skips a block."""
        self.intro = nn.Conv2d(3, config.width, 3, padding=1)
        self.blocks = nn.ModuleList(Block(config) for _ in range(sum(config.stages)))
        self.global_attention = nn.ModuleList(
            LshAttention(config.width, config.chunk, config.rounds) for _ in config.stages[1:]
        )
        self.up = DetailHead(config.width, config.scale, gain=1.0)

    @property
    def margin(self) -> Size:
        return Size(24, 8)  # attention and pooling reach the whole frame, but nearly all their effect is this close

    def repeated_parts(self) -> list[nn.Module]:
        return [*self.blocks, *self.global_attention]

    def enlarge(self, views: list[Tensor]) -> list[Tensor]:
        pictures = [view.permute(0, 3, 1, 2) for view in views]
        # Under autocast the features that blocks add to stay in full precision.
        left, right = (self.intro(picture).permute(0, 2, 3, 1).to(picture.dtype) for picture in pictures)
        blocks, windows = iter(self.blocks), pooling_windows(left)
        for length, attention in zip(self.config.stages, [*self.global_attention, None], strict=True):
            for _ in range(length):
                left, right = self._maybe_dropped(next(blocks), left, right, windows)
            if isinstance(attention, LshAttention):
                left, right = attention(left, right, attention.planes_for_call())
        return [self.up(x.permute(0, 3, 1, 2), picture) for x, picture in zip((left, right), pictures, strict=True)]

    def _maybe_dropped(self, block: nn.Module, left: Tensor, right: Tensor, windows: Windows) -> tuple[Tensor, Tensor]:
        if not (self.training and self.block_drop):
            return block(left, right, windows)
        if torch.rand(()) < self.block_drop:
            return left, right
        new_left, new_right = block(left, right, windows)
        boost = 1 / (1 - self.block_drop)
        return left.lerp(new_left, boost), right.lerp(new_right, boost)
