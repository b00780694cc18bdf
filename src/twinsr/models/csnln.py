"""A compact CSNLN (Mei and others, 2020): a recurrent cell that finds a picture's patterns again at twice their size.

The original searches the whole picture, at a cost that grows with the square of its area. This one searches windows
of the size that ZeDuSR trains on.
"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from twinsr.description import Size
from twinsr.errors import TwinsrError
from twinsr.models.layers import DetailHead, ResidualBlock, centred
from twinsr.models.network import Network
from twinsr.models.windows import from_windows, padded_to_windows, to_windows

WINDOW = 32
_SHARPNESS = 10.0


@dataclass(frozen=True)
class CsnlnConfig:
    scale: int = 2
    width: int = 32
    """Feature channels; a multiple of 4. Those at twice the size have half as many."""
    recurrences: int = 2

    def __post_init__(self) -> None:
        if self.scale not in (2, 3, 4) or min(self.width, self.recurrences) < 1 or self.width % 4:
            raise TwinsrError(f"cannot build {self}: use scale 2 to 4, positive counts and a width divisible by 4")


def _windows(x: Tensor, side: int) -> Tensor:
    return to_windows(x.permute(0, 2, 3, 1), side).contiguous()


def _picture(windows: Tensor, like: Tensor) -> Tensor:
    return from_windows(windows, WINDOW, *like.shape[2:]).permute(0, 3, 1, 2)


def _patches(x: Tensor) -> Tensor:
    """Each pixel's 3x3 neighbours, as channels."""
    padded, (height, width) = F.pad(x, (1, 1, 1, 1)), x.shape[2:]
    return torch.cat([padded[..., i : i + height, j : j + width] for i in range(3) for j in range(3)], 1)


class CrossScaleAttention(nn.Module):
    """Matches each patch with those of the halved features, and pastes the 2x2 pixels that each was halved from."""

    def __init__(self, width: int, outputs: int) -> None:
        super().__init__()
        self.query, self.key = (nn.Conv2d(width, width // 4, 1) for _ in range(2))
        self.value = nn.Conv2d(width, outputs, 1)

    def forward(self, x: Tensor) -> Tensor:
        """(N, C, H, W) to (N, outputs, 2H, 2W)."""
        queries = _windows(_patches(self.query(x)), WINDOW)
        keys = _windows(_patches(self.key(F.avg_pool2d(x, 2))), WINDOW // 2)
        values = _windows(F.pixel_unshuffle(self.value(x), 2), WINDOW // 2)
        scores = queries @ (_SHARPNESS * F.normalize(keys, dim=-1, eps=1e-4)).mT
        return F.pixel_shuffle(_picture(scores.softmax(-1) @ values, x), 2)


class _InScaleAttention(nn.Module):
    def __init__(self, width: int, outputs: int) -> None:
        super().__init__()
        self.project = nn.Conv2d(width, 3 * outputs, 1)

    def forward(self, x: Tensor) -> Tensor:
        queries, keys, values = _windows(self.project(x), WINDOW).chunk(3, -1)
        return _picture(F.scaled_dot_product_attention(queries, keys, values), x)


class _Cell(nn.Module):
    """Self-exemplar mining. Its local, in-scale and cross-scale branches are fused through their differences."""

    def __init__(self, width: int) -> None:
        super().__init__()
        half = width // 2
        self.cross_scale, self.in_scale = CrossScaleAttention(width, half), _InScaleAttention(width, half)
        self.in_scale_up = nn.ConvTranspose2d(half, half, 4, 2, 1)
        self.difference = ResidualBlock(half)
        self.down, self.error_up = nn.Conv2d(half, width, 4, 2, 1), nn.ConvTranspose2d(width, half, 4, 2, 1)
        self.next = nn.Sequential(nn.Conv2d(half, width, 4, 2, 1), nn.LeakyReLU(0.1), ResidualBlock(width))

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The features for the next recurrence, and this one's at twice the size."""
        in_scale = self.in_scale_up(self.in_scale(x))
        fused = in_scale + self.difference(self.cross_scale(x) - in_scale)
        large = fused + self.error_up(x - self.down(fused))  # back-projection onto the local branch
        return self.next(large), large


class Csnln(Network):
    family = "csnln"
    config_type = CsnlnConfig
    views = 1

    def __init__(self, config: CsnlnConfig) -> None:
        super().__init__(config)
        self.intro = nn.Sequential(nn.Conv2d(3, config.width, 3, padding=1), ResidualBlock(config.width))
        self.cell = _Cell(config.width)
        self.head = DetailHead(2 * config.width * config.recurrences, config.scale, bicubic=True)

    @property
    def margin(self) -> Size:
        return Size(WINDOW // 2, WINDOW // 2)

    def enlarge(self, views: list[Tensor]) -> list[Tensor]:
        picture = views[0].permute(0, 3, 1, 2)
        x, mined = self.intro(centred(padded_to_windows(picture, WINDOW))), []
        for _ in range(self.config.recurrences):
            x, large = self.cell(x)
            mined.append(F.pixel_unshuffle(large, 2))
        return [self.head(torch.cat(mined, 1)[..., : picture.shape[2], : picture.shape[3]], picture)]
