"""Checking that two forms of one model give the same pictures."""

import cv2
import numpy as np

from twinsr.description import Description, Size
from twinsr.runtime.backends.backend import Session, State, Tensors
from twinsr.runtime.formats import PixelFormat
from twinsr.runtime.geometry import Geometry
from twinsr.runtime.layouts import joined_views
from twinsr.runtime.plan import frame_feed
from twinsr.runtime.sample import check_agreement, motorcycle
from twinsr.runtime.spec import TABLES, FrameSpec

_FRAMES = 3  # by the third, an engine is replaying its CUDA graph, and a state has been carried twice


def agreement_of(session: Session, reference: Session, description: Description, what: str) -> float:
    """The PSNR between two sessions for `description`, on a real pair. Too low is an error."""
    spec = FrameSpec.of(description)
    feed = sample_feed(description)

    def pictures(runner: Session, frames: int) -> list[np.ndarray]:
        state: State = {}
        outputs = [runner.run(feed, state) for _ in range(frames)][-1]
        found = [each.from_tensor(outputs[name]) for name, each in zip(description.outputs, spec.formats, strict=True)]
        white = np.float32(2 ** (spec.bits or 16) - 1)
        return [picture / white if picture.dtype == np.uint16 else picture for picture in found]

    expected = pictures(reference, _FRAMES if description.state else 1)
    return check_agreement(pictures(session, _FRAMES), expected, description.precision, what)


def sample_feed(description: Description) -> Tensors:
    """Every input of a graph of one size, but its state."""
    spec = FrameSpec.of(description)
    assert spec.size
    geometry = Geometry(spec, description)
    feed = frame_feed(sample_frames(spec, geometry.window if spec.cropped else spec.size), spec, description)
    if spec.alignment == "tables":
        shape = geometry.inputs()[TABLES[0]].shape
        feed |= dict.fromkeys(TABLES, np.arange(np.prod(shape), dtype=np.int32).reshape(shape))
    return spec.default_inputs() | feed


def sample_frames(spec: FrameSpec, size: Size) -> list[np.ndarray]:
    """A real pair, as a camera would deliver it: a frame for each view, or one of both."""
    views = [cv2.resize(view, size, interpolation=cv2.INTER_AREA) for view in motorcycle()[: len(spec.formats)]]
    views = [joined_views(views, spec.layout)] if spec.layout else views
    return [_as_format(view, each, spec.bits) for view, each in zip(views, spec.formats, strict=False)]


def _as_format(rgb: np.ndarray, pixel_format: PixelFormat, bits: int | None) -> np.ndarray:
    yuv = cv2.cvtColor(rgb, cv2.COLOR_RGB2YCrCb)[..., [0, 2, 1]]
    across, down = pixel_format.chroma_step
    if len(pixel_format.steps) == 2:
        planes = [yuv[..., :1], yuv[::down, ::across, 1:]]
    else:
        colours = {"rgb": rgb, "bgr": rgb[..., ::-1], "grey": yuv[..., :1], "yuv444": yuv}[pixel_format.colour]
        planes = [np.dstack([colours, yuv[..., 0]]) if pixel_format.channels == 4 else colours]
    white = {"uint8": 255, "uint16": 2 ** (bits or 16) - 1, "float32": 1}[pixel_format.pixels]
    return pixel_format.joined([(plane * (white / 255)).astype(pixel_format.pixels) for plane in planes])
