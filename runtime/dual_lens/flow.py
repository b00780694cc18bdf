"""Dense flow from the wide picture to the tele as the wide camera would have seen it. Both are grey floats."""

import cv2
import numpy as np

from twinsr.images import size_of
from twinsr.optics import quantised

_ENLARGED_BELOW, _REDUCED_ABOVE = 300_000, 1_200_000


def dense_flow(wide: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """OpenCV's DIS, which follows large parallax. Small pictures are enlarged for it, to make its patches finer."""
    zoom = 2 if wide.size < _ENLARGED_BELOW else 1
    darkest, brightest = np.percentile(wide[::3, ::3], (0.5, 99.5))
    gain = 255 / max(brightest - darkest, 40)
    first, second = (
        quantised((cv2.resize(grey, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_CUBIC) - darkest) * gain)
        for grey in (wide, seen)
    )
    search = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    search.setFinestScale(int(wide.size > _REDUCED_ABOVE))
    search.setPatchSize(12)
    search.setPatchStride(3)
    search.setVariationalRefinementIterations(10)
    flow = search.calc(first, second, None)  # type: ignore[call-overload]
    return cv2.resize(flow, size_of(wide), interpolation=cv2.INTER_AREA) / zoom
