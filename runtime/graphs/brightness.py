"""Holding an output's local brightness and colour to its input's, in a fixed number of passes.

Photographs seldom need it. Text and dot patterns do: sharpening overshoots black or white, and is clipped.
"""

import numpy as np

from twinsr.runtime.graphs.builder import Tensor
from twinsr.runtime.graphs.planes import Plane

WHITE = 255
_CELL = 2  # in input pixels
_BLUR, _WIDE_BLUR = 2.0, 3.0  # the error is removed at the first scale, and judged after both
_TOLERATED, _CORRECTED = 0.3, 0.5  # in grey levels; between the two, the correction fades in
_NARROW_SHARE = 0.3
_LEAST_ROOM = 0.25
_PASSES = 2


def with_brightness_of(source: Plane, enlarged: Plane, scale: int) -> Plane:
    """`enlarged`, clipped and corrected. Both planes are in 8-bit levels.

    Each pixel moves a share of its way to white, or to black. That clips nothing, so the effect on a local mean is
    known, and the passes run on small cells without touching the picture.
    """
    graph, channels, zoom = source.values.graph, source.channels, _CELL * scale
    clipped = enlarged.holding(enlarged.values.clip(0, WHITE)).padded(zoom)
    cells = clipped.reduced(zoom, zoom)
    targets = source.padded(_CELL).reduced(_CELL, _CELL)
    with graph.half_allowed(False):
        ones = graph.op("Expand", np.float32(1), graph.integers(1, 1, cells.height, cells.width))
        coverage = _blurred(ones, _BLUR)  # under 1 near the edges
        means, wanted = _as_batch(cells), _blurred(_as_batch(targets), _BLUR) / coverage
        found = _blurred(means, _BLUR) / coverage
        # Noise that the network took out shows faintly, and mostly in the narrow blur. It must stay out.
        error = wanted - found
        widely = _blurred(error, _WIDE_BLUR) / _blurred(ones, _WIDE_BLUR)
        strayed = widely.op("Abs").op("Max", error.op("Abs") * _NARROW_SHARE)
        weight = ((strayed - _TOLERATED) / (_CORRECTED - _TOLERATED)).clip(0, 1)
        gain, lift = _correction(found, wanted, weight)
        for _ in range(_PASSES - 1):
            found = _blurred(means * gain + lift, _BLUR) / coverage
            more_gain, more_lift = _correction(found, wanted, weight)
            gain, lift = gain * more_gain, lift * more_gain + more_lift
        fields = [field.reshape(channels, cells.height, -1).transpose(1, 2, 0) for field in (gain, lift)]
    # Spread along the rows first, so that the product runs along whole lines of memory.
    spread = np.tile(np.eye(channels), zoom)
    gain, lift = ((field @ spread).reshape(cells.height, 1, -1) for field in fields)
    values = clipped.values.reshape(cells.height, zoom, -1) * gain + lift
    corrected = clipped.holding(values.reshape(clipped.height, clipped.width, channels))
    return corrected.cut(0, 0, enlarged.width, enlarged.height)


def _correction(found: Tensor, wanted: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    """What to multiply each cell by, and then to add, for its local mean to become `wanted`."""
    error = (wanted - found) * weight
    to_white = (error / (WHITE - found).clip(_LEAST_ROOM, WHITE)).clip(0, 1)
    to_black = (error / found.clip(_LEAST_ROOM, WHITE)).clip(-1, 0)
    return 1 - to_white + to_black, to_white * WHITE


def _as_batch(plane: Plane) -> Tensor:
    return plane.values.transpose(2, 0, 1).op("Unsqueeze", [1])


def _blurred(batch: Tensor, sigma: float) -> Tensor:
    reach = round(2 * sigma / _CELL)
    taps = np.exp(-0.5 * (np.arange(-reach, reach + 1) * _CELL / sigma) ** 2)
    taps = (taps / taps.sum()).astype(np.float32)
    down = batch.op("Conv", taps.reshape(1, 1, -1, 1), pads=[reach, 0] * 2)
    return down.op("Conv", taps.reshape(1, 1, 1, -1), pads=[0, reach] * 2)
