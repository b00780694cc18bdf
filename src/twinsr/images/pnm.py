"""PGM, PPM and PAM, whose headers state their white. OpenCV ignores it, and Pillow reduces deep colour to 8 bits."""

import math
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from twinsr.description import Size, check_size
from twinsr.images.formats import first_bytes
from twinsr.images.picture import MARK, Header, Picture, colour_of

KEEPS_COLOUR_CODES, KEEP_ALPHA = False, ()

_HEADER = re.compile(rb"P([2356])" + rb"(?:\s|#[^\r\n]*[\r\n])+(\d+)" * 3 + rb"\s")
_PAM_HEADER = re.compile(rb"P7\s.*?\nENDHDR\r?\n", re.DOTALL)
_HEADER_BYTES = 65536
_COMMENT = f"\n# {MARK}\n".encode()


class _Fields(NamedTuple):
    text: bytes
    size: Size
    channels: int
    white: int


def header(path: Path, any_size: bool = False) -> Header:
    fields = _fields(path)
    if not any_size:
        check_size(fields.size, path)
    return Header(fields.size, MARK if _COMMENT in fields.text else None)


def read(path: Path, stereo: bool) -> list[Picture]:
    text, size, channels, white = _fields(path)
    check_size(size, path)
    shape, stored = (size.height, size.width, channels), np.dtype(">u2" if white > 255 else "u1")
    body, count = path.read_bytes()[len(text) :], math.prod(shape)
    if text.startswith((b"P2", b"P3")):
        values = np.fromstring(re.sub(rb"#.*", b"", body), np.uint16, sep=" ")[:count]
    else:
        ends_in_crlf = text.endswith(b"\r") and body.startswith(b"\n") and len(body) > count * stored.itemsize
        values = np.frombuffer(body, stored, count, offset=int(ends_in_crlf))
    return [Picture(values.astype(stored.newbyteorder("=")).reshape(shape), white=white)]


def encode(pictures: list[Picture], suffix: str, quality: int | None) -> bytes:
    (picture,) = pictures
    grey = picture.pixels.ndim == 2 and suffix != ".ppm"
    pixels = picture.pixels if grey else colour_of(picture.pixels)
    fields = b"%d %d\n%d\n" % (pixels.shape[1], pixels.shape[0], picture.white or np.iinfo(pixels.dtype).max)
    return (b"P5" if grey else b"P6") + _COMMENT + fields + pixels.astype(f">u{pixels.itemsize}").tobytes()


def _fields(path: Path) -> _Fields:
    start = first_bytes(path, _HEADER_BYTES)
    if found := _HEADER.match(start):
        kind, width, height, white = map(int, found.groups())
        channels = 3 if kind in (3, 6) else 1
    elif found := _PAM_HEADER.match(start):
        named = dict(re.findall(rb"(?m)^(\w+)[ \t]+(\d+)", found[0]))
        width, height, channels, white = (int(named[key]) for key in (b"WIDTH", b"HEIGHT", b"DEPTH", b"MAXVAL"))
    if not found or not 0 < white <= 65535 or not 0 < channels <= 4:
        raise ValueError("its header has no size and maximum")
    return _Fields(found[0], Size(width, height), channels, white)
