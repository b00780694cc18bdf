"""PGM and PPM, whose headers state their white."""

import re
from pathlib import Path

import numpy as np

from twinsr.description import Size, check_size
from twinsr.images.formats import first_bytes
from twinsr.images.picture import MARK, Header, Picture, colour_of

KEEPS_COLOUR_CODES, KEEP_ALPHA = False, ()

_HEADER = re.compile(rb"P([2356])" + rb"(?:\s|#[^\r\n]*[\r\n])+(\d+)" * 3 + rb"\s")
_HEADER_BYTES = 65536
_COMMENT = f"\n# {MARK}\n".encode()


def header(path: Path, any_size: bool = False) -> Header:
    fields = _fields(path)
    size = Size(int(fields[2]), int(fields[3]))
    if not any_size:
        check_size(size, path)
    return Header(size, MARK if _COMMENT in fields[0] else None)


def read(path: Path, stereo: bool) -> list[Picture]:
    """OpenCV ignores the stated white, and Pillow reduces deep colour to 8 bits."""
    (width, height), fields = header(path).size, _fields(path)
    kind, white = int(fields[1]), int(fields[4])
    shape = (height, width, 3 if kind in (3, 6) else 1)
    stored, count = np.dtype(">u2" if white > 255 else "u1"), int(np.prod(shape))
    with path.open("rb") as file:
        file.seek(fields.end())
        values = np.fromfile(file, stored, count) if kind > 3 else np.fromfile(file, np.uint16, count, sep=" ")
    return [Picture(values.astype(stored.newbyteorder("=")).reshape(shape), white=white)]


def encode(pictures: list[Picture], suffix: str, quality: int | None) -> bytes:
    (picture,) = pictures
    grey = picture.pixels.ndim == 2 and suffix != ".ppm"
    pixels = picture.pixels if grey else colour_of(picture.pixels)
    fields = b"%d %d\n%d\n" % (pixels.shape[1], pixels.shape[0], np.iinfo(pixels.dtype).max)
    return (b"P5" if grey else b"P6") + _COMMENT + fields + pixels.astype(f">u{pixels.itemsize}").tobytes()


def _fields(path: Path) -> re.Match[bytes]:
    fields = _HEADER.match(first_bytes(path, _HEADER_BYTES))
    if not fields or not 0 < int(fields[4]) <= 65535:
        raise ValueError("its header has no size and maximum")
    return fields
