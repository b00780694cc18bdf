"""Between a video's own Y, U and V values and the RGB that they stand for."""

from typing import NamedTuple

import cv2
import numpy as np

BT709, UNSPECIFIED, BT601 = 1, 2, 6
LIMITED_RANGE, FULL_RANGE = 1, 2
# The shares of red and blue in luma, by ITU-T H.273's number for the matrix.
_LUMA = {BT709: (0.2126, 0.0722), 4: (0.3, 0.11), 7: (0.212, 0.087), 9: (0.2627, 0.0593), 10: (0.2627, 0.0593)}
_BT601_LUMA = (0.299, 0.114)


class ColourTags(NamedTuple):
    """With FFmpeg's names and numbers."""

    colorspace: int = BT601
    color_range: int = LIMITED_RANGE
    color_primaries: int = UNSPECIFIED
    color_trc: int = UNSPECIFIED


def yuv_of(rgb: np.ndarray, tags: ColourTags) -> np.ndarray:
    """Grey gives luma alone."""
    if rgb.ndim == 2:
        return yuv_of(cv2.merge([rgb] * 3), tags)[..., 0]
    return cv2.transform(rgb, _to_yuv(tags, rgb.dtype)[:3])


def rgb_of(yuv: np.ndarray, tags: ColourTags) -> np.ndarray:
    """Luma alone gives grey."""
    if yuv.ndim == 2:
        return rgb_of(without_colour(yuv), tags)[..., 1]
    return cv2.transform(yuv, np.linalg.inv(_to_yuv(tags, yuv.dtype))[:3])


def without_colour(luma: np.ndarray) -> np.ndarray:
    neutral = np.full_like(luma, 128 * _level(luma.dtype))
    return cv2.merge([luma, neutral, neutral])


def _level(dtype: np.dtype) -> int:
    return 256 ** (dtype.itemsize - 1)


def _to_yuv(tags: ColourTags, dtype: np.dtype) -> np.ndarray:
    """4x4, affine."""
    red, blue = _LUMA.get(tags.colorspace, _BT601_LUMA)
    luma = np.array([red, 1 - red - blue, blue])
    rows = np.array([luma, ([0, 0, 1] - luma) / (2 - 2 * blue), ([1, 0, 0] - luma) / (2 - 2 * red)])
    level, matrix = _level(dtype), np.eye(4)
    limited = tags.color_range != FULL_RANGE
    gains = np.array([[219], [224], [224]]) * level / np.iinfo(dtype).max if limited else 1
    matrix[:3, :3], matrix[:3, 3] = rows * gains, np.array([16 * limited, 128, 128]) * level
    return matrix
