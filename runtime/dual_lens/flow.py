"""Dense flow from the wide picture to the tele as the wide camera would have seen it, by OpenCV's DIS."""

from typing import Any

import cv2
import numpy as np

from twinsr.description import size_of
from twinsr.optics import quantised

_ENLARGED_BELOW, _REDUCED_ABOVE = 300_000, 1_200_000
_WINDOW, _DAMPING = 2.5, 2.0
SLOPE = np.array([1, -8, 0, 8, -1], np.float32) / 12


def dense_flow(wide: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """Between grey floats, over any parallax. Small pictures are enlarged first, to make the patches finer."""
    zoom = 2 if wide.size < _ENLARGED_BELOW else 1
    first, second = _as_bytes(wide, seen, zoom)
    search: Any = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    search.setFinestScale(int(wide.size > _REDUCED_ABOVE))
    search.setPatchSize(12)
    search.setVariationalRefinementIterations(10)
    return cv2.resize(search.calc(first, second, None), size_of(wide), interpolation=cv2.INTER_AREA) / zoom


def quick_flow(wide: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """The same in a twentieth of the time, and good to about half a pixel."""
    search: Any = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    search.setFinestScale(0)
    search.setPatchSize(6)
    search.setGradientDescentIterations(12)
    search.setVariationalRefinementIterations(3)
    return search.calc(*_as_bytes(wide, seen, 1), None)


def residual_flow(wide: np.ndarray, seen: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """One Lucas-Kanade step, between grey floats that are already aligned to a fraction of a pixel."""
    difference, mean = wide - seen, (wide + seen) / 2
    difference -= cv2.GaussianBlur(difference, (0, 0), 2)
    across, down = cv2.filter2D(mean, -1, SLOPE[None]), cv2.filter2D(mean, -1, SLOPE[:, None])
    factors = ((across, across), (across, down), (down, down), (across, difference), (down, difference))
    xx, xy, yy, x, y = (cv2.GaussianBlur(weight * a * b, (0, 0), _WINDOW) for a, b in factors)
    xx, yy = xx + _DAMPING, yy + _DAMPING
    return (np.dstack([yy * x - xy * y, xx * y - xy * x]) / (xx * yy - xy * xy)[..., None]).clip(-0.5, 0.5)


def _as_bytes(wide: np.ndarray, seen: np.ndarray, zoom: int) -> list[np.ndarray]:
    darkest, brightest = np.percentile(wide[::3, ::3], (0.5, 99.5)).tolist()
    gain = 255 / max(brightest - darkest, 40)
    return [
        quantised((cv2.resize(grey, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_CUBIC) - darkest) * gain)
        for grey in (wide, seen)
    ]
