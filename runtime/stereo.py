"""The stereo upscaler that apps call."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

from twinsr.description import Size
from twinsr.errors import TwinsrError
from twinsr.runtime.catalogue import DEFAULT_MODEL
from twinsr.runtime.formats import PixelFormat
from twinsr.runtime.geometry import Geometry
from twinsr.runtime.layouts import Layout
from twinsr.runtime.rigs.stereo_rig import StereoRig
from twinsr.runtime.spec import FrameSpec, rig_record
from twinsr.runtime.upscaler import Model, Upscaler


class StereoUpscaler(Upscaler):
    def __init__(
        self,
        model: Model | Sequence[Model] = DEFAULT_MODEL,
        *,
        rig: Any = None,
        rectified: bool = False,
        disparity: int = 0,
        **options: Any,
    ) -> None:
        """Enlarges both views of a stereo pair. The other options are those of `Upscaler`.

        Args:
            model: A shipped name or a model file. Several are averaged.
            rig: A calibration, as `Calibration` takes it. The outputs are then rectified.
            rectified: The frames' rows are known to match, so their offset need not be measured.
            disparity: With `region`, how many pixels to its left the right view's output lies.
        """
        self._rig_for = None
        if rig is not None and not (isinstance(rig, (str, list, tuple)) and not rig):
            from twinsr.runtime.rigs.calibration_files import Calibration

            self._rig_for = lru_cache(4)(Calibration(rig).rig_for)
        self._rectified, self._disparity = rectified, disparity
        super().__init__(model, **options)

    def __call__(
        self, left: Any, right: Any, *, out: Sequence[Any] | None = None, stream: Any = None
    ) -> tuple[Any, Any]:
        """Two frames in, two enlarged frames of the same kind out: new arrays, or the two of `out`.

        With GPU arrays and a CUDA `stream`, the work is queued on that stream and the call returns at once.
        """
        left_sr, right_sr = self.upscale([left, right], out, stream)
        return left_sr, right_sr

    def packed(
        self, frame: Any, layout: Layout = "side-by-side", out: Sequence[Any] | None = None, stream: Any = None
    ) -> tuple[Any, Any]:
        """The same from one frame that holds both views."""
        left_sr, right_sr = self._run([frame], layout, None, out, stream)
        return left_sr, right_sr

    def output_rig(self, frame: tuple[int, int], mono: bool = False) -> StereoRig:
        """The camera matrices of the outputs, for inputs of this (width, height). Depth from them stays metric."""
        spec = self._spec((PixelFormat.usual("grey" if mono else "rgb"),) * 2, Size(*frame))
        if spec.rig is None:
            raise TwinsrError("camera matrices need a calibration: pass rig=")
        return Geometry(spec, self.description).output_rig()

    def _spec(self, formats: tuple[PixelFormat, ...], size: Size) -> FrameSpec:
        rig = self._made_for.rig
        if self._rig_for:
            rig = rig_record(self._rig_for(size, formats[0].colour == "grey"))
        elif rig and size != self._made_for.size:
            raise TwinsrError(f"the rig in {self.description.name} is for {self._made_for.size} frames, not {size}")
        spec = replace(super()._spec(formats, size), rig=rig, disparity=self._disparity or self._made_for.disparity)
        return replace(spec, alignment="rig" if rig else "none" if self._rectified else "offset")

    def _check_options(self) -> None:
        super()._check_options()
        if self.description.views != 2:
            raise TwinsrError(f"{self.description.name} is a single-view model: use it with twinsr dual-lens")
        if not isinstance(self._disparity, int) or (self._disparity and not self._region):
            raise TwinsrError("`disparity` is a whole number of pixels, and moves a region: give `region` too")
