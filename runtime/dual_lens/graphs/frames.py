"""A camera's frame inside a graph: read as luma and chroma in 8-bit levels, and written back with a change added."""

from typing import NamedTuple

import numpy as np

from twinsr.description import Size
from twinsr.runtime.formats import PixelFormat
from twinsr.runtime.graphs.builder import Builder, Tensor
from twinsr.runtime.graphs.colours import Picture
from twinsr.runtime.graphs.levels import given_or_measured
from twinsr.runtime.graphs.packing import pack, unpacked
from twinsr.runtime.graphs.planes import Plane
from twinsr.runtime.spec import Region, TensorType, frame_type

_YUV_FROM_RGB = np.array([[0.299, -0.169, 0.5], [0.587, -0.331, -0.419], [0.114, 0.5, -0.081]])
_TO_YUV = {"rgb": _YUV_FROM_RGB, "bgr": _YUV_FROM_RGB[::-1]}
LEVELS_TYPE = TensorType(np.dtype(np.float32), (2,))


class FrameType(NamedTuple):
    format: PixelFormat
    size: Size
    bits: int | None = None
    pitch: int | None = None

    @property
    def tensor(self) -> TensorType:
        return frame_type(self.format, self.size, self.pitch)

    def resized(self, size: Size) -> "FrameType":
        """With no padding."""
        return FrameType(self.format, size, self.bits)


def levels_name(frame_name: str) -> str:
    """The input that gives a uint16 frame's black and white. Zeros have them measured."""
    return f"{frame_name}_levels"


class GraphFrame:
    def __init__(self, graph: Builder, name: str, kind: FrameType) -> None:
        self._kind = kind
        self._planes = unpacked(Tensor(graph, name), kind.format, kind.size, kind.pitch)
        self.inputs = {name: kind.tensor, levels_name(name): LEVELS_TYPE}
        self.levels = Tensor(graph, levels_name(name))
        if kind.format.pixels == "uint16":
            self.levels = given_or_measured(self.levels, [self._planes], kind.format, kind.bits)
        width, height = kind.size
        self.sizes = [Size(width // step.width, height // step.height) for step in kind.format.steps]
        """Of each plane."""

    def maps(self, index: int, count: int = 3) -> Tensor:
        """Up to `count` of a plane's Y, U and V."""
        plane = self._planes[index]
        matrix = self._to_yuv(plane)[:, :count]
        values = self._in_levels(plane.values @ matrix)
        return values.reshape(1, 1, plane.height, plane.width) if matrix.shape[1] == 1 else _as_maps(values)

    def luma(self, box: Region | None = None) -> Tensor:
        luma = self.maps(0, 1)
        return luma.op("Slice", [box.y, box.x], [box.y + box.height, box.x + box.width], [2, 3]) if box else luma

    def write_rgb(self, name: str) -> None:
        """As the network sees it, in uint8."""
        rgb = Picture(self._planes, self._kind.format, self.levels).rgb
        pack([rgb.holding(rgb.values * 255)], PixelFormat.usual(), None, name)

    def write_changed(self, changes: list[Tensor], name: str, count: int = 3) -> None:
        """`changes` are like the `maps` of the first planes. A change of nothing gives the very same frame."""
        planes = list(self._planes)
        for index, change in enumerate(changes):
            plane = planes[index]
            matrix = np.linalg.pinv(self._to_yuv(plane))[:count]
            pixels = change.reshape(len(matrix), plane.height, plane.width).transpose(1, 2, 0)
            planes[index] = plane.holding(plane.values + pixels @ self._in_counts(matrix))
        pack(planes, self._kind.format, self._kind.bits, name)

    def _to_yuv(self, plane: Plane) -> np.ndarray:
        matrix = _TO_YUV.get(self._kind.format.colour, np.eye(plane.channels))
        return np.pad(matrix, ((0, plane.channels - len(matrix)), (0, 0)))  # alpha is left alone

    def _in_levels(self, values: Tensor) -> Tensor:
        if self._kind.format.pixels == "uint16":
            return (values - self.levels.part(0, 0, 1)) / self._counts_in_a_level()
        return values * 255 if self._kind.format.pixels == "float32" else values

    def _in_counts(self, matrix: np.ndarray) -> Tensor | np.ndarray:
        if self._kind.format.pixels == "uint16":
            return self._counts_in_a_level() * matrix
        return matrix / 255 if self._kind.format.pixels == "float32" else matrix

    def _counts_in_a_level(self) -> Tensor:
        return (self.levels.part(0, 1, 2) - self.levels.part(0, 0, 1)) / 255


def _as_maps(values: Tensor) -> Tensor:
    return values.transpose(2, 0, 1).op("Unsqueeze", [1])
