"""Whether depth survives upscaling: stereo matching on an output pair, against the same on the true pair."""

import cv2
import numpy as np

_BLOCK = 5
_FIXED_POINT = 16


def disparity_error(pair: np.ndarray, true_disparity: np.ndarray) -> float:
    """The mean absolute difference in pixels, where the true pair has a match. A lost match counts as disparity 0."""
    matched = true_disparity >= 0
    return float(np.abs(sgbm_disparity(pair).clip(0) - true_disparity)[matched].mean()) if matched.any() else 0.0


def sgbm_disparity(pair: np.ndarray) -> np.ndarray:
    """The left view's disparity by OpenCV's SGBM, up to a quarter of the width; negative where nothing matches."""
    reach = 16 * min(max(pair.shape[2] // 64, 1), 16)
    matcher = cv2.StereoSGBM.create(
        numDisparities=reach, blockSize=_BLOCK, P1=8 * 3 * _BLOCK**2, P2=32 * 3 * _BLOCK**2, uniquenessRatio=10
    )
    # SGBM leaves its first `reach` columns empty.
    left, right = (cv2.copyMakeBorder(view, 0, 0, reach, _BLOCK, cv2.BORDER_REPLICATE) for view in pair)
    return matcher.compute(left, right)[:, reach:-_BLOCK] / _FIXED_POINT
