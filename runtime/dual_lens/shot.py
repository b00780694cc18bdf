"""One wide frame and one tele frame of the same moment."""

import logging
from typing import NamedTuple

import numpy as np

from twinsr.errors import TwinsrError
from twinsr.runtime.dual_lens.camera import Camera
from twinsr.runtime.dual_lens.locating import Placement, locate
from twinsr.runtime.dual_lens.overlap import Overlap, align
from twinsr.runtime.frames import checked_frames, to_network

log = logging.getLogger(__name__)

MAX_OUTPUT_PIXELS = 400_000_000


class Shot(NamedTuple):
    """Two frames as the caller gave them, but in the right order."""

    wide: np.ndarray
    tele: np.ndarray
    placement: Placement
    was_swapped: bool

    @classmethod
    def of(cls, wide: np.ndarray, tele: np.ndarray) -> "Shot":
        frames = [checked_frames([frame])[0] for frame in (wide, tele)]
        placement = locate(*(to_network(frame, "uint8") for frame in frames))
        if placement.magnification > 1:
            return cls(frames[0], frames[1], placement, False)
        log.warning("the first picture is the tele and the second is the wide: taking them the other way round")
        return cls(frames[1], frames[0], placement.swapped(), True)

    def aligned(self, scale: int, camera: Camera | None = None) -> Overlap:
        check_scale(scale)
        if self.wide.shape[0] * self.wide.shape[1] * scale**2 > MAX_OUTPUT_PIXELS:
            raise TwinsrError(f"x{scale} would make more than {MAX_OUTPUT_PIXELS:,} pixels: crop, or use a lower scale")
        return align(to_network(self.wide, "uint8"), to_network(self.tele, "uint8"), self.placement, scale, camera)


def check_scale(scale: int) -> None:
    if scale not in (2, 4):
        raise TwinsrError(f"dual lens cannot enlarge {scale} times: use scale 2 or 4")
