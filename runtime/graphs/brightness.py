"""Holding an output's local brightness and colour to its input's, in a fixed number of passes.

Photographs seldom need it. Text and dot patterns do: sharpening overshoots black or white, and is clipped.
"""

import numpy as np

from twinsr.description import Description
from twinsr.runtime.graphs.builder import Tensor
from twinsr.runtime.graphs.planes import Plane

WHITE = 255
_BLUR, _WIDE_BLUR = 2.0, 3.0  # in input pixels: the error is removed at the first, and judged after both
_TOLERATED, _CORRECTED = 0.3, 0.5  # in grey levels; between the two, the correction fades in
_NARROW_SHARE = 0.3
_LEAST_ROOM = 0.25
_PASSES = 2


def cell_for(description: Description) -> int | None:
    """The side, in input pixels, of the cells that are corrected; None for a model that needs no correction."""
    if description.keeps_brightness:
        return None
    # Past x2, a network that works at half size moves light between neighbouring pixels, which larger cells miss.
    return 1 if description.scale > 2 and description.size_multiple > 1 else 2


def with_brightness_of(source: Plane, enlarged: Plane, scale: int, cell: int) -> Plane:
    """`enlarged`, corrected. Both planes are in 8-bit levels, and clipped to them.

    Each pixel moves a share of its way to white, or to black. That clips nothing, so the effect on a local mean is
    known, and the passes run on small cells without touching the picture.
    """
    graph, channels, zoom = source.values.graph, source.channels, cell * scale
    padded = enlarged.padded(zoom)
    cells = padded.reduced(zoom, zoom)
    targets = source.padded(cell).reduced(cell, cell)
    with graph.half_allowed(False):
        means = _as_batch(cells)
        found, wanted = _blurred(means, cells, _BLUR / cell), _blurred(_as_batch(targets), cells, _BLUR / cell)
        # Noise that the network took out shows faintly, and mostly in the narrow blur. It must stay out.
        error = wanted - found
        widely = _blurred(error, cells, _WIDE_BLUR / cell)
        strayed = widely.op("Abs").op("Max", error.op("Abs") * _NARROW_SHARE)
        weight = ((strayed - _TOLERATED) / (_CORRECTED - _TOLERATED)).clip(0, 1)
        gain, lift = _correction(found, wanted, weight)
        for _ in range(_PASSES - 1):
            found = _blurred(means * gain + lift, cells, _BLUR / cell)
            more_gain, more_lift = _correction(found, wanted, weight)
            gain, lift = gain * more_gain, lift * more_gain + more_lift
        fields = [field.reshape(channels, cells.height, -1).transpose(1, 2, 0) for field in (gain, lift)]
    # Spread along the rows first, so that the product runs along whole lines of memory.
    spread = np.tile(np.eye(channels), zoom)
    gain, lift = ((field @ spread).reshape(cells.height, 1, -1) for field in fields)
    values = padded.values.reshape(cells.height, zoom, -1) * gain + lift
    corrected = padded.holding(values.reshape(padded.height, padded.width, channels))
    return corrected.cut(0, 0, enlarged.width, enlarged.height)


def _correction(found: Tensor, wanted: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    """What to multiply each cell by, and then to add, for its local mean to become `wanted`."""
    error = (wanted - found) * weight
    to_white = (error / (WHITE - found).clip(_LEAST_ROOM, WHITE)).clip(0, 1)
    to_black = (error / found.clip(_LEAST_ROOM, WHITE)).clip(-1, 0)
    return 1 - to_white + to_black, to_white * WHITE


def _as_batch(plane: Plane) -> Tensor:
    return plane.values.transpose(2, 0, 1).op("Unsqueeze", [1])


def _blurred(batch: Tensor, cells: Plane, sigma: float) -> Tensor:
    """A Gaussian mean of the cells that lie inside the picture."""
    graph, reach = batch.graph, round(2 * sigma)
    taps = np.exp(-0.5 * (np.arange(-reach, reach + 1) / sigma) ** 2, dtype=np.float32)

    def summed(values: Tensor, kernel: np.ndarray) -> Tensor:
        return values.op("Conv", kernel[None, None], pads=[side // 2 for side in kernel.shape] * 2)

    column, row = (
        graph.op("Expand", np.float32(1), graph.integers(1, 1, *sides))
        for sides in ((cells.height, 1), (1, cells.width))
    )
    # In one pass, since memory costs more here than arithmetic.
    return summed(batch, np.outer(taps, taps)) / summed(column, taps[:, None]) / summed(row, taps[None])
