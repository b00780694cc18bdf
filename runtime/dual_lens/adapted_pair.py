"""Adapting to a pair and then enlarging that pair: what the command, folders of pairs and the evaluation all do."""

import logging
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from twinsr.runtime.dual_lens.options import Adaptation
from twinsr.runtime.dual_lens.upscaler import DualLensUpscaler, shot_of

log = logging.getLogger(__name__)


class AdaptedPair:
    """The frames are grey, RGB or RGBA, in either order."""

    def __init__(
        self,
        wide: np.ndarray,
        tele: np.ndarray,
        scale: int,
        options: Adaptation,
        device: str,
        bits: int | None = None,
        earlier: DualLensUpscaler | None = None,
        show_alignment: Callable[[np.ndarray], None] | None = None,
    ) -> None:
        """`earlier` is a profile to go on from, by its own recipe. `show_alignment` is called before any training."""
        shot = shot_of(wide, tele, "rgb", bits)
        overlap = shot.aligned(scale)
        log.info(
            "the tele shows %s wide pixels, %.2f times as large", overlap.sampler.size, shot.placement.magnification
        )
        if show_alignment:
            show_alignment(overlap.picture())
        options = replace(options, recipe=earlier.record["recipe"]) if earlier else options
        self.profile = DualLensUpscaler.from_overlaps([overlap], shot, options, device, "rgb", bits, earlier)
        self.wide_index = int(shot.was_swapped)
        """Which of the two frames was the wide one."""
        self._wide, self._tele = (tele, wide) if shot.was_swapped else (wide, tele)

    def enlarged(self, fusion: bool) -> np.ndarray:
        return self.profile(self._wide, self._tele if fusion else None)

    def __enter__(self) -> "AdaptedPair":
        return self

    def __exit__(self, *_: object) -> None:
        self.profile.close()
