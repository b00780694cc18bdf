"""The pictures that stages pass on, and the resampling that they share."""

from dataclasses import dataclass, replace

import numpy as np

from twinsr.runtime.graphs.builder import Side, Tensor


@dataclass(frozen=True)
class Plane:
    values: Tensor
    """(height, width, channels) floats."""
    height: Side
    width: Side
    channels: int

    def holding(self, values: Tensor) -> "Plane":
        return replace(self, values=values)

    def mixed(self, matrix: Tensor | np.ndarray, channels: int) -> "Plane":
        """Each pixel times a matrix."""
        return replace(self, values=self.values @ matrix, channels=channels)

    def only(self, first: int, last: int) -> "Plane":
        """Some of the channels."""
        return replace(self, values=self.values.part(2, first, last), channels=last - first)

    def cut(self, left: Side, top: Side, width: Side, height: Side) -> "Plane":
        if (width, height) == (self.width, self.height):
            return self
        graph = self.values.graph
        values = self.values.op("Slice", graph.integers(top, left), graph.integers(top + height, left + width), [0, 1])
        return Plane(values, height, width, self.channels)

    def padded(self, multiple: int) -> "Plane":
        """With the last row and column repeated, up to sides that are multiples."""
        height, width = ((side + (multiple - 1)) // multiple * multiple for side in (self.height, self.width))
        if (height, width) == (self.height, self.width):
            return self
        pads = self.values.graph.integers(0, 0, 0, height - self.height, width - self.width, 0)
        return Plane(self.values.op("Pad", pads, mode="edge"), height, width, self.channels)

    def reduced(self, across: int, down: int) -> "Plane":
        """The mean of each block. Rows are summed first, which runs along whole lines of memory."""
        if across == down == 1:
            return self
        height, width, values = self.height // down, self.width // across, self.values
        if down > 1:
            values = values.reshape(height, down, -1).op("ReduceSum", [1], keepdims=0)
        mean = np.tile(np.eye(self.channels), (across, 1)) / (across * down)
        return Plane(values.reshape(height, width, across * self.channels) @ mean, height, width, self.channels)

    def enlarged(self, across: int, down: int, mode: str = "linear") -> "Plane":
        if across == down == 1:
            return self
        resized = self.channels_first().op("Resize", None, np.array([1, 1, down, across], np.float32), mode=mode)
        return self.from_channels_first(resized, self.width * across, self.height * down)

    def sampled(self, where: np.ndarray) -> "Plane":
        """Read at each (x, y) of `where`, by bicubic interpolation with the edges repeated."""
        grid = ((2 * where + 1) / np.array([self.width, self.height]) - 1).astype(np.float32)[None]
        with self.values.graph.half_allowed(False):  # fp16 cannot tell a frame's pixels apart
            values = self.channels_first().op("GridSample", grid, mode="bicubic", padding_mode="border")
        return self.from_channels_first(values, where.shape[1], where.shape[0])

    def channels_first(self) -> Tensor:
        return self.values.transpose(2, 0, 1).op("Unsqueeze", [0])

    def from_channels_first(self, values: Tensor, width: Side, height: Side) -> "Plane":
        return Plane(values.op("Squeeze", [0]).transpose(1, 2, 0), height, width, self.channels)
