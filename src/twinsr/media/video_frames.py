"""A video's frames in memory, and what an output keeps of their source."""

from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from twinsr.media.spheres import Sphere
from twinsr.media.yuv import BT601, FULL_RANGE, ColourTags

_CAMERA_COLOURS = ColourTags(BT601, FULL_RANGE)


class Frame(NamedTuple):
    pixels: np.ndarray
    """HxW or HxWx3, of uint8 or uint16."""
    time: Fraction
    duration: Fraction | None = None


class Style(NamedTuple):
    """What an output keeps of its source."""

    rate: Fraction
    time_base: Fraction
    rgb: bool = True
    """The frames are RGB or grey of full range, and not the stream's own Y, U and V."""
    sampling: str = "420"
    colours: ColourTags = _CAMERA_COLOURS
    pixel_shape: Fraction = Fraction(1)
    codec: str = "h264"
    sphere: Sphere | None = None
    mastering_display: str | None = None
    light_level: str | None = None
    source: Path | None = None
    """The file whose sound, subtitles, chapters and metadata go along."""
    stream: int = 0


def planes_of(frame: Any) -> list[np.ndarray]:
    """Writable views of a planar frame's own memory."""
    dtype = np.uint16 if frame.format.components[0].bits > 8 else np.uint8
    return [np.frombuffer(plane, dtype).reshape(plane.height, -1)[:, : plane.width] for plane in frame.planes]
