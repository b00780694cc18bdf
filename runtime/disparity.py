"""A quick guess at where a piece of one view lies in the other."""

import cv2
import numpy as np

from twinsr.runtime.frames import green_levels

_LEAST_CORRELATION = 0.4
_ROWS_COMPARED = 24


def dominant_disparity(left: np.ndarray, right: np.ndarray, start: int, width: int) -> int:
    """How far to the left `left[:, start : start + width]` lies in `right`; 0 where nothing matches.

    Both are the same rows of two views. The answer is good to a few pixels.
    """
    step = max(1, min(len(left) // _ROWS_COMPARED, width // 16))

    def small(view: np.ndarray) -> np.ndarray:
        green = green_levels(view[: len(view) // step * step, : view.shape[1] // step * step])
        return cv2.resize(green, None, fx=1 / step, fy=1 / step, interpolation=cv2.INTER_AREA)

    piece = small(left[:, start : start + width])
    if not piece.std() > 1e-3 * piece.mean():
        return 0
    # Mirrored edges let a piece match where part of it has left the other frame.
    edge = piece.shape[1] // 2
    searched = cv2.copyMakeBorder(small(right), 0, 0, edge, edge, cv2.BORDER_REFLECT)
    correlation = cv2.matchTemplate(searched, piece, cv2.TM_CCOEFF_NORMED)[0]
    disparities = start - (np.arange(len(correlation)) - edge) * step
    best = np.argmax(correlation - 1e-5 * np.abs(disparities))  # of equal matches in a pattern, the nearest
    return int(disparities[best]) if correlation[best] > _LEAST_CORRELATION else 0
