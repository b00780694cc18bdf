"""How two views of unknown geometry lie against each other."""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from twinsr.description import Description, size_of
from twinsr.runtime.frames import green_levels

_PATCH = 24
_GRID = (5, 3)
_LEAST_CORRELATION, _CHANCE_CORRELATION = 0.85, 0.7
_FEWEST_MATCHES = 4
_COVERED = 0.4
_SHIFT_STEP = 8  # so that it seldom changes within a video
_ROW_REACH, _COLUMN_REACH = 0.025, 0.15  # as shares of the frame
_NETWORK_REACH = 76  # columns in which an edge network finds a match by itself


class Offset(NamedTuple):
    """Where a thing in the left view lies in the right, relative to its own place."""

    down: int
    across: int
    support: float
    """The share of the detailed patches that agree on `down`."""


def measure_offset(left: np.ndarray, right: np.ndarray) -> Offset | None:
    """The median over a few detailed patches; None where too few of them agree."""
    tried = list(_best_matches(left, right))
    found = [(down, across) for correlation, down, across in tried if correlation > _LEAST_CORRELATION]
    if len(found) < _FEWEST_MATCHES:
        return None
    downs, acrosses = np.array(found).T
    down = int(np.median(downs))
    agreeing = np.abs(downs - down) <= 1 + _row_reach(left) // 5
    if agreeing.sum() < max(_FEWEST_MATCHES, len(found) / 2):
        return None
    return Offset(down, int(np.median(acrosses[agreeing])), float(agreeing.sum() / len(tried)))


def are_unrelated(left: np.ndarray, right: np.ndarray) -> bool:
    """Whether one view is covered, or shows something else. False where there is too little to tell by."""
    step = 1 + max(left.shape[:2]) // 128
    least, most = sorted(float(green_levels(view[::step, ::step]).std()) for view in (left, right))
    if least < _COVERED * most:
        return True
    # Blurred, or a dark frame's noise would hide its matches.
    matches = _best_matches(cv2.blur(left, (3, 3)), cv2.blur(right, (3, 3)), _NETWORK_REACH)
    correlations = [correlation for correlation, _, _ in matches]
    return len(correlations) >= _FEWEST_MATCHES and float(np.quantile(correlations, 0.75)) < _CHANCE_CORRELATION


def _best_matches(left: np.ndarray, right: np.ndarray, least_columns: int = 16) -> Iterator[tuple[float, int, int]]:
    """(correlation, down, across) for a detailed patch in each cell of a grid."""
    width, height = size_of(left)
    rows, columns = _row_reach(left), max(least_columns, round(width * _COLUMN_REACH))
    side = _PATCH * (1 + min(width, height) // 700)
    if height < side + 2 * rows or width < 2 * side:
        return
    for top in np.linspace(rows, height - side - rows, _GRID[1] + 2, dtype=int)[1:-1]:
        own, other = green_levels(left[top : top + side]), green_levels(right[top - rows : top + side + rows])
        # Corners, not edges: a patch must pin both directions.
        cornerness = cv2.blur(cv2.cornerMinEigenVal(own, 3).sum(0, keepdims=True), (side, 1), anchor=(0, 0))[0]
        for stretch in np.array_split(np.arange(width - side + 1), _GRID[0]):
            start = stretch[cornerness[stretch].argmax()]
            if cornerness[start] < side:
                continue
            first = max(start - columns, 0)
            searched, patch = other[:, first : start + side + columns], own[:, start : start + side]
            correlations = cv2.matchTemplate(searched, patch, cv2.TM_CCOEFF_NORMED)
            _, best, _, (across, down) = cv2.minMaxLoc(correlations)
            # A tie goes to the same row, so that an offset near a half does not flip from frame to frame.
            level = correlations[rows].max() > best - 0.01
            yield best, 0 if level else down - rows, first + across - start


def _row_reach(view: np.ndarray) -> int:
    return max(4, round(len(view) * _ROW_REACH))


def matching_shift(offset: Offset | None, model: Description) -> np.ndarray:
    """A graph's `offset` input: the (across, down) that puts matches on equal rows, and within a bounded search."""
    if offset is None:
        return np.zeros(2, np.int32)
    reach = model.margin.width // 4
    is_in_reach = model.row_attention or -reach <= offset.across <= reach // 8
    across = 0 if is_in_reach else round((offset.across + reach // 2) / _SHIFT_STEP) * _SHIFT_STEP
    return np.array([across, offset.down], np.int32)
