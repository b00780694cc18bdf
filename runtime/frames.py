"""Checking and reading grey, RGB and RGBA frames on the host, in 8 bits, 16 bits or floats."""

import numpy as np

from twinsr.description import Size, check_size
from twinsr.errors import TwinsrError

_WHITE = {"uint8": 255, "uint16": 65535, "float32": 1}


def check_sizes(sizes: list[Size]) -> None:
    for size in sizes:
        check_size(size, "a frame")
    if len(set(sizes)) > 1:
        raise TwinsrError(f"the views are {' and '.join(map(str, sizes))}: give two views of one size")


def check_values(frame: np.ndarray, bits: int | None = None) -> None:
    if bits and (frame.dtype != np.uint16 or frame.max() >= 1 << bits):
        raise TwinsrError(f"a frame is not {bits}-bit values in uint16: correct `bits`, or leave it out")
    if frame.dtype.kind == "f" and not -1 <= frame.min() <= frame.max() <= 2:
        raise TwinsrError("a float frame has values far outside 0 to 1, or NaN: scale it, or pass uint8")


def green_levels(frame: np.ndarray) -> np.ndarray:
    """One channel of any frame, as floats from 0 to 255: enough for matching."""
    channel = frame if frame.ndim == 2 else frame[..., min(1, frame.shape[2] - 1)]
    return channel / np.float32(one_level(frame))


def one_level(frame: np.ndarray) -> float:
    """An 8-bit grey level in the frame's own units."""
    return _WHITE[frame.dtype.name] / 255
