"""Where each part of a frame lay in the frame before, with nothing to learn and no shape that depends on the data.

Block matching at a quarter of the size finds whole cells. Lucas-Kanade refines that, up to the full size.
"""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from twinsr.models.matching import triangle
from twinsr.models.regions import FullPrecision, without_autocast

CELL = 4
"""Pixels that share one motion vector."""
_SEARCH = 5
"""Cells each way."""
MOST_PIXELS = CELL * (_SEARCH + 1)
_GAIN = 16.0  # keeps squared differences of one grey level above fp16's floor
_LEVEL = _GAIN / 255
_STILLNESS = 0.02
"""Each cell of distance adds this share to a cost, so that where all match alike, nothing has moved."""
_DAMPING = (0.03 * _LEVEL) ** 2
_MISFIT = (2 * _LEVEL) ** 2
"""A cell whose squared residual is this large counts for a quarter."""
_SHARPENING = 0.65
"""0.5 would be Catmull-Rom at half a pixel. This keeps more detail, and strengthens none by over 1.5%."""


class Motion(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.fp32 = FullPrecision()
        side = 2 * _SEARCH + 1
        count = side**2
        steps = torch.arange(-_SEARCH, _SEARCH + 1.0)
        moves = torch.cartesian_prod(steps, steps).flip(1)
        shifted = torch.eye(count).view(count, 1, side, side)
        spread_mean = torch.tensor([1, 6, 1]) / 8  # of a cell's pixels, once `spread` has interpolated them
        # Neither the finest detail, which is aliased, nor the brightness, which exposure changes.
        band = (F.pad(torch.outer(triangle(3), triangle(3)), (2,) * 4) - 1 / 49) * _GAIN
        buffers = {
            "band": band[None, None],
            "band_by_blocks": torch.stack([F.pad(band, (x, 3 - x, y, 3 - y))[None] for y, x in np.ndindex(4, 4)]),
            "spread_mean": torch.outer(spread_mean, spread_mean),
            "shifted": shifted,
            "search_window": torch.outer(triangle(3), triangle(3)).repeat(count, 1, 1, 1),
            "window": torch.outer(triangle(7), triangle(7)),
            "trend": torch.outer(triangle(9), triangle(9)),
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
        padded = F.pad(reduced, (3,) * 4, mode="replicate")
        if step == CELL:
            return F.conv2d(padded, self.get_buffer("band"))
        # 4x4 pixels at a time, as channels: one channel takes as long as sixteen.
        return F.pixel_shuffle(F.conv2d(padded, self.get_buffer("band_by_blocks"), stride=4), 4)

    def _search(self, now: Tensor, before: Tensor) -> Tensor:
        """The number of the best move, for each 2x2 cells."""
        differences = F.conv2d(before, self.get_buffer("shifted"), padding=_SEARCH) - now
        costs = F.avg_pool2d((differences * differences).contiguous(memory_format=torch.channels_last), 2)
        costs = F.conv2d(costs, self.get_buffer("search_window"), padding=1, groups=costs.shape[1])
        return ((costs + _LEVEL**2) * self.get_buffer("handicaps")).permute(0, 2, 3, 1).argmin(-1)

    def _lucas_kanade(self, flow: Tensor, now: Tensor, before: Tensor, step: int) -> Tensor:
        """Each window solves for its whole motion, so a flat cell takes that of its textured neighbours."""
        zoom = CELL // step
        residual, padded = now - moved(before, spread(flow / step, zoom)), F.pad(now, (1,) * 4, mode="replicate") / 2
        across, down = padded[..., 1:-1, 2:] - padded[..., 1:-1, :-2], padded[..., 2:, 1:-1] - padded[..., :-2, 1:-1]
        pairs = (across, across), (down, down), (across, down), (across, residual), (down, residual), (residual,) * 2
        sums = torch.cat([first * second for first, second in pairs], 1)
        sums = F.avg_pool2d(sums, zoom) if zoom > 1 else sums
        squares, mixed, wanted, errors = sums.split([2, 1, 2, 1], 1)
        moves = self._filtered(flow, "spread_mean", "replicate") / step if zoom > 1 else flow / step
        # A cell with no true match, being newly in view, would drag all its neighbours with it.
        misfit = 1 + F.avg_pool2d(errors, 3, 1, 1) / _MISFIT
        own = torch.cat([squares, mixed, wanted + squares * moves + mixed * _swapped(moves)], 1) / (misfit * misfit)
        sums = self._filtered(own, "window", "constant")
        squares, mixed, wanted = sums[:, :2] + _DAMPING, sums[:, 2:3], sums[:, 3:]
        determinant = (squares[:, :1] * squares[:, 1:] - mixed * mixed).clamp(min=_DAMPING**2)

        def solved(wanted: Tensor) -> Tensor:
            moves = (_swapped(squares) * wanted - mixed * _swapped(wanted)) / determinant
            return (moves * step).clamp(-MOST_PIXELS, MOST_PIXELS)

        flow = solved(wanted + _DAMPING * flow / step)
        if step > 1:
            return flow
        # In a zoom or a roll, a window finds the motion of its texture, not of its middle. So solve again, for what
        # differs from the trend.
        trend = self._filtered(flow, "trend", "replicate")
        explained = own[:, :2] * trend + own[:, 2:3] * _swapped(trend)
        return trend + solved(wanted - self._filtered(explained, "window", "constant"))

    def _filtered(self, planes: Tensor, name: str, padding: str) -> Tensor:
        kernel, count = self.get_buffer(name).to(planes.dtype), planes.shape[1]
        padded = F.pad(planes, (kernel.shape[-1] // 2,) * 4, mode=padding)
        return F.conv2d(padded, kernel.expand(count, 1, -1, -1), groups=count)


def _swapped(pair: Tensor) -> Tensor:
    return torch.cat([pair[:, 1:], pair[:, :1]], 1)


def spread(cells: Tensor, zoom: int) -> Tensor:
    return F.interpolate(cells, scale_factor=float(zoom), mode="bilinear") if zoom > 1 else cells


def moved(planes: Tensor, moves: Tensor) -> Tensor:
    """Each pixel read bilinearly from `moves` pixels across and down of itself. Outside is 0."""
    height, width = planes.shape[2:]
    x = (torch.arange(width, device=planes.device).to(moves.dtype) + 0.5 + moves[:, 0]) * (2 / width) - 1
    y = (torch.arange(height, device=planes.device).to(moves.dtype)[:, None] + 0.5 + moves[:, 1]) * (2 / height) - 1
    return F.grid_sample(planes, torch.stack([x, y], -1), align_corners=False)


def moved_cells(cells: Tensor, moves: Tensor, side: int) -> Tensor:
    """The same with four taps, for planes folded into cells of `side` pixels. Outside is the nearest pixel.

    Bilinear reading would blur a mean a little more in every frame. A cell moves as one, so its pixels share their
    taps and most of what they read, which makes this several times as fast as a bicubic GridSample.
    """
    count, _, height, width = cells.shape
    planes, whole = F.pixel_shuffle(cells, side).flatten(2), moves.floor()
    reach = torch.arange(-1, side + 2, device=cells.device).view(-1, 1, 1)
    rows = whole[:, 1:].long() + torch.arange(height, device=cells.device)[:, None] * side + reach
    columns = whole[:, :1].long() + torch.arange(width, device=cells.device) * side + reach
    rows, columns = rows.clamp(0, height * side - 1) * (width * side), columns.clamp(0, width * side - 1)
    places = (rows[:, :, None] + columns[:, None]).reshape(count, 1, -1).expand(-1, planes.shape[1], -1)
    patches = planes.gather(2, places).reshape(count, -1, side + 3, side + 3, height * width)
    after = (moves - whole).flatten(2)
    # Linear interpolation, sharpened by as much as it blurs.
    before = 1 - after
    sharpening = _SHARPENING * before * after
    middle = (near + sharpening * (2 * near - far) for near, far in ((before, after), (after, before)))
    taps = [tap[:, :, None, None, None] for tap in (-sharpening * before, *middle, -sharpening * after)]
    for axis, direction in ((2, 1), (3, 0)):
        first, *others = (patches.narrow(axis, n, side) * tap[:, direction] for n, tap in enumerate(taps))
        patches = sum(others, first)
    return patches.reshape(count, -1, height, width)
