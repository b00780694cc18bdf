"""Frames that hold both views."""

from typing import get_args

import cv2
import numpy as np

from twinsr.description import size_of
from twinsr.errors import TwinsrError
from twinsr.images.picture import Layout

_STACKED, RIGHT_FIRST = ("top-bottom", "bottom-top"), ("cross-eyed", "bottom-top")
SWAPPED: dict[Layout, Layout] = {
    "side-by-side": "cross-eyed",
    "cross-eyed": "side-by-side",
    "top-bottom": "bottom-top",
    "bottom-top": "top-bottom",
}

_WORKING_PIXELS = 100_000
_FEATURES = 600
# A twin is this much nearer than any third feature, and no third is as near as a copy would be.
_DISTINCT, _COPY_DISTANCE = 0.75, 120
# As shares of a view: the largest disparity, the largest vertical offset, and the scatter about that offset.
_COLUMN_REACH, _ROW_REACH, _ROW_SCATTER = 0.3, 0.06, 0.012
_FEWEST_MATCHES, _LEAST_SHARE = 8, 0.02


def split_views(frame: np.ndarray, layout: Layout) -> list[np.ndarray]:
    """The left and right views, with no copy. Of an odd number, the middle row or column is a divider."""
    if layout not in get_args(Layout):
        raise TwinsrError(f"no layout '{layout}': choose from {', '.join(get_args(Layout))}")
    turned = frame if layout in _STACKED else frame.swapaxes(0, 1)
    half = len(turned) // 2
    halves = [turned[:half], turned[len(turned) - half :]][:: -1 if layout in RIGHT_FIRST else 1]
    return halves if layout in _STACKED else [part.swapaxes(0, 1) for part in halves]


def joined_views(views: list[np.ndarray], layout: Layout) -> np.ndarray:
    return np.concatenate(views[:: -1 if layout in RIGHT_FIRST else 1], axis=0 if layout in _STACKED else 1)


def find_layout(frame: np.ndarray, name: object) -> Layout:
    layout = seen_layout(frame)
    if layout is None:
        raise no_layout_error(name)
    return layout


def no_layout_error(name: object) -> TwinsrError:
    return TwinsrError(
        f"{name} holds one view, and a second view is needed: give LEFT and RIGHT, or if its halves are the two "
        "views, add --layout side-by-side or top-bottom"
    )


def seen_layout(frame: np.ndarray) -> Layout | None:
    """Side by side or top and bottom, if the halves show one scene that way.

    In a pair, a feature has one twin in the whole frame, half a frame away. In bricks, tiles or a chessboard it has
    many, so it counts for nothing.
    """
    grey = _working_copy(frame)
    starts, ends, features = _twins(grey)
    width, height = size_of(grey)
    counts: dict[Layout, int] = {
        "side-by-side": _count_on_one_row(ends - starts, (width / 2, 0), (width / 2, height)),
        "top-bottom": _count_on_one_row(ends - starts, (0, height / 2), (width, height / 2)),
    }
    best = max(counts, key=counts.__getitem__)
    return best if counts[best] >= max(_FEWEST_MATCHES, _LEAST_SHARE * features) else None


def _working_copy(frame: np.ndarray) -> np.ndarray:
    """One channel at a fixed size and full contrast, so that neither a small frame nor a dim one has fewer features."""
    channels = np.atleast_3d(frame)
    factor = min((_WORKING_PIXELS / channels[..., 0].size) ** 0.5, 3)
    step = max(1, int(0.25 / factor))
    channel = channels[::step, ::step, min(1, channels.shape[2] - 1)].astype(np.float32)
    size = [max(16, round(side * factor)) for side in size_of(frame)]
    resized = cv2.resize(channel, size, interpolation=cv2.INTER_AREA if factor < 1 else cv2.INTER_CUBIC)
    dark, bright = np.percentile(resized[::2, ::2], (0.5, 99.5))
    return np.clip((resized - dark) * (255 / max(bright - dark, 1e-3)), 0, 255).astype(np.uint8)


def _twins(grey: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
    """The two places of each feature that looks much more like one other than like any third; and how many looked."""
    points, descriptors = cv2.SIFT.create(_FEATURES, contrastThreshold=0.01).detectAndCompute(grey, None)
    if len(points) < 2 * _FEWEST_MATCHES:
        return np.empty((0, 2)), np.empty((0, 2)), len(points)
    places = np.array([point.pt for point in points])
    # Each feature's nearest is itself.
    found = cv2.BFMatcher().knnMatch(descriptors, descriptors, k=3)
    pairs = [
        (twin.queryIdx, twin.trainIdx)
        for _, twin, third in found
        if third.distance > max(twin.distance / _DISTINCT, _COPY_DISTANCE)
    ]
    first, second = np.array(pairs, int).reshape(-1, 2).T
    return places[first], places[second], len(points)


def _count_on_one_row(moves: np.ndarray, shift: tuple[float, float], view: tuple[float, float]) -> int:
    """How many moves are `shift`, but for a disparity and a vertical offset that they share."""
    across, down = ((moves - shift) / view).T
    downs = down[(np.abs(across) < _COLUMN_REACH) & (np.abs(down) < _ROW_REACH)]
    return int((np.abs(downs - downs[:, None]) < _ROW_SCATTER).sum(1).max(initial=0))
