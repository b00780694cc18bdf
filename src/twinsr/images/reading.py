"""Reading any picture file: the limits, the errors, and the one form that all pixels come in."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from types import ModuleType

import numpy as np

from twinsr.description import Size
from twinsr.errors import TwinsrError, first_line
from twinsr.images.formats import reader_for
from twinsr.images.picture import MARK, Picture, colour_of, eight_bit

MAX_FILE_BYTES = 600_000_000

# Pillow warns of metadata that it passes over, and of sizes above our own limit.
warnings.filterwarnings("ignore", module=r"PIL\.(TiffImagePlugin|JpegImagePlugin)")
warnings.filterwarnings("ignore", "Image size .* could be decompression bomb")


def read_size(path: Path) -> Size:
    """The upright size, from the header alone."""
    with _reader(path) as reader:
        return reader.header(path).size


def is_marked_picture(path: Path) -> bool:
    """Whether twinsr wrote this file."""
    try:
        return reader_for(path).header(path, any_size=True).software == MARK
    except Exception:  # what does not open is not ours
        return False


def read_picture(path: Path, stretch: bool = True) -> Picture:
    """The picture, or the main one of a file that holds several."""
    return read_views(path, stereo=False, stretch=stretch)[0]


def read_views(path: Path, stereo: bool = True, stretch: bool = True) -> list[Picture]:
    """The left and right views of a file that holds each as a picture of its own; of any other, its one picture.

    Where a file states its white, as a 12-bit PGM does, values are stretched to fill their type. Without `stretch`,
    those in 16 bits stay as they are stored.
    """
    with _reader(path) as reader:
        pictures = reader.read(path, stereo)
    return [_in_common_form(picture, path, stretch) for picture in pictures]


def read_rgb(path: Path) -> np.ndarray:
    """Any picture as HxWx3 uint8, for training and scoring."""
    return colour_of(eight_bit(read_picture(path).pixels))


def _in_common_form(picture: Picture, path: Path, stretch: bool) -> Picture:
    pixels, white = picture.pixels, picture.white
    if pixels.dtype not in (np.uint8, np.uint16):
        pixels, white = _as_uint16(pixels, path), None
    if pixels.ndim == 3 and pixels.shape[2] < 3:
        pixels = pixels[..., 0] if pixels.shape[2] == 1 else pixels[..., [0, 0, 0, 1]]
    picture = replace(picture, pixels=np.ascontiguousarray(pixels), white=white)
    return picture.stretched() if stretch or pixels.dtype == np.uint8 else picture


def _as_uint16(pixels: np.ndarray, path: Path) -> np.ndarray:
    """Floats from 0 to 1, and wide or signed integers."""
    least, most = pixels.min(), pixels.max()
    if pixels.dtype.kind == "f" and -0.1 <= least <= most <= 1.1:
        return np.rint(np.clip(pixels, 0, 1) * np.float32(65535)).astype(np.uint16)
    if pixels.dtype.kind in "iu" and 0 <= least <= most <= 65535:
        return pixels.astype(np.uint16)
    if pixels.dtype == np.uint32:
        return (pixels >> 16).astype(np.uint16)
    raise TwinsrError(
        f"{path} holds {pixels.dtype} values from {least:g} to {most:g}, so its black and white are unknown: "
        "save it with 8 or 16 bits a channel"
    )


@contextmanager
def _reader(path: Path) -> Iterator[ModuleType]:
    try:
        if not path.is_file():
            raise TwinsrError(f"{path} {'is a folder' if path.is_dir() else 'does not exist'}: name a picture file")
        if path.stat().st_size > MAX_FILE_BYTES:
            raise TwinsrError(f"{path} is over {MAX_FILE_BYTES // 10**6} MB, too large for one picture: reduce it")
        yield reader_for(path)
    except PermissionError as error:
        raise TwinsrError(f"cannot read {path} ({error.strerror}): check its permissions") from error
    except (TwinsrError, MemoryError, ImportError):
        raise
    except Exception as error:  # on damaged bytes, decoders raise anything from IndexError to ZeroDivisionError
        raise TwinsrError(
            f"{path} is damaged or not a picture ({first_line(error)}): use a whole PNG, JPEG, HEIC, TIFF or WebP file"
        ) from error
