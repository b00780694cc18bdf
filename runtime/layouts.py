"""Frames that hold both views."""

from typing import Literal, get_args

import numpy as np

from twinsr.description import size_of
from twinsr.errors import TwinsrError
from twinsr.runtime.offsets import measure_offset

Layout = Literal["side-by-side", "cross-eyed", "top-bottom"]
_LEAST_SUPPORT = 0.4


def split_views(frame: np.ndarray, layout: Layout) -> list[np.ndarray]:
    """The left and right views, with no copy. Of an odd number, the middle row or column is a divider."""
    if layout not in get_args(Layout):
        raise TwinsrError(f"no layout '{layout}': choose from {', '.join(get_args(Layout))}")
    turned = frame if layout == "top-bottom" else frame.swapaxes(0, 1)
    half = len(turned) // 2
    halves = [turned[:half], turned[len(turned) - half :]][:: -1 if layout == "cross-eyed" else 1]
    return halves if layout == "top-bottom" else [part.swapaxes(0, 1) for part in halves]


def joined_views(views: list[np.ndarray], layout: Layout) -> np.ndarray:
    return np.concatenate(views[:: -1 if layout == "cross-eyed" else 1], axis=0 if layout == "top-bottom" else 1)


def find_layout(frame: np.ndarray, name: object) -> Layout:
    """Side by side or top and bottom, whichever way the halves show one scene."""
    layouts: tuple[Layout, ...] = ("side-by-side", "top-bottom")
    offsets = {layout: measure_offset(*split_views(frame, layout)) for layout in layouts if min(size_of(frame)) > 1}
    support = {
        layout: offset.support for layout, offset in offsets.items() if offset and offset.support >= _LEAST_SUPPORT
    }
    if not support:
        raise TwinsrError(
            f"{name} holds one view, and a second view is needed: give LEFT and RIGHT, or if its halves are the two "
            "views, add --layout side-by-side or top-bottom"
        )
    return max(support, key=support.__getitem__)
