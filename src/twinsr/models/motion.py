"""Where each part of a frame lay in the frame before, with nothing to learn and no shape that depends on the data.

Block matching at a quarter of the size finds whole cells. Lucas-Kanade refines that, up to the full size.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from twinsr.models.matching import triangle
from twinsr.models.regions import FullPrecision, without_autocast

CELL = 4
"""Pixels that share one motion vector."""
_SEARCH = 5
"""Cells each way."""
_MOST_PIXELS = CELL * (_SEARCH + 1)
REACH = 104
"""How far away a pixel can be and still affect a vector."""
_GAIN = 16.0  # keeps squared differences of one grey level above fp16's floor
_LEVEL = _GAIN / 255
_STILLNESS = 0.02
"""Each cell of distance adds this share to a cost, so that where all match alike, nothing has moved."""
_DAMPING = (0.03 * _LEVEL) ** 2
_MISFIT = (2 * _LEVEL) ** 2
"""A cell whose squared residual is this large counts for a quarter."""


class Motion(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.fp32 = FullPrecision()
        side = 2 * _SEARCH + 1
        count = side**2
        steps = torch.arange(-_SEARCH, _SEARCH + 1.0)
        moves = torch.cartesian_prod(steps, steps).flip(1)
        shifted = torch.eye(count).view(count, 1, side, side)
        slope = F.pad(torch.tensor([[-0.5, 0, 0.5]]), (0, 0, 1, 1))
        buffers = {
            # Neither the finest detail, which is aliased, nor the brightness, which exposure changes.
            "band": (F.pad(torch.outer(triangle(3), triangle(3)), (2,) * 4) - 1 / 49)[None, None] * _GAIN,
            "slopes": torch.stack([slope, slope.T])[:, None],
            "shifted": shifted,
            "search_window": torch.outer(triangle(3), triangle(3)).repeat(count, 1, 1, 1),
            "window": torch.outer(triangle(5), triangle(5)).repeat(5, 1, 1, 1),
            "moves": moves * CELL,
            "handicaps": (1 + _STILLNESS * moves.norm(dim=1))[:, None, None],
        }
        for name, values in buffers.items():
            self.register_buffer(name, values.contiguous(), persistent=False)

    def forward(self, grey: Tensor, earlier: Tensor) -> Tensor:
        """From two (N, 1, H, W) in [0, 1] to (N, 2, H / CELL, W / CELL): pixels across and down, in fp32."""
        with without_autocast(grey):
            levels = {step: [self._band(x, step) for x in (grey, earlier)] for step in (CELL, 2, 1)}
            best = self._search(*levels[CELL])

            def refined(moves: Tensor, *bands: Tensor) -> Tensor:
                flow = F.interpolate(F.embedding(best, moves).permute(0, 3, 1, 2), scale_factor=2.0)
                for step, now, before in zip(levels, bands[::2], bands[1::2], strict=True):
                    flow = self._lucas_kanade(flow, now, before, step)
                return flow

            return self.fp32(refined, self.get_buffer("moves"), *(band for pair in levels.values() for band in pair))

    def _band(self, grey: Tensor, step: int) -> Tensor:
        reduced = F.avg_pool2d(grey, step) if step > 1 else grey
        return F.conv2d(F.pad(reduced, (3,) * 4, mode="replicate"), self.get_buffer("band"))

    def _search(self, now: Tensor, before: Tensor) -> Tensor:
        """The number of the best move, for each 2x2 cells."""
        differences = F.conv2d(before, self.get_buffer("shifted"), padding=_SEARCH) - now
        costs = F.avg_pool2d((differences * differences).contiguous(memory_format=torch.channels_last), 2)
        costs = F.conv2d(costs, self.get_buffer("search_window"), padding=1, groups=costs.shape[1])
        return ((costs + _LEVEL**2) * self.get_buffer("handicaps")).permute(0, 2, 3, 1).argmin(-1)

    def _lucas_kanade(self, flow: Tensor, now: Tensor, before: Tensor, step: int) -> Tensor:
        """Each window solves for its whole motion, so a flat cell takes that of its textured neighbours."""
        zoom = CELL // step
        moves = spread(flow / step, zoom)
        residual = now - moved(before, moves)
        slopes = F.conv2d(F.pad(now, (1,) * 4, mode="replicate"), self.get_buffer("slopes").to(now.dtype))
        across, down = slopes[:, :1], slopes[:, 1:]
        change = residual + across * moves[:, :1] + down * moves[:, 1:]
        sums = torch.cat([slopes * slopes, across * down, slopes * change, residual * residual], 1)
        sums = F.avg_pool2d(sums, zoom) if zoom > 1 else sums
        # A cell with no true match, being newly in view, would drag all its neighbours with it.
        misfit = 1 + F.avg_pool2d(sums[:, 5:], 3, 1, 1) / _MISFIT
        sums = F.conv2d(sums[:, :5] / (misfit * misfit), self.get_buffer("window").to(now.dtype), padding=2, groups=5)
        squares, mixed, wanted = sums[:, :2] + _DAMPING, sums[:, 2:3], sums[:, 3:] + _DAMPING * flow / step
        xx, yy, x, y = squares[:, :1], squares[:, 1:], wanted[:, :1], wanted[:, 1:]
        determinant = (xx * yy - mixed * mixed).clamp(min=_DAMPING**2)
        solved = torch.cat([yy * x - mixed * y, xx * y - mixed * x], 1) / determinant
        return (solved * step).clamp(-_MOST_PIXELS, _MOST_PIXELS)


def spread(cells: Tensor, zoom: int) -> Tensor:
    return F.interpolate(cells, scale_factor=float(zoom), mode="bilinear") if zoom > 1 else cells


def moved(planes: Tensor, moves: Tensor, mode: str = "bilinear") -> Tensor:
    """Each pixel read from `moves` pixels across and down of itself."""
    height, width = planes.shape[2:]
    x = (torch.arange(width, device=planes.device).to(moves.dtype) + 0.5 + moves[:, 0]) * (2 / width) - 1
    y = (torch.arange(height, device=planes.device).to(moves.dtype)[:, None] + 0.5 + moves[:, 1]) * (2 / height) - 1
    return F.grid_sample(planes, torch.stack([x, y], -1), mode, "border", align_corners=False)
