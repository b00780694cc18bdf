"""A compact SwinIR (Liang and others, 2021): attention in shifted windows, in residual groups."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from twinsr.description import Size
from twinsr.errors import TwinsrError
from twinsr.models.layers import DetailHead, centred, convolve
from twinsr.models.network import Network
from twinsr.models.windows import from_windows, padded_to_windows, to_windows

WINDOW = 8
_SHIFT = WINDOW // 2
_HEAD_WIDTH = 16
_NEVER = -100.0  # a score that no softmax picks, and that fp16 holds


@dataclass(frozen=True)
class SwinirConfig:
    scale: int = 2
    width: int = 48
    """Feature channels; a multiple of 16, which is one head's share."""
    groups: int = 2
    layers: int = 2
    """In each group. Every second one shifts its windows."""

    def __post_init__(self) -> None:
        if self.scale not in (2, 3, 4) or min(self.width, self.groups, self.layers) < 1 or self.width % _HEAD_WIDTH:
            raise TwinsrError(f"cannot build {self}: use scale 2 to 4, positive counts and a width divisible by 16")


class SwinLayer(nn.Module):
    offsets: Tensor

    def __init__(self, width: int, shifted: bool) -> None:
        super().__init__()
        self.heads, self.shift = width // _HEAD_WIDTH, _SHIFT if shifted else 0
        self.norm, self.project, self.merge = nn.LayerNorm(width), nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.feed = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width)
        )
        # Each head learns a score for every offset between two pixels of a window.
        self.position_bias = nn.Parameter(torch.zeros(self.heads, (2 * WINDOW - 1) ** 2))
        places = (torch.arange(WINDOW)[:, None] * (2 * WINDOW - 1) + torch.arange(WINDOW)).flatten()
        self.register_buffer("offsets", places[:, None] - places + places[-1], persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        """(N, H, W, C), in whole windows."""
        x = x + self._attend(self.norm(x))
        return x + self.feed(x)

    def _attend(self, x: Tensor) -> Tensor:
        _, height, width, _ = x.shape
        bias = self.position_bias[:, self.offsets]
        if self.shift:
            x = x.roll((-self.shift, -self.shift), (1, 2))
            bias = bias + _seams(height, width, x.device).to(bias.dtype)
        queries, keys, values = (
            part.unflatten(-1, (self.heads, -1)).transpose(2, 3)
            for part in self.project(to_windows(x, WINDOW)).chunk(3, -1)
        )
        scores = (queries * _HEAD_WIDTH**-0.5) @ keys.mT
        mixed = F.softmax(scores + bias.to(scores.dtype), -1) @ values
        x = from_windows(self.merge(mixed.transpose(2, 3).flatten(3)), WINDOW, height, width)
        return x.roll((self.shift, self.shift), (1, 2)) if self.shift else x


def _seams(height: int, width: int, device: torch.device) -> Tensor:
    """(windows, 1, pixels, pixels) scores that keep apart the opposite edges which a shift rolls together."""
    rows, columns = ((torch.arange(side, device=device) >= side - _SHIFT).float() for side in (height, width))
    parts = to_windows((2 * rows[:, None] + columns)[None, :, :, None], WINDOW)[0]
    return _NEVER * (parts - parts.mT).abs()[:, None]


class _Group(nn.Module):
    def __init__(self, width: int, layers: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(*(SwinLayer(width, shifted=index % 2 == 1) for index in range(layers)))
        self.conv = nn.Conv2d(width, width, 3, padding=1)

    def forward(self, x: Tensor) -> Tensor:
        return x + convolve(self.conv, self.layers(x))


class Swinir(Network):
    family = "swinir"
    config_type = SwinirConfig
    views = 1
    size_multiple = WINDOW

    def __init__(self, config: SwinirConfig) -> None:
        super().__init__(config)
        self.intro = nn.Conv2d(3, config.width, 3, padding=1)
        self.groups = nn.Sequential(*(_Group(config.width, config.layers) for _ in range(config.groups)))
        self.norm = nn.LayerNorm(config.width)
        self.after = nn.Conv2d(config.width, config.width, 3, padding=1)
        self.head = DetailHead(config.width, config.scale, bicubic=True)

    @property
    def margin(self) -> Size:
        return Size(2 * WINDOW, 2 * WINDOW)  # each shift reaches further, but nearly all the effect is this close

    def enlarge(self, views: list[Tensor]) -> list[Tensor]:
        picture = views[0].permute(0, 3, 1, 2)
        shallow = self.intro(centred(padded_to_windows(picture, WINDOW))).permute(0, 2, 3, 1).to(picture.dtype)
        features = shallow + convolve(self.after, self.norm(self.groups(shallow)))
        return [self.head(features.permute(0, 3, 1, 2)[..., : picture.shape[2], : picture.shape[3]], picture)]
