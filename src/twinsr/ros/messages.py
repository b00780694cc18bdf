"""ROS's Image and CameraInfo messages, to and from arrays and rigs. Pixels are viewed in place, never copied."""

from array import array
from typing import NamedTuple

import numpy as np
from sensor_msgs.msg import CameraInfo, Image

from twinsr.description import Size
from twinsr.errors import TwinsrError
from twinsr.runtime.rigs.stereo_rig import View


class Encoding(NamedTuple):
    colour: str
    """The upscaler's name for it."""
    channels: int = 1
    sample_bytes: int = 1

    def rows(self, height: int) -> int:
        return height * 3 // 2 if self.colour == "nv12" else height

    def row_bytes(self, width: int) -> int:
        return width * self.channels * self.sample_bytes


ENCODINGS = {
    "rgb8": Encoding("rgb", 3),
    "bgr8": Encoding("bgr", 3),
    "rgba8": Encoding("rgb", 4),
    "bgra8": Encoding("bgr", 4),
    "mono8": Encoding("grey"),
    "mono16": Encoding("grey", sample_bytes=2),
    "yuv422": Encoding("uyvy", 2),
    "uyvy": Encoding("uyvy", 2),
    "yuv422_yuy2": Encoding("yuyv", 2),
    "yuyv": Encoding("yuyv", 2),
    "nv12": Encoding("nv12"),
}


def encoding_of(image: Image) -> Encoding:
    if image.encoding not in ENCODINGS:
        fix = "put image_proc's debayer node first" if "bayer" in image.encoding else f"use {', '.join(ENCODINGS)}"
        raise TwinsrError(f"cannot read images in {image.encoding[:40]!r}: {fix}")
    return ENCODINGS[image.encoding]


def pixels_of(image: Image) -> np.ndarray:
    encoding = encoding_of(image)
    rows, row_bytes = encoding.rows(image.height), encoding.row_bytes(image.width)
    if not (rows and 0 < row_bytes <= image.step and len(image.data) >= rows * image.step):
        raise TwinsrError(
            f"a {image.width}x{image.height} {image.encoding} image has {len(image.data):,} bytes in rows of "
            f"{image.step:,}, and needs {rows} rows of at least {row_bytes:,}: check the camera's driver"
        )
    pixels = np.frombuffer(image.data, np.uint8, rows * image.step).reshape(rows, -1)[:, :row_bytes]
    if encoding.sample_bytes == 2:
        pixels = pixels.view(">u2" if image.is_bigendian else "<u2").astype(np.uint16, copy=False)
    return pixels.reshape(rows, image.width, encoding.channels) if encoding.channels > 1 else pixels


def blank_image(size: Size, encoding_name: str) -> Image:
    encoding = ENCODINGS[encoding_name]
    image = Image(width=size.width, height=size.height, encoding=encoding_name, step=encoding.row_bytes(size.width))
    image.data = array("B", bytes(encoding.rows(size.height) * image.step))  # Humble checks other types byte by byte
    return image


def camera_info(view: View, size: Size) -> CameraInfo:
    k, r, p = (matrix.astype(float).ravel().tolist() for matrix in (view.matrix, view.rotation, view.projection))
    d = view.distortion.astype(float).tolist()
    return CameraInfo(width=size.width, height=size.height, distortion_model=view.distortion_model, d=d, k=k, r=r, p=p)


def calibration_in(info: CameraInfo) -> tuple:
    """What two messages share if they describe the same camera."""
    return (info.width, info.height, info.distortion_model, info.roi, *map(bytes, (info.d, info.k, info.r, info.p)))


def nanoseconds(image: Image) -> int:
    return image.header.stamp.sec * 1_000_000_000 + image.header.stamp.nanosec
