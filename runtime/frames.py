"""Between the frames that callers have (grey, RGB or RGBA; 8-bit, 16-bit or float) and the RGB a network takes."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from twinsr.description import Pixels, size_of
from twinsr.errors import TwinsrError
from twinsr.images import check_size, colour_of

_WHITE = {"uint8": 255, "uint16": 65535, "float32": 1}
_ROWS_AT_ONCE = 64


def checked_frames(frames: list[np.ndarray]) -> list[np.ndarray]:
    arrays = [np.asarray(frame) for frame in frames]
    for array in arrays:
        if array.dtype.name not in _WHITE or array.ndim < 2 or array.shape[2:] not in ((), (1,), (3,), (4,)):
            raise TwinsrError(
                f"a frame is {array.dtype} of shape {array.shape}: pass HxW, HxWx3 or HxWx4 arrays of uint8, uint16, "
                "or float32 from 0 to 1"
            )
        check_size(size_of(array), "a frame")
        if array.dtype.kind == "f" and not -1 <= array.min() <= array.max() <= 2:
            raise TwinsrError("a float frame has values far outside 0 to 1, or NaN: scale it, or pass uint8")
    if len({size_of(array) for array in arrays}) > 1:
        sizes = " and ".join(str(size_of(array)) for array in arrays)
        raise TwinsrError(f"the views are {sizes}: give two views of one size")
    return arrays


def to_network(frame: np.ndarray, pixels: Pixels) -> np.ndarray:
    return np.ascontiguousarray(_with_depth(colour_of(frame), np.dtype(pixels)))


def from_network(rgb: np.ndarray, like: np.ndarray) -> np.ndarray:
    """The network's output with the depth and channels of its input `like`."""
    if _is_grey(like):
        rgb = cv2.transform(rgb, np.full((1, 3), 1 / 3))
        if like.shape[2:] in ((), (1,)):
            return _with_depth(rgb, like.dtype).reshape(*rgb.shape, *like.shape[2:])
        rgb = cv2.cvtColor(rgb, cv2.COLOR_GRAY2RGB)
    colour = _with_depth(rgb, like.dtype)
    if like.shape[2] == 3:
        return colour
    alpha = cv2.resize(like[..., 3].astype(colour.dtype), size_of(rgb), interpolation=cv2.INTER_LINEAR)
    return np.dstack([colour, alpha])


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


def _is_grey(frame: np.ndarray) -> bool:
    """One channel, or three equal ones, as mono cameras often deliver."""
    if frame.shape[2:] in ((), (1,)):
        return True
    return all((part[..., :2] == part[..., 1:3]).all() for part in (frame[::16, ::16], frame))


def _with_depth(pixels: np.ndarray, dtype: np.dtype) -> np.ndarray:
    if pixels.dtype == dtype:
        return pixels
    white = _WHITE[dtype.name]
    scaled = pixels.astype(np.float32) * np.float32(white / _WHITE[pixels.dtype.name])
    return scaled if dtype.kind == "f" else np.clip(scaled + 0.5, 0, white).astype(dtype.name)
