"""Between a buffer's bytes and planes of floats that hold the same numbers."""

import math

import numpy as np
from onnx import TensorProto

from twinsr.description import Size
from twinsr.runtime.formats import PixelFormat
from twinsr.runtime.graphs.builder import Side, Tensor
from twinsr.runtime.graphs.planes import Plane
from twinsr.runtime.spec import frame_type


def unpacked(buffer: Tensor, pixel_format: PixelFormat, size: Size | None, pitch: int | None) -> list[Plane]:
    """The planes that `PixelFormat.planes` gives. With no `size`, the buffer's own shape tells it."""
    with buffer.graph.half_allowed():  # it holds every byte exactly
        values = buffer if pixel_format.pixels == "float32" else buffer.cast(np.float32)
    height: Side
    width: Side
    if size:
        width, height = size
    else:
        width, rows = values.side(1), values.side(0)
        height = rows // 3 * 2 if pixel_format.colour == "nv12" else rows
    if size and pitch:
        dtype, shape = frame_type(pixel_format, size)
        used, stride = math.prod(shape[1:]), pitch // dtype.itemsize
        values = values.op("Pad", [0, stride - used]).reshape(shape[0], stride).part(1, 0, used).reshape(*shape)
    if pixel_format.pixels == "uint16":
        values = (values.part(-1, 0, 1) + values.part(-1, 1, 2) * 256).op("Squeeze", [-1])

    if pixel_format.colour == "nv12":
        luma, chroma = values.part(0, 0, height), values.part(0, height, height * 2)
    elif pixel_format.colour in ("yuyv", "uyvy"):
        first, second = values.part(2, 0, 1), values.part(2, 1, 2)
        luma, chroma = (first, second) if pixel_format.colour == "yuyv" else (second, first)
    else:
        channels = pixel_format.channels
        return [Plane(values if channels else values.op("Unsqueeze", [2]), height, width, channels or 1)]
    rows_of_chroma, columns_of_chroma = height // pixel_format.chroma_step.height, width // 2
    return [
        Plane(luma.reshape(height, width, 1), height, width, 1),
        Plane(chroma.reshape(rows_of_chroma, columns_of_chroma, 2), rows_of_chroma, columns_of_chroma, 2),
    ]


def pack(planes: list[Plane], pixel_format: PixelFormat, bits: int | None, name: str) -> None:
    """Write the output called `name`."""
    first, graph = planes[0], planes[0].values.graph
    if pixel_format.colour == "nv12":
        values = graph.concat([plane.values.reshape(plane.height, first.width) for plane in planes], 0)
    elif pixel_format.colour in ("yuyv", "uyvy"):
        pair = [first.values, planes[1].values.reshape(first.height, first.width, 1)]
        values = graph.concat(pair if pixel_format.colour == "yuyv" else pair[::-1], 2)
    else:
        values = first.values if pixel_format.channels else first.values.op("Squeeze", [2])
    if pixel_format.pixels == "float32":
        values.named(name)
        return
    if pixel_format.pixels == "uint16":
        whole = values.clip(0, 2 ** (bits or 16) - 1).op("Round").op("Unsqueeze", [-1])
        high = (whole * (1 / 256)).op("Floor")
        values = graph.concat([whole - high * 256, high], -1)
    # A cast truncates and wraps, so clipping and rounding come first.
    values.clip(0, 255).op("Round").op("Cast", output=name, to=TensorProto.UINT8)
