"""The stereo upscaler that apps call."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from twinsr.description import Size, size_of
from twinsr.errors import TwinsrError
from twinsr.runtime.catalogue import DEFAULT_MODEL
from twinsr.runtime.frames import checked_frames
from twinsr.runtime.layouts import Layout, split_views
from twinsr.runtime.offsets import are_unrelated, lined_up
from twinsr.runtime.rigs.calibration_files import Calibration
from twinsr.runtime.rigs.stereo_rig import StereoRig
from twinsr.runtime.upscaler import Model, Upscaler


class StereoUpscaler(Upscaler):
    def __init__(
        self,
        model: Model | Sequence[Model] = DEFAULT_MODEL,
        *,
        rig: str | Path | Sequence[str | Path] | None = None,
        rectified: bool = False,
        **options: Any,
    ) -> None:
        """Enlarges both views of a stereo pair. The other options are those of `Upscaler`.

        Args:
            model: A shipped name or a model file. Several are averaged.
            rig: A calibration: one file, two, or their folder. Frames are then rectified, and come out so.
            rectified: The frames' rows are known to match, so their offset need not be measured.
        """
        self._rig_for = lru_cache(4)(Calibration(rig).rig_for) if rig else None
        self._rectified = rectified
        super().__init__(model, **options)
        if self.description.views != 2:
            self.close()
            raise TwinsrError(f"{self.description.name} is a single-view model: use it with twinsr dual-lens")

    def __call__(self, left: Any, right: Any, *, out: Sequence[Any] | None = None) -> tuple[Any, Any]:
        """Two frames in, two enlarged frames of the same kind out: new arrays, or the two of `out`."""
        left_sr, right_sr = self.upscale([left, right], out)
        return left_sr, right_sr

    def packed(
        self, frame: np.ndarray, layout: Layout = "side-by-side", out: Sequence[Any] | None = None
    ) -> tuple[Any, Any]:
        """The same from one frame that holds both views."""
        left_sr, right_sr = self._delivered(self._enlarged(self._decoded([frame], layout)), out)
        return left_sr, right_sr

    def sequence(self) -> "StereoUpscaler":
        """For the consecutive frames of one video."""
        return self

    def reset(self) -> None:
        """No model has a state yet."""

    def output_rig(self, frame: tuple[int, int], mono: bool = False) -> StereoRig:
        """The camera matrices of the outputs, for inputs of this (width, height). Depth from them stays metric."""
        if not self._rig_for:
            raise TwinsrError("camera matrices need a calibration: pass rig=")
        return self._rig_for(Size(*frame), mono).enlarged(self.scale)

    def _decoded(self, views: Sequence[Any], layout: Layout | None = None) -> list[np.ndarray]:
        frames = super()._decoded(views)
        return checked_frames(split_views(frames[0], layout)) if layout else frames

    def _enlarged(self, frames: list[np.ndarray]) -> list[np.ndarray]:
        if self._rig_for:
            frames = self._rig_for(size_of(frames[0]), frames[0].shape[2:] in ((), (1,))).rectify(frames)
        if not self.description.local and are_unrelated(*frames):
            # Attention must take something from the other view, even a blank or wrong one. Block matching need not.
            enlarge = super()._enlarged
            return [enlarge([frame, frame])[side] for side, frame in enumerate(frames)]
        if self._rig_for or self._rectified:
            return super()._enlarged(frames)
        return lined_up(super()._enlarged, frames, self.description)

    def _takes_gpu_arrays(self) -> bool:
        return super()._takes_gpu_arrays() and not self._rig_for
