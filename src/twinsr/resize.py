"""MATLAB's `imresize` with the bicubic kernel, which made the inputs and the baseline of the stereo papers."""

import cv2
import numpy as np

from twinsr.optics import quantised

REACH = 2
"""Low-resolution pixels that the kernel reads on each side."""


def bicubic_taps(scale: int) -> np.ndarray:
    """The antialiased kernel for one block of `scale` pixels, and `REACH` blocks on each side."""
    offsets = np.arange(-REACH * scale, (REACH + 1) * scale)
    taps = _cubic((offsets - (scale - 1) / 2) / scale)
    return taps / taps.sum()


def reduce_bicubic(image: np.ndarray, scale: int) -> np.ndarray:
    """Antialiased reduction of a uint8 picture whose sides are multiples of `scale`."""
    for axis in (0, 1):
        filtered = _filter(image, bicubic_taps(scale), REACH * scale, axis)
        image = quantised(filtered[::scale] if axis == 0 else filtered[:, ::scale])
    return image


def enlarge_bicubic(image: np.ndarray, scale: int) -> np.ndarray:
    """Enlargement of a uint8 picture."""
    offsets = np.arange(-REACH, REACH + 1)
    for axis in (0, 1):
        centres = (np.arange(scale) + 0.5) / scale - 0.5
        phases = [quantised(_filter(image, _cubic(offsets - centre), REACH, axis)) for centre in centres]
        image = np.stack(phases, axis + 1).reshape(*image.shape[:axis], -1, *image.shape[axis + 1 :])
    return image


def crop_to_multiple(image: np.ndarray, scale: int) -> np.ndarray:
    return image[: image.shape[0] // scale * scale, : image.shape[1] // scale * scale]


def rescaling(across: float, down: float) -> np.ndarray:
    """The homography from a picture's pixels to those of its resized copy, with pixel centres aligned."""
    return np.array([[across, 0, (across - 1) / 2], [0, down, (down - 1) / 2], [0, 0, 1]])


def _cubic(distance: np.ndarray) -> np.ndarray:
    d = np.abs(distance)
    return np.where(d <= 1, (1.5 * d - 2.5) * d * d + 1, np.where(d < 2, ((2.5 - 0.5 * d) * d - 4) * d + 2, 0))


def _filter(image: np.ndarray, taps: np.ndarray, anchor: int, axis: int) -> np.ndarray:
    # At x2 and x4 the taps are short binary fractions, so float32 sums are exact and ties round as MATLAB's do.
    kernel, origin = (taps[:, None], (0, anchor)) if axis == 0 else (taps[None], (anchor, 0))
    source = image.astype(np.float32)
    return cv2.filter2D(source, -1, kernel.astype(np.float32), anchor=origin, borderType=cv2.BORDER_REFLECT)
