"""The pixel formats that cameras deliver: their shapes, and their planes. Converting them is the graph's work."""

from typing import Literal, NamedTuple, get_args

import numpy as np

from twinsr.description import Pixels, Size
from twinsr.errors import TwinsrError

Colour = Literal["rgb", "bgr", "grey", "nv12", "yuyv", "uyvy", "yuv444"]

_CHROMA_STEPS = {"nv12": Size(2, 2), "yuyv": Size(2, 1), "uyvy": Size(2, 1)}
_CHANNELS = {"rgb": 3, "bgr": 3, "grey": 0, "nv12": 0, "yuyv": 2, "uyvy": 2, "yuv444": 3}
_WANTED = {
    "grey": "HxW",
    "nv12": "(H * 3 / 2, W), sides even,",
    "yuyv": "(H, W, 2), sides even,",
    "uyvy": "(H, W, 2), sides even,",
    "yuv444": "HxWx3",
}


def check_colour(colour: str, bits: int | None) -> None:
    if colour not in get_args(Colour) or bits not in (None, *range(9, 17)):
        raise TwinsrError(f"colour must be one of {', '.join(get_args(Colour))}, and bits from 9 to 16")


class PixelFormat(NamedTuple):
    colour: Colour
    pixels: Pixels
    channels: int
    """The length of the array's third axis; 0 where it has none."""

    @classmethod
    def usual(cls, colour: Colour = "rgb", pixels: Pixels = "uint8") -> "PixelFormat":
        return cls(colour, pixels, _CHANNELS[colour])

    @classmethod
    def of(cls, shape: tuple[int, ...], dtype: np.dtype, colour: Colour = "rgb") -> "PixelFormat":
        """The format of an array that is said to hold `colour`. Grey and alpha are told from its shape."""
        channels = shape[2] if len(shape) == 3 else 0
        is_grey = shape[2:] in ((), (1,)) and colour in ("rgb", "bgr", "grey")
        found = cls("grey" if is_grey else colour, dtype.name, channels)  # type: ignore[arg-type]
        if found.is_yuv:
            fits = channels == _CHANNELS[colour] and found.pixels in ("uint8", "uint16")
        else:
            fits = (is_grey or (colour != "grey" and channels in (3, 4))) and found.pixels in get_args(Pixels)
        if not (fits and len(shape) in (2, 3) and found.shape(found.size_of(shape)) == shape):
            types = "uint8 or uint16" if found.is_yuv else "uint8, uint16, or float32 from 0 to 1"
            wanted = f"{colour} as {_WANTED[colour]}" if colour in _WANTED else "HxW, HxWx3 or HxWx4"
            raise TwinsrError(f"a frame is {dtype} of shape {shape}: pass {wanted} arrays of {types}")
        return found

    @property
    def is_yuv(self) -> bool:
        return self.colour not in ("rgb", "bgr", "grey")

    @property
    def chroma_step(self) -> Size:
        """How many pixels share one colour sample."""
        return _CHROMA_STEPS.get(self.colour, Size(1, 1))

    @property
    def steps(self) -> list[Size]:
        """The same for each of `planes`."""
        return [Size(1, 1), self.chroma_step] if self.colour in _CHROMA_STEPS else [Size(1, 1)]

    def divides(self, across: int, down: int) -> bool:
        """Whether a size or a corner falls between whole colour samples."""
        return across % self.chroma_step.width == 0 and down % self.chroma_step.height == 0

    def shape(self, size: Size) -> tuple[int, ...]:
        if self.colour == "nv12":
            return size.height // 2 * 3, size.width // 2 * 2
        width = size.width - size.width % self.chroma_step.width
        return (size.height, width, self.channels) if self.channels else (size.height, width)

    def size_of(self, shape: tuple[int, ...]) -> Size:
        return Size(shape[1], shape[0] // 3 * 2 if self.colour == "nv12" else shape[0])

    def empty(self, size: Size) -> np.ndarray:
        return np.empty(self.shape(size), self.pixels)

    def planes(self, frame: np.ndarray) -> list[np.ndarray]:
        """HxWxC views of the frame's memory: luma and chroma where they differ in size, or else one plane."""
        if self.colour == "nv12":
            height = len(frame) // 3 * 2
            return [frame[:height, :, None], frame[height:].reshape(height // 2, -1, 2)]
        if self.colour in ("yuyv", "uyvy"):
            luma = int(self.colour == "uyvy")
            return [frame[..., luma, None], frame[..., 1 - luma].reshape(len(frame), -1, 2)]
        return [frame if self.channels else frame[..., None]]

    def joined(self, planes: list[np.ndarray]) -> np.ndarray:
        """The frame that has these planes. One plane is not copied."""
        if len(planes) == 1:
            return planes[0] if self.channels else planes[0][..., 0]
        frame = self.empty(Size(planes[0].shape[1], len(planes[0])))
        for target, plane in zip(self.planes(frame), planes, strict=True):
            target[:] = plane
        return frame

    def cut(self, frame: np.ndarray, left: int, top: int, size: Size) -> np.ndarray:
        """A piece of the frame. Past its edges it is mirrored, since pooling and hashing see the padding too."""
        pieces = []
        for plane, (across, down) in zip(self.planes(frame), self.steps, strict=True):
            height, width = size.height // down, size.width // across
            piece = plane[top // down :, left // across :][:height, :width]
            if piece.shape[:2] != (height, width):
                piece = np.pad(piece, [(0, height - piece.shape[0]), (0, width - piece.shape[1]), (0, 0)], "symmetric")
            pieces.append(piece)
        return self.joined(pieces)

    def as_tensor(self, frame: np.ndarray) -> np.ndarray:
        """The frame as a graph takes it. TensorRT has no 16-bit integers, so each is two bytes, low first."""
        return frame[..., None].view(np.uint8) if self.pixels == "uint16" else frame

    def from_tensor(self, tensor: np.ndarray) -> np.ndarray:
        return tensor.view(np.uint16).reshape(tensor.shape[:-1]) if self.pixels == "uint16" else tensor
