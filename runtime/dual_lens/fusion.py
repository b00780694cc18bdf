"""Bringing the tele's real detail into the overlap."""

from collections.abc import Callable

import cv2
import numpy as np

from twinsr.description import size_of
from twinsr.optics import quantised
from twinsr.runtime.dual_lens.flow import residual_flow
from twinsr.runtime.dual_lens.overlap import Overlap, along_flow
from twinsr.runtime.dual_lens.trust import grey_of

Enlarge = Callable[[np.ndarray], np.ndarray]

_FEATHER = 0.02
"""The width over which the detail fades in at the overlap's edge, as a share of its shorter side."""
_LARGEST_REALIGNED = 4_000_000  # output pixels
_FINE, _COARSE = 0.75, 2.0  # in wide pixels
_NOISE_TAKEN_OUT = 0.4


def missing_detail(overlap: Overlap, enlarged: np.ndarray, enlarge: Enlarge, modelled: bool) -> np.ndarray:
    """What to add to `enlarged`, the upscaled wide frame over the overlap's box, in grey levels.

    It holds no colour or shading, so neither can show at the edge. `modelled` is whether the measured blur, noise and
    compression explain the wide camera.
    """
    scale = overlap.camera.scale
    if modelled:
        # The tele is put through the wide camera and enlarged again. What that loses, the wide frame lost too.
        imitation = _imitation(overlap, enlarge)
        if imitation.shape[0] * imitation.shape[1] <= _LARGEST_REALIGNED:
            overlap = _realigned(overlap, enlarged, imitation)
            imitation = _imitation(overlap, enlarge)
        detail = overlap.tele.clip(0, 255) - imitation
        detail -= _NOISE_TAKEN_OUT * _high_passed(enlarged.astype(np.float32) - imitation, _FINE * scale)
    else:  # the wide has halos and smears of its own, so all of its fine detail gives way
        detail = _high_passed(overlap.tele.clip(0, 255) - enlarged, _COARSE * scale)
    depth = cv2.distanceTransform(overlap.inside.astype(np.uint8), cv2.DIST_L2, 3)
    fade = np.minimum(depth / max(_FEATHER * min(depth.shape), 3), 1)
    detail *= cv2.resize(overlap.trust * fade, size_of(detail))[..., None]
    return detail


def _imitation(overlap: Overlap, enlarge: Enlarge) -> np.ndarray:
    return enlarge(overlap.camera.developed(overlap.blurred))


def _realigned(overlap: Overlap, enlarged: np.ndarray, imitation: np.ndarray) -> Overlap:
    """Once the network has undone the blur in both pictures, they can be matched more finely."""
    own, inside = grey_of(enlarged), cv2.resize(overlap.inside, size_of(enlarged)) > 0
    residual = residual_flow(own, np.where(inside, grey_of(imitation), own))
    flow = (
        overlap.flow + cv2.resize(residual, overlap.sampler.size, interpolation=cv2.INTER_AREA) / overlap.camera.scale
    )
    return along_flow(overlap.sampler, overlap.wide, flow, overlap.camera)


def _high_passed(levels: np.ndarray, spread: float) -> np.ndarray:
    levels -= cv2.GaussianBlur(levels, (0, 0), spread)
    return levels


def alignment_picture(overlap: Overlap) -> np.ndarray:
    """Side by side: the wide's box, the aligned tele, their difference (x4 about grey), and the trust."""
    shown = overlap.blurred * overlap.inside[..., None]
    difference = 128 + 4 * (overlap.wide - overlap.blurred) * overlap.inside[..., None]
    return np.hstack([overlap.wide, *map(quantised, (shown, difference, np.dstack([255 * overlap.trust] * 3)))])
