"""One wide frame and one tele frame of the same moment, as RGB uint8."""

import logging
from typing import NamedTuple

import numpy as np

from twinsr.description import Size, size_of
from twinsr.errors import TwinsrError
from twinsr.runtime.dual_lens.camera import Camera
from twinsr.runtime.dual_lens.locating import Placement, locate
from twinsr.runtime.dual_lens.overlap import Overlap, align

log = logging.getLogger(__name__)

MAX_OUTPUT_PIXELS = 400_000_000


class Shot(NamedTuple):
    """Two frames in the right order."""

    wide: np.ndarray
    tele: np.ndarray
    placement: Placement
    was_swapped: bool

    @classmethod
    def of(cls, wide: np.ndarray, tele: np.ndarray) -> "Shot":
        placement = locate(wide, tele)
        if placement.magnification > 1:
            return cls(wide, tele, placement, False)
        log.warning("the first picture is the tele and the second is the wide: taking them the other way round")
        return cls(tele, wide, placement.swapped(), True)

    def aligned(self, scale: int, camera: Camera | None = None) -> Overlap:
        check_scale(scale)
        check_output_size(size_of(self.wide), scale)
        return align(self.wide, self.tele, self.placement, scale, camera)


def check_scale(scale: int) -> None:
    if scale not in (2, 4):
        raise TwinsrError(f"dual lens cannot enlarge {scale} times: use scale 2 or 4")


def check_output_size(wide: Size, scale: int) -> None:
    if wide.width * wide.height * scale**2 > MAX_OUTPUT_PIXELS:
        raise TwinsrError(f"x{scale} would make more than {MAX_OUTPUT_PIXELS:,} pixels: crop, or use a lower scale")
