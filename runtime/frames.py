"""Checking and reading grey, RGB and RGBA frames on the host, in 8 bits, 16 bits or floats."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from twinsr.description import Pixels, Size, check_size, size_of
from twinsr.errors import TwinsrError
from twinsr.runtime.formats import PixelFormat

_WHITE = {"uint8": 255, "uint16": 65535, "float32": 1}
_ROWS_AT_ONCE = 64


def checked_frames(frames: list[np.ndarray]) -> list[np.ndarray]:
    arrays = [np.asarray(frame) for frame in frames]
    for array in arrays:
        PixelFormat.of(array.shape, array.dtype)
    check_sizes(list(map(size_of, arrays)))
    for array in arrays:
        check_values(array)
    return arrays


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


def to_network(frame: np.ndarray, pixels: Pixels) -> np.ndarray:
    """As contiguous RGB of that type."""
    channels = np.atleast_3d(frame)
    rgb = channels.repeat(3, 2) if channels.shape[2] == 1 else channels[..., :3]
    return np.ascontiguousarray(_with_depth(rgb, np.dtype(pixels)))


def delivered(results: list[np.ndarray], out: Sequence[Any] | None) -> list[Any]:
    """The results, copied into the caller's own arrays if there are any."""
    if out is None:
        return results
    wanted = [(result.shape, result.dtype) for result in results]
    given = [(array.shape, array.dtype) for array in out if isinstance(array, np.ndarray) and array.flags.writeable]
    if given != wanted:
        raise TwinsrError(
            f"`out` must be {len(results)} writable {results[0].dtype} arrays of shape {results[0].shape}"
        )
    for target, result in zip(out, results, strict=True):
        np.copyto(target, result)
    return list(out)


def green_levels(frame: np.ndarray) -> np.ndarray:
    """One channel of any frame, as floats from 0 to 255: enough for matching."""
    channel = frame if frame.ndim == 2 else frame[..., min(1, frame.shape[2] - 1)]
    return channel / np.float32(one_level(frame))


def one_level(frame: np.ndarray) -> float:
    """An 8-bit grey level in the frame's own units."""
    return _WHITE[frame.dtype.name] / 255


def add_levels(frame: np.ndarray, change: np.ndarray) -> None:
    """Add a change in 8-bit levels, grey or RGB, to a frame of any kind, in place."""
    colours, change = np.atleast_3d(frame)[..., :3], np.atleast_3d(change)
    for top in range(0, len(frame), _ROWS_AT_ONCE):
        rows = slice(top, top + _ROWS_AT_ONCE)
        part = change[rows] if colours.shape[2] == change.shape[2] else change[rows].mean(2, keepdims=True)
        total = colours[rows] + part * np.float32(one_level(frame))
        colours[rows] = total if frame.dtype.kind == "f" else np.clip(total + 0.5, 0, _WHITE[frame.dtype.name])


def _with_depth(pixels: np.ndarray, dtype: np.dtype) -> np.ndarray:
    if pixels.dtype == dtype:
        return pixels
    white = _WHITE[dtype.name]
    scaled = pixels.astype(np.float32) * np.float32(white / _WHITE[pixels.dtype.name])
    return scaled if dtype.kind == "f" else np.clip(scaled + 0.5, 0, white).astype(dtype.name)
