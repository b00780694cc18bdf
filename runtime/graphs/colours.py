"""Between a frame's own planes and the RGB, from 0 to 1, that a network takes."""

import numpy as np

from twinsr.runtime.formats import PixelFormat
from twinsr.runtime.graphs.brightness import WHITE, with_brightness_of
from twinsr.runtime.graphs.builder import Tensor
from twinsr.runtime.graphs.planes import Plane

# Every YUV stream goes through full-range BT.601, in floats that are not clipped. That undoes itself whatever matrix
# and range the stream really has; the network only sees slightly different colours.
_LUMA = np.array([0.299, 0.587, 0.114])
_YUV_FROM_RGB = np.stack([_LUMA, (np.eye(3)[2] - _LUMA) / 1.772, (np.eye(3)[0] - _LUMA) / 1.402], 1)
_FROM_RGB = {"rgb": np.eye(3), "bgr": np.eye(3)[::-1], "grey": np.full((3, 1), 1 / 3)}
_DIFFERENCES = np.array([[1, 0], [-1, 1], [0, -1]])
_NO_COLOUR = 1e-6  # well under one step of 16 bits


class Picture:
    """One view on its way through the network. Integer frames are held in 8-bit levels, whatever their depth."""

    def __init__(self, planes: list[Plane], pixel_format: PixelFormat, levels: Tensor) -> None:
        """`levels` is the (black, white) of uint16 frames."""
        self._format, self._graph = pixel_format, planes[0].values.graph
        self._white = 1 if pixel_format.pixels == "float32" else WHITE
        self._from_rgb = _FROM_RGB.get(pixel_format.colour, _YUV_FROM_RGB)
        self._alpha = None
        if pixel_format.channels == 4:
            planes, self._alpha = [planes[0].only(0, 3)], planes[0].only(3, 4)
        self._raw = self._planes = planes
        self._neutral: Tensor | float = 128
        if pixel_format.pixels == "uint16":
            self._black = levels.part(0, 0, 1)
            self._step = (levels.part(0, 1, 2) - self._black) / WHITE
            self._neutral = (self._step + 1 / WHITE) / self._step * (WHITE / 2)
            self._planes = [
                plane.holding(((plane.values - self._black) / self._step).clip(0, WHITE)) for plane in planes
            ]
        self.rgb = self._to_rgb()

    def from_rgb(self, enlarged: Plane, scale: int, cell: int | None) -> list[Plane]:
        """The network's output as planes of the frame's own kind and range. `cell` is that of `brightness.cell_for`."""
        matrix, planes, first = self._output_matrix(), [], 0
        for own, raw, step in zip(self._planes, self._raw, self._format.steps, strict=True):
            last = first + own.channels
            plane = enlarged.reduced(*step).mixed(matrix.part(1, first, last), own.channels)
            if self._format.is_yuv and last > 1:
                plane = plane.holding(plane.values + self._neutrals(first, last))
            if self._format.pixels != "float32":  # floats are not clipped, which is what moves brightness
                plane = plane.holding(plane.values.clip(0, WHITE))
                if cell:
                    plane = with_brightness_of(own, plane, scale, cell)
            if self._format.pixels == "uint16":
                outside = raw.holding(raw.values - self._in_counts(own.values)).enlarged(scale, scale, "cubic")
                plane = plane.holding(self._in_counts(plane.values) + outside.values)
            planes.append(plane)
            first = last
        if self._alpha:
            values = self._graph.concat([planes[0].values, self._alpha.enlarged(scale, scale).values], 2)
            return [Plane(values, enlarged.height, enlarged.width, 4)]
        return planes

    def _to_rgb(self) -> Plane:
        first = self._planes[0]
        if self._format.colour == "rgb":
            return first if self._white == 1 else first.holding(first.values * (1 / self._white))
        full = [plane.enlarged(*step).values for plane, step in zip(self._planes, self._format.steps, strict=True)]
        values = self._graph.concat(full, 2)
        if self._format.is_yuv:
            values = values - self._neutrals(0, 3)
        return first.holding(values).mixed(np.linalg.pinv(self._from_rgb) / self._white, 3)

    def _output_matrix(self) -> Tensor:
        """Mono cameras often deliver three equal channels, and their picture must not gain a tint."""
        matrix = (self._from_rgb * self._white).astype(np.float32)
        if self._format.colour == "grey":
            return self._graph.constant(matrix)
        with self._graph.half_allowed(self._format.pixels == "uint8"):
            last = self._planes[-1]
            if self._format.is_yuv:
                colour = last.only(last.channels - 2, last.channels).values - self._neutral
            else:
                colour = last.values @ _DIFFERENCES
            spread = colour.op("Abs").op("ReduceMax", keepdims=0)
            return spread.where_less(_NO_COLOUR * self._white, np.full((3, 3), 1 / 3) @ matrix, matrix)

    def _neutrals(self, first: int, last: int) -> Tensor | np.ndarray:
        """What these of Y, U and V hold where there is no light."""
        return np.array([0, 1, 1])[first:last] * self._neutral

    def _in_counts(self, values: Tensor) -> Tensor:
        return values * self._step + self._black
