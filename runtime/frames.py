"""Between the frames that callers have (grey, RGB or RGBA; 8-bit, 16-bit or float) and the RGB a network takes."""

import cv2
import numpy as np

from twinsr.description import Pixels
from twinsr.errors import TwinsrError
from twinsr.images import check_size, colour_of, size_of

_WHITE = {"uint8": 255, "uint16": 65535, "float32": 1}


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
    if like.shape[2:] in ((), (1,)):
        grey = cv2.transform(rgb, np.full((1, 3), 1 / 3))
        return _with_depth(grey, like.dtype).reshape(*grey.shape, *like.shape[2:])
    colour = _with_depth(rgb, like.dtype)
    if like.shape[2] == 3:
        return colour
    alpha = cv2.resize(like[..., 3].astype(colour.dtype), size_of(rgb), interpolation=cv2.INTER_LINEAR)
    return np.dstack([colour, alpha])


def _with_depth(pixels: np.ndarray, dtype: np.dtype) -> np.ndarray:
    if pixels.dtype == dtype:
        return pixels
    white = _WHITE[dtype.name]
    scaled = pixels.astype(np.float32) * np.float32(white / _WHITE[pixels.dtype.name])
    return scaled if dtype.kind == "f" else np.clip(scaled + 0.5, 0, white).astype(dtype.name)
