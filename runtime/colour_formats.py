"""The pixel formats that cameras deliver, to RGB and back. Padded rows are just strided arrays."""

from dataclasses import dataclass
from typing import Literal, get_args

import cv2
import numpy as np

from twinsr.description import size_of
from twinsr.errors import TwinsrError
from twinsr.images import swap_red_and_blue

Colour = Literal["rgb", "bgr", "nv12", "yuyv"]


@dataclass(frozen=True)
class FrameFormat:
    colour: Colour = "rgb"
    bits: int | None = None
    """How many of a uint16 frame's low bits are in use."""

    def __post_init__(self) -> None:
        if self.colour not in get_args(Colour) or self.bits not in (None, *range(9, 17)):
            raise TwinsrError(f"colour must be one of {', '.join(get_args(Colour))}, and bits from 9 to 16")

    @property
    def is_plain(self) -> bool:
        return self == FrameFormat()

    def decoded(self, frame: np.ndarray) -> np.ndarray:
        """Grey, RGB or RGBA over the whole range of its type."""
        frame = np.asarray(frame)
        if self.bits:
            if frame.dtype != np.uint16 or (frame.size and frame.max() >= 1 << self.bits):
                raise TwinsrError(f"a frame is not {self.bits}-bit values in uint16: correct `bits`, or leave it out")
            frame = _rescaled(frame, 65535 / ((1 << self.bits) - 1))
        if self.colour in ("rgb", "bgr"):
            has_colours = frame.shape[2:] in ((3,), (4,)) and frame.size and frame.dtype in ("u1", "u2", "f4")
            return swap_red_and_blue(frame) if self.colour == "bgr" and has_colours else frame
        return rgb_from_planes(*self._planes(frame))

    def encoded(self, rgb: np.ndarray) -> np.ndarray:
        if self.colour == "bgr":
            rgb = swap_red_and_blue(rgb)
        elif self.colour == "nv12":
            luma, chroma = planes_from_rgb(rgb, 2, 2)
            rgb = np.vstack([luma, chroma.reshape(len(chroma), -1)])
        elif self.colour == "yuyv":
            luma, chroma = planes_from_rgb(rgb, 2, 1)
            rgb = np.dstack([luma, chroma.reshape(luma.shape)])
        return _rescaled(rgb, ((1 << self.bits) - 1) / 65535) if self.bits else rgb

    def _planes(self, frame: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if frame.dtype in ("u1", "u2") and frame.size and frame.ndim > 1 and frame.shape[1] % 2 == 0:
            if self.colour == "nv12" and frame.ndim == 2 and len(frame) % 3 == 0:
                height = len(frame) // 3 * 2
                return frame[:height], frame[height:].reshape(height // 2, -1, 2)
            if self.colour == "yuyv" and frame.shape[2:] == (2,):
                return frame[..., 0], frame[..., 1].reshape(len(frame), -1, 2)
        wanted = "(H * 3 / 2, W)" if self.colour == "nv12" else "(H, W, 2)"
        raise TwinsrError(
            f"a frame is {frame.dtype} of shape {frame.shape}: pass {self.colour} as {wanted}, sides even"
        )


# Both directions use the full-range matrix. It clips no stream's luma, and undoes itself whatever matrix and range
# the stream really has; the network only sees slightly different colours.


def rgb_from_planes(luma: np.ndarray, chroma: np.ndarray) -> np.ndarray:
    """`chroma` is (U, V) at any resolution."""
    full = cv2.resize(np.ascontiguousarray(chroma[..., ::-1]), size_of(luma), interpolation=cv2.INTER_LINEAR)
    return cv2.cvtColor(np.dstack([luma, full]), cv2.COLOR_YCrCb2RGB)


def planes_from_rgb(rgb: np.ndarray, across: int, down: int) -> tuple[np.ndarray, np.ndarray]:
    """Luma, and (U, V) with one sample for each `across` x `down` pixels."""
    luma, red, blue = cv2.split(cv2.cvtColor(rgb, cv2.COLOR_RGB2YCrCb))
    size = (luma.shape[1] // across, luma.shape[0] // down)
    return luma, cv2.merge([cv2.resize(plane, size, interpolation=cv2.INTER_AREA) for plane in (blue, red)])


def _rescaled(frame: np.ndarray, gain: float) -> np.ndarray:
    return cv2.addWeighted(frame, gain, frame, 0, 0).reshape(frame.shape)
