"""Refining the tracked flow to a small fraction of a pixel, and reading the tele along it."""

import numpy as np

from twinsr.description import Size
from twinsr.runtime.dual_lens.flow import SLOPE
from twinsr.runtime.dual_lens.graphs.maps import blurred, enlarged, filtered
from twinsr.runtime.graphs.builder import Tensor

_COST_SPREAD, _SHADING_SPREAD = 1.3, 3.0
_NEIGHBOUR, _LONGEST_STEP = 3, 0.7  # in wide pixels


class Warp:
    """Where each wide pixel lies in the tele. The arguments are those of a `Track`, at the wide's resolution."""

    def __init__(self, affine: Tensor, offsets: Tensor, gain: Tensor, weight: Tensor, size: Size, edge: float) -> None:
        """`edge` is the furthest place in the tele that can be read."""
        self._edge = edge
        self._by_x, self._by_y, self._origin = (affine.part(1, at, at + 1).reshape(2, 1, 1, 1) for at in range(3))
        self._offsets, self._gain, self._weight, self._size = offsets, gain, weight, size
        self._grids: dict[int, Tensor] = {}

    def read(self, tele: Tensor, zoom: int = 1) -> Tensor:
        """The tele with the wide's contrast, at `zoom` times its resolution."""
        return self._read(tele, enlarged(self._offsets, zoom), zoom) * enlarged(self._gain, zoom)

    def without_shading(self, difference: Tensor) -> Tensor:
        return difference - self._shading(difference)

    def borrow(self, wide: Tensor, tele: Tensor) -> None:
        """Let each pixel take a neighbour's flow where that fits better. It sharpens the outlines of near things."""
        (width, height), distance = self._size, _NEIGHBOUR
        padded = self._offsets.op("Pad", [0, 0, distance, distance] * 2, mode="edge")
        corners = [(distance, 0), (distance, 2 * distance), (0, distance), (2 * distance, distance)]
        others = [padded.op("Slice", [top, left], [top + height, left + width], [2, 3]) for top, left in corners]
        candidates = [self._offsets, *others]
        differences = [wide - self._read(tele, each, 1) * self._gain for each in candidates]
        errors = (wide.graph.concat(differences, 0) - self._shading(differences[0])).op("Abs")
        costs = blurred(errors, _COST_SPREAD) + 0.5
        votes = costs.op("ReduceMin", [0]) / costs
        for _ in range(3):  # the best all but wins, and yet noise cannot make the choice jump
            votes = votes * votes
        votes = votes * np.reshape([2, 1, 1, 1, 1], (-1, 1, 1, 1))
        first, *rest = (each * votes.part(0, at, at + 1) for at, each in enumerate(candidates))
        self._offsets = sum(rest, first) / votes.op("ReduceSum", [0])

    def refine(self, wide: Tensor, tele: Tensor, zoom: int, spread: float, damping: float) -> None:
        """One Lucas-Kanade step. `wide` has `zoom` times the wide's resolution, and the window's `spread` does not."""
        graph, seen = wide.graph, self.read(tele, zoom)
        difference, mean = wide - seen, (wide + seen) * (zoom / 2)
        difference = difference - blurred(difference, 2 if zoom == 1 else 1.5)
        across, down = filtered(mean, SLOPE[None]), filtered(mean, SLOPE[:, None])
        products = [across * across, across * down, down * down, across * difference, down * difference]
        weighted = graph.concat(products, 0) * enlarged(self._weight, zoom)
        sums = blurred(weighted, spread * zoom, zoom)
        xx, xy, yy, x, y = (sums.part(0, at, at + 1) for at in range(5))
        xx, yy = xx + damping, yy + damping
        determinant = xx * yy - xy * xy
        right, lower = (
            (each / determinant).clip(-_LONGEST_STEP, _LONGEST_STEP) for each in (yy * x - xy * y, xx * y - xy * x)
        )
        self._offsets = self._offsets + self._by_x * right + self._by_y * lower

    def _shading(self, difference: Tensor) -> Tensor:
        sums = blurred(difference.graph.concat([difference * self._weight, self._weight], 0), _SHADING_SPREAD)
        return sums.part(0, 0, 1) / (sums.part(0, 1, 2) + 1e-3)

    def _read(self, tele: Tensor, offsets: Tensor, zoom: int) -> Tensor:
        if zoom not in self._grids:
            x, y = ((np.arange(side * zoom) + 0.5) / zoom for side in self._size)
            self._grids[zoom] = (self._by_x * x + self._origin) + self._by_y * y[:, None]
        # Clipping repeats the tele's edge, and is quicker than having GridSample do it.
        grid = (self._grids[zoom] + offsets).clip(-self._edge, self._edge).transpose(1, 2, 3, 0)
        return tele.op("GridSample", grid, mode="bilinear")
