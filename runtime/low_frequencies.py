"""Holding an output's brightness and colour to its input's."""

from collections.abc import Sequence

import cv2
import numpy as np

from twinsr.description import size_of
from twinsr.runtime.frames import add_levels, one_level

_BLUR, _CELL = 3.5, 2  # in input pixels
_TOLERATED, _CORRECTED = 0.7, 0.85  # in grey levels; between the two, the correction fades in
_MOST_CORRECTIONS = 8


def keep_low_frequencies(output: np.ndarray, frame: np.ndarray) -> None:
    """Bring the output's local mean back to its input's, in place, wherever it has strayed by about a level.

    Photographs seldom need it. Text and dot patterns do: sharpening overshoots black or white, and is clipped.
    """
    if output.dtype.kind == "f":  # floats are not clipped
        return
    scale, cells = len(output) // len(frame), tuple(-(-side // _CELL) for side in size_of(frame))
    difference = _difference(frame, output)
    for _ in range(_MOST_CORRECTIONS):
        coarse = cv2.resize(difference, cells, interpolation=cv2.INTER_AREA)
        blurred = cv2.GaussianBlur(coarse, (0, 0), _BLUR / _CELL, borderType=cv2.BORDER_REFLECT)
        residual = np.atleast_3d(blurred)[..., :3] / one_level(frame)
        if np.abs(residual).max() <= _CORRECTED:
            return
        share = ((np.abs(residual) - _TOLERATED) / (_CORRECTED - _TOLERATED)).clip(0, 1)
        excess = residual * share
        strayed = cv2.dilate(np.asarray(excess.any(2), np.uint8), np.ones((3, 3)))
        for contour in cv2.findContours(strayed, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
            box = cv2.boundingRect(contour)
            own, part, change = _within(box, frame, _CELL), _within(box, output, _CELL * scale), _within(box, excess, 1)
            add_levels(part, cv2.resize(change, size_of(part)))
            _within(box, difference, _CELL)[:] = _difference(own, part)
            change[:] = 0  # boxes can overlap


def _difference(frame: np.ndarray, output: np.ndarray) -> np.ndarray:
    reduced = cv2.resize(output, size_of(frame), interpolation=cv2.INTER_AREA)
    return cv2.subtract(frame.reshape(reduced.shape), reduced, dtype=cv2.CV_32F)


def _within(box: Sequence[int], picture: np.ndarray, zoom: int) -> np.ndarray:
    left, top, width, height = (zoom * side for side in box)
    return picture[top : top + height, left : left + width]
