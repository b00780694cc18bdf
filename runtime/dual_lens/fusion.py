"""Bringing the tele's real detail into the overlap."""

from collections.abc import Callable

import cv2
import numpy as np

from twinsr.images import size_of
from twinsr.optics import quantised
from twinsr.runtime.dual_lens.overlap import Overlap

_FEATHER = 0.04
"""The width over which the detail fades in at the overlap's edge, as a share of its shorter side."""


def missing_detail(overlap: Overlap, enlarge: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """What to add to the enlarged wide frame over the overlap's box, in grey levels.

    The tele is put through the wide camera and enlarged again. What that loses is what the wide frame lost too. It
    holds no colour or shading, so neither can show at the edge, and a wrong match adds at worst some faint texture.
    """
    detail = overlap.tele.clip(0, 255)
    detail -= enlarge(overlap.camera.developed(overlap.blurred))
    depth = cv2.distanceTransform(overlap.inside.astype(np.uint8), cv2.DIST_L2, 3)
    fade = np.minimum(depth / max(_FEATHER * min(depth.shape), 3), 1)
    detail *= cv2.resize(overlap.trust * fade, size_of(detail))[..., None]
    return detail


def alignment_picture(overlap: Overlap) -> np.ndarray:
    """Side by side: the wide's box, the aligned tele, their difference (x4 about grey), and the trust."""
    shown = overlap.blurred * overlap.inside[..., None]
    difference = 128 + 4 * (overlap.wide - overlap.blurred) * overlap.inside[..., None]
    return np.hstack([overlap.wide, *map(quantised, (shown, difference, np.dstack([255 * overlap.trust] * 3)))])
