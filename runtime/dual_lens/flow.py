"""Dense flow from the wide picture to the tele as the wide camera would have seen it, by OpenCV's DIS."""

from typing import Any

import cv2
import numpy as np

from twinsr.description import size_of
from twinsr.optics import quantised

_ENLARGED_BELOW, _REDUCED_ABOVE = 300_000, 1_200_000


def dense_flow(wide: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """Between grey floats, over any parallax. Small pictures are enlarged first, to make the patches finer."""
    zoom = 2 if wide.size < _ENLARGED_BELOW else 1
    darkest, brightest = np.percentile(wide[::3, ::3], (0.5, 99.5))
    gain = 255 / max(brightest - darkest, 40)
    first, second = (
        quantised((cv2.resize(grey, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_CUBIC) - darkest) * gain)
        for grey in (wide, seen)
    )
    flow = _search(finest=int(wide.size > _REDUCED_ABOVE), smoothness=20).calc(first, second, None)
    return cv2.resize(flow, size_of(wide), interpolation=cv2.INTER_AREA) / zoom


def residual_flow(wide: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """Between grey uint8 pictures that are already aligned to about a pixel."""
    search = _search(finest=0, smoothness=14)
    if hasattr(search, "setCoarsestScale"):  # early OpenCV 4 always searches the whole pyramid
        search.setCoarsestScale(1)
    return search.calc(wide, seen, None)


def _search(finest: int, smoothness: float) -> Any:
    search = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    search.setFinestScale(finest)
    search.setPatchSize(12)
    search.setPatchStride(3)
    search.setVariationalRefinementAlpha(smoothness)
    search.setVariationalRefinementIterations(10)
    return search
