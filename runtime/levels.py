"""The range that deep frames really use. A network sees 10 bits in 16, or a thermal picture, as all but black."""

import math

import numpy as np

from twinsr.runtime.formats import PixelFormat

_SAMPLES = 20_000
_OUTLIERS = 0.1  # percent at each end: dead and hot pixels
NARROW = 4  # a range is stretched if it is under one part in this many
LEAST_SPAN = 255
HEADROOM = 1.125  # for a sharpened edge to overshoot


def measure_levels(frames: list[np.ndarray], formats: list[PixelFormat], bits: int | None) -> np.ndarray:
    """The (black, white) of uint16 frames. What lies outside them goes round the network, and is not lost."""
    full = 2 ** (bits or 16) - 1
    if formats[0].is_yuv:  # chroma lies about the middle of the range, which tells the depth
        highest = max(int(frame.max()) for frame in frames)
        chroma = float(_sampled(formats[0].planes(frames[0])[-1][..., -2:]).mean())
        depth = bits or max(8, highest.bit_length(), round(math.log2(2 * chroma + 1)))
        return np.array([0, min(2**depth - 1, full)], np.float32)

    colours = [each.planes(frame)[0][..., :3] for each, frame in zip(formats, frames, strict=True)]
    low, high = min(int(plane.min()) for plane in colours), max(int(plane.max()) for plane in colours)
    usual = np.percentile(np.concatenate([_sampled(plane) for plane in colours]), (_OUTLIERS, 100 - _OUTLIERS))
    if high - low > NARROW * max(usual[1] - usual[0], LEAST_SPAN):
        low, high = map(int, usual)
    for white in (full, 2 ** max(8, high.bit_length()) - 1):
        if (high - low) * NARROW > white:
            return np.array([0, white], np.float32)
    span = max(LEAST_SPAN, HEADROOM * (high - low))
    black = min(max((low + high - span) / 2, 0), full - span)
    return np.array([black, black + span], np.float32)


def _sampled(plane: np.ndarray) -> np.ndarray:
    step = 1 + math.isqrt(plane.size // _SAMPLES)
    return plane[::step, ::step].ravel()
