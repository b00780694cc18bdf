"""Holding an output's brightness and colour to its input's."""

import cv2
import numpy as np

from twinsr.images import size_of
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
    for _ in range(_MOST_CORRECTIONS):
        reduced = cv2.resize(output, size_of(frame), interpolation=cv2.INTER_AREA)
        difference = cv2.subtract(frame.reshape(reduced.shape), reduced, dtype=cv2.CV_32F)
        coarse = cv2.resize(difference, cells, interpolation=cv2.INTER_AREA)
        residual = np.atleast_3d(cv2.GaussianBlur(coarse, (0, 0), _BLUR / _CELL, borderType=cv2.BORDER_REFLECT))[
            ..., :3
        ] / one_level(frame)
        if np.abs(residual).max() <= _TOLERATED:
            return
        share = ((np.abs(residual) - _TOLERATED) / (_CORRECTED - _TOLERATED)).clip(0, 1)
        excess = np.atleast_3d(cv2.resize(residual * share, size_of(frame)))
        where = cv2.resize(
            cv2.dilate(np.asarray(share.any(2), np.uint8), np.ones((3, 3))),
            size_of(frame),
            interpolation=cv2.INTER_NEAREST,
        )
        for left, top, width, height, _ in cv2.connectedComponentsWithStats(where)[2][1:]:
            box = excess[top : top + height, left : left + width]
            change = cv2.resize(box, (width * scale, height * scale))
            add_levels(output[top * scale :, left * scale :][: height * scale, : width * scale], change)
            box[:] = 0  # boxes can overlap
