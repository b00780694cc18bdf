"""The upscalers of one `twinsr stereo` command."""

import json
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from twinsr.commands.options import DEFAULTS, ModelOptions
from twinsr.description import size_of
from twinsr.errors import TwinsrError
from twinsr.files import refuse_overwriting
from twinsr.media.jobs import Enlarge, Views
from twinsr.media.saving import Saving, names_a_file
from twinsr.media.tasks import refuse_replacing
from twinsr.runtime.catalogue import DEFAULT_MODEL
from twinsr.runtime.stereo import StereoUpscaler

VIDEO_MODEL = DEFAULT_MODEL
"""For video and cameras at x2, without --model."""
X4_MODEL = "camera-x4"
BY_SCALE = replace(DEFAULTS, model="auto")


class Models:
    """Opens each upscaler once, when an input first needs it."""

    def __init__(
        self,
        stack: ExitStack,
        options: ModelOptions,
        scale: int | None,
        frame_options: dict[str, Any],
        cameras_file: Path | None,
    ) -> None:
        self._stack, self._options, self._scale = stack, options, scale
        self.frame_options, self._cameras_file = frame_options, cameras_file
        self._open: dict[tuple[str, str], StereoUpscaler] = {}

    @property
    def changes_geometry(self) -> bool:
        """Whether the results show another view than the inputs, of which their projection tags would be false."""
        return bool(self.frame_options["rig"] or self.frame_options["region"])

    def upscaler(self, video: bool, colour: str = "rgb") -> StereoUpscaler:
        model = self._options.model
        if model == BY_SCALE.model:
            model = X4_MODEL if self._scale == 4 else VIDEO_MODEL if video else DEFAULT_MODEL
        if (model, colour) not in self._open:
            opened = replace(self._options, model=model).open_stereo(colour=colour, **self.frame_options)
            self._open[model, colour] = self._stack.enter_context(opened)
            if self._scale not in (None, opened.scale):
                raise TwinsrError(f"{model} enlarges {opened.scale} times: leave out --scale, or --model")
        return self._open[model, colour]

    def enlarger(self, video: bool, colour: str = "rgb") -> Enlarge:
        """For any stills, or for the frames of one video. With a rig, it writes the results' camera matrices once."""
        upscale = self.upscaler(video, colour)
        call = upscale.sequence() if video else upscale

        def enlarge(views: Views) -> Views:
            enlarged = list(call(*views))
            if self._cameras_file:
                upscale.output_rig(size_of(views[0]), mono=views[0].ndim == 2).save(self._cameras_file)
                self._cameras_file = None
            return enlarged

        return enlarge


def checked_cameras_file(output: Path, rig: tuple[Path, ...], saving: Saving) -> Path:
    path = output.with_suffix(".cameras.json") if names_a_file(output) else output / "cameras.json"
    refuse_overwriting([file for given in rig for file in (given, given / path.name)], [path])
    if not saving.overwrite:
        refuse_replacing([path], _holds_our_cameras)
    return path


def _holds_our_cameras(path: Path) -> bool:
    try:
        return {"format_version", "left", "right", "Q"} <= set(json.loads(path.read_bytes()))
    except (ValueError, TypeError):
        return False
