"""What a user can state where a calibration does not."""

from dataclasses import dataclass
from typing import Literal

from twinsr.description import Size

Lens = Literal["pinhole", "fisheye"]
LeftCamera = Literal["first", "second"]


@dataclass(frozen=True)
class Stated:
    lens: Lens | None = None
    left_camera: LeftCamera | None = None
    size: Size | None = None
