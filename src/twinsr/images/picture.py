"""A picture in memory, and the conversions that every format shares."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, NamedTuple

import cv2
import numpy as np

from twinsr.description import Size

log = logging.getLogger(__name__)

MARK = "twinsr"
"""Names the software in the metadata of every picture and video that is written here."""

Layout = Literal["side-by-side", "cross-eyed", "top-bottom", "bottom-top"]

# EXIF orientation: (swap the axes, then step through the rows, and through the columns).
_UPRIGHT = {2: (0, 1, -1), 3: (0, -1, -1), 4: (0, -1, 1), 5: (1, 1, 1), 6: (1, 1, -1), 7: (1, -1, -1), 8: (1, -1, 1)}
_SRGB_PRIMARIES, _SRGB_TRANSFERS = (1, 2), (1, 2, 6, 13)
_HDR_TRANSFERS = (16, 18)


class ColourCodes(NamedTuple):
    """ITU-T H.273's numbers, as in HEIF's nclx box and PNG's cICP chunk."""

    primaries: int
    transfer: int

    @property
    def is_hdr(self) -> bool:
        return self.transfer in _HDR_TRANSFERS

    def unless_srgb(self) -> "ColourCodes | None":
        return None if self.primaries in _SRGB_PRIMARIES and self.transfer in _SRGB_TRANSFERS else self


@dataclass(frozen=True)
class Picture:
    pixels: np.ndarray
    """HxW grey, HxWx3 RGB or HxWx4 RGBA with straight alpha; uint8 or uint16."""
    icc_profile: bytes | None = None
    colour_codes: ColourCodes | None = None
    exif: bytes | None = None
    """From its TIFF header on. Writing puts its size, orientation and thumbnail right."""
    xmp: bytes | None = None
    scale: int = 1
    """How many times the pixels have been enlarged since the metadata was made."""
    white: int | None = None
    """The largest value that the pixels can have, where that is less than their type's."""
    layout: Layout | None = None
    """How the file says that the pixels hold two views. JPEG can say any layout, and PNG the two side by side."""
    png_colours: tuple[tuple[bytes, bytes], ...] = ()
    """The chunks of gamma, primaries and HDR levels, which only another PNG can take."""
    heif_cameras: tuple[bytes, ...] = ()
    """The boxes by which Apple's devices know a spatial photo, which only another stereo HEIC can take."""

    def enlarged(self, pixels: np.ndarray, scale: int, bits: int | None = None) -> "Picture":
        """With an upscaler's result, of whose 16 bits only the low `bits` may be in use."""
        white = 2**bits - 1 if bits and pixels.dtype == np.uint16 else None
        return replace(self, pixels=pixels, scale=scale, white=white)

    def stretched(self) -> "Picture":
        """With values that fill their type."""
        pixels, full = self.pixels, np.iinfo(self.pixels.dtype).max
        if self.white and self.white < full:
            pixels = cv2.addWeighted(pixels, full / self.white, pixels, 0, 0)
        return replace(self, pixels=pixels, white=None)


class Header(NamedTuple):
    size: Size
    """Upright."""
    software: str | None


def warn_of_further_pictures(path: Path) -> None:
    log.warning("%r holds several pages or frames, and only the first is read", str(path))


def chroma_sampling(quality: int | None) -> str:
    """Every viewer takes 4:2:0. At the highest qualities it would be the largest loss."""
    return "4:4:4" if quality and quality > 95 else "4:2:0"


def upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    swap, rows, columns = _UPRIGHT.get(orientation, (0, 1, 1))
    return (pixels.swapaxes(0, 1) if swap else pixels)[::rows, ::columns]


def upright_size(width: int, height: int, orientation: int) -> Size:
    return Size(height, width) if orientation in (5, 6, 7, 8) else Size(width, height)


def colour_of(pixels: np.ndarray) -> np.ndarray:
    """Grey, RGB or RGBA as RGB."""
    channels = pixels.reshape(*pixels.shape[:2], -1)
    return channels.repeat(3, 2) if channels.shape[2] == 1 else channels[..., :3]


def eight_bit(pixels: np.ndarray) -> np.ndarray:
    return pixels if pixels.dtype == np.uint8 else cv2.convertScaleAbs(pixels, alpha=1 / 257)


def swap_red_and_blue(pixels: np.ndarray) -> np.ndarray:
    if pixels.ndim == 2 or pixels.shape[2] == 1:
        return pixels
    return cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB if pixels.shape[2] == 3 else cv2.COLOR_BGRA2RGBA)


def with_straight_alpha(pixels: np.ndarray, white: float) -> np.ndarray:
    """Undo the multiplication of the colours by the last channel."""
    colours, alpha = pixels[..., :-1], pixels[..., -1:]
    straight = np.minimum(colours * (np.float32(white) / np.where(alpha > 0, alpha, np.float32(white))), white)
    return np.dstack([straight if pixels.dtype.kind == "f" else np.rint(straight), alpha]).astype(pixels.dtype)
