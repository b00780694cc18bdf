"""Two views as one frame for viewing."""

from pathlib import Path
from typing import Literal

import numpy as np

from twinsr.errors import TwinsrError
from twinsr.images import colour_of
from twinsr.runtime.layouts import RIGHT_FIRST, SWAPPED, Layout, joined_views

Packing = Literal["side-by-side", "cross-eyed", "top-bottom", "bottom-top", "anaglyph"]

CROSS_EYED_SUFFIXES = (".jps", ".pns")


def packed(views: list[np.ndarray], packing: Packing) -> np.ndarray:
    """An anaglyph is for glasses with red on the left, and needs RGB or grey views."""
    left, right = _alike(views)
    if packing != "anaglyph":
        return joined_views([left, right], packing)
    return np.dstack([colour_of(left)[..., :1], right[..., 1:] if right.ndim == 3 else colour_of(right)[..., 1:]])


def left_first(layout: Layout | None) -> Layout:
    return SWAPPED[layout] if layout in RIGHT_FIRST else layout or "side-by-side"


def check_packing(target: Path, packing: Packing | None) -> None:
    """Refuse a layout that the file's kind rules out."""
    suffix = target.suffix.lower()
    if packing and (suffix == ".mpo" or (suffix in CROSS_EYED_SUFFIXES and packing != "cross-eyed")):
        raise TwinsrError(f"a {suffix} file has its own layout: leave out --output-layout, or write JPEG or PNG")


def _alike(views: list[np.ndarray]) -> list[np.ndarray]:
    """With the depth and the channels of whichever has more."""
    if any(view.dtype == np.uint16 for view in views):
        views = [view * np.uint16(257) if view.dtype == np.uint8 else view for view in views]
    if views[0].shape == views[1].shape:
        return views
    views = [view if view.ndim == 3 else colour_of(view) for view in views]
    opaque = np.full(views[0].shape[:2], np.iinfo(views[0].dtype).max, views[0].dtype)
    channels = max(view.shape[2] for view in views)
    return [view if view.shape[2] == channels else np.dstack([view, opaque]) for view in views]
