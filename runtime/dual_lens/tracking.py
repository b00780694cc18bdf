"""The CPU's share of fusion: following the tele from where it is expected, on small grey pictures."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from twinsr.description import Size, size_of
from twinsr.errors import TwinsrError
from twinsr.resize import rescaling
from twinsr.runtime.dual_lens.flow import quick_flow
from twinsr.runtime.dual_lens.locating import Placement
from twinsr.runtime.spec import Region

_TRACKED_PIXELS, _COARSEST_STEP = 150_000, 4
_SMALLEST_SIDE = 16
_SAME_MAGNIFICATION = 0.04
_FEATHER = 0.02
"""The width over which the detail fades in at the tele's edge, as a share of its shorter side."""
_GAIN_CELL, _GAIN_SPREAD = 4, 5.0


class Window(NamedTuple):
    """All that the graphs of fusion need to know of a placement. A new one costs a GPU new engines."""

    box: Region
    """Of the wide frame."""
    step: int
    """Wide pixels for each tracked one."""
    magnification: float

    @classmethod
    def of(cls, placement: Placement, wide: Size, tele: Size, earlier: "Window | None" = None) -> "Window":
        """`earlier`, if that still serves."""
        first, last = placement.bounds(wide, tele)
        first = first // 2 * 2  # whole colour samples
        step = min(max(math.ceil(math.sqrt(np.prod(last - first) / _TRACKED_PIXELS)), 1), _COARSEST_STEP)
        sides = (last - first) // math.lcm(2, step) * math.lcm(2, step)
        if min(sides) < _SMALLEST_SIDE * step:
            raise TwinsrError("the pictures barely overlap: point both cameras at one scene")
        window = cls(Region(*first.tolist(), *sides.tolist()), step, round(placement.magnification, 2))
        if earlier and abs(earlier.magnification / window.magnification - 1) < _SAME_MAGNIFICATION:
            moved = np.abs(np.subtract(earlier.box, window.box)).max()
            return earlier if moved < _SAME_MAGNIFICATION * min(sides) else window
        return window

    @property
    def size(self) -> Size:
        return Size(self.box.width, self.box.height)

    @property
    def soft_step(self) -> int:
        """Tele pixels for each one of the blurred tele that is matched against."""
        return max(int(self.magnification / 1.8), 1)

    def used(self, tele: Size) -> Size:
        """The part of the tele that holds whole pixels of that."""
        return Size(*(side // self.soft_step * self.soft_step for side in tele))


class Track(NamedTuple):
    """Places in the tele run from -1 to 1 across it, and the box's first pixel spans 0 to 1."""

    affine: np.ndarray
    """2x3: from the box's (x, y, 1) to a place in the tele."""
    fields: np.ndarray
    """(4, 1, rows, columns), for each tracked pixel: what to add to that x and y, the tele's gain, and its weight."""
    likeness: float
    """The correlation of the two pictures, once aligned."""


def track(wide: np.ndarray, tele: np.ndarray, placement: Placement, window: Window, tele_size: Size) -> Track:
    """`wide` is the box and `tele` the whole tele, reduced by the window's steps."""
    box, step, tele_step = window.box, window.step, window.step * window.soft_step
    from_box = placement.to_tele @ np.array([[1, 0, box.x], [0, 1, box.y], [0, 0, 1]])
    to_small = rescaling(1 / tele_step, 1 / tele_step)
    homography = to_small @ from_box @ rescaling(step, step)
    grid = np.dstack(np.meshgrid(*(np.arange(side, dtype=np.float32) for side in size_of(wide))))

    def seen_from(points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        places = cv2.perspectiveTransform(points, homography)
        seen = cv2.remap(tele, places, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        across, down = cv2.split(places)
        depth = np.minimum(np.minimum(across, tele.shape[1] - 1 - across), np.minimum(down, len(tele) - 1 - down))
        depth[seen < 0.5] = 0  # the black border that rectifying or stabilising leaves
        return places, seen, depth * (tele_step / window.magnification)

    _, seen, depth = seen_from(grid)
    places, seen, depth = seen_from(grid + quick_flow(wide, _standing_in(wide, seen, depth > 1)[0]))
    inside = depth > 1
    seen, overall_gain = _standing_in(wide, seen, inside)
    own, other = (_middle_frequencies(picture) * inside for picture in (wide, seen))
    likeness = float(np.vdot(own, other) / (np.sqrt(np.vdot(own, own)) * np.sqrt(np.vdot(other, other)) + 1e-3))

    # Phones tone-map each camera locally. The ratio of contrasts is used: any mismatch would pull a regression down.
    cells = tuple(side // _GAIN_CELL for side in size_of(wide))
    contrasts = [
        cv2.GaussianBlur(cv2.resize(each * each, cells, interpolation=cv2.INTER_AREA), (0, 0), _GAIN_SPREAD) + 2
        for each in (own, other)
    ]
    gain = overall_gain * cv2.resize(np.sqrt(contrasts[0] / contrasts[1]).clip(0.5, 2), size_of(wide))
    weight = ((depth - 1) / max(_FEATHER * min(window.size), 3)).clip(0, 1)

    width, height = window.used(tele_size)
    to_unit = np.array([[2 / width, 0, 1 / width - 1], [0, 2 / height, 1 / height - 1]])
    corners = np.array([[(0, 0), (box.width, 0), (0, box.height), window.size]], np.float32)
    targets = cv2.transform(cv2.perspectiveTransform(corners - 0.5, from_box), to_unit)
    affine = np.linalg.lstsq(np.c_[corners[0], np.ones(4)], targets[0], rcond=None)[0].T
    offsets = cv2.transform(places, to_unit @ np.linalg.inv(to_small)) - cv2.transform((grid + 0.5) * step, affine)
    fields = np.stack([*cv2.split(offsets), gain, weight], dtype=np.float32)[:, None]
    return Track(affine.astype(np.float32), fields, likeness)


def _standing_in(wide: np.ndarray, seen: np.ndarray, inside: np.ndarray) -> tuple[np.ndarray, float]:
    """The tele with the wide's brightness and contrast, and the wide where there is no tele; and the gain."""
    (mean, spread), (seen_mean, seen_spread) = (
        (value.item() for value in cv2.meanStdDev(picture, mask=inside.view(np.uint8))) for picture in (wide, seen)
    )
    gain = (spread + 0.1) / (seen_spread + 0.1)
    return np.where(inside, (seen - seen_mean) * gain + mean, wide), gain


def _middle_frequencies(picture: np.ndarray) -> np.ndarray:
    """Where neither noise nor shading counts for much."""
    return cv2.GaussianBlur(picture, (7, 7), 1.5) - cv2.blur(picture, (13, 13))
