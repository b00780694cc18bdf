"""The range of deep frames, where no caller has measured it: GPU arrays, and exported graphs.

`runtime/levels.py` measures NumPy frames by the same rule. It also sees past a tile, and past a few dead pixels.
"""

import numpy as np

from twinsr.runtime.formats import PixelFormat
from twinsr.runtime.graphs.builder import Tensor
from twinsr.runtime.graphs.planes import Plane
from twinsr.runtime.levels import HEADROOM, LEAST_SPAN, NARROW


def given_or_measured(given: Tensor, views: list[list[Plane]], pixel_format: PixelFormat, bits: int | None) -> Tensor:
    """The (black, white) of the views: `given`, unless that is all zeros."""
    graph, full = given.graph, 2 ** (bits or 16) - 1
    colours = [plane.only(0, min(plane.channels, 3)).values for planes in views for plane in planes]
    low, high = (graph.op(way, *(each.op(f"Reduce{way}").reshape(1) for each in colours)) for way in ("Min", "Max"))
    if pixel_format.is_yuv:  # chroma lies about the middle of the range, which tells the depth
        chroma = views[0][-1].values.part(2, -2, 3).op("ReduceMean").reshape(1)
        measured = _least_white_for(high.op("Max", chroma * 2**0.5), bits or 8, full) * np.array([0, 1])
    else:
        span = ((high - low) * HEADROOM).clip(LEAST_SPAN, full)
        measured = ((low + high - span) / 2).op("Min", full - span).clip(0, full) + span * np.array([0, 1])
        for white in (_least_white_for(high, 8, full), graph.constant(np.array([full], np.float32))):
            measured = white.where_less((high - low) * NARROW, white * np.array([0, 1]), measured)
    return given.part(0, 1, 2).where_less(1, measured, given)


def _least_white_for(value: Tensor, least_bits: int, full: int) -> Tensor:
    whites = value.graph.constant(2 ** np.arange(least_bits, full.bit_length() + 1, dtype=np.float32) - 1)
    return whites.where_less(value, full, whites).op("ReduceMin")
