"""PNG. libpng decodes the pixels, as Pillow would reduce 16-bit colour to 8."""

import logging
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from struct import pack, unpack

import imagecodecs
import numpy as np
from PIL.ExifTags import Base

from twinsr.description import Size, check_size
from twinsr.images.metadata import parsed
from twinsr.images.picture import ColourCodes, Header, Layout, Picture, upright, upright_size, warn_of_further_pictures

KEEPS_COLOUR_CODES, KEEP_ALPHA = True, (".png", ".pns")

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_XMP_KEYWORD = b"XML:com.adobe.xmp"
_COLOUR_TYPES = {1: 0, 3: 2, 4: 6}
_FILTER_UP = 2
_COLOUR_CHUNKS = (b"sRGB", b"gAMA", b"cHRM", b"mDCV", b"cLLI")
# The sTER chunk's modes. The second view starts at a multiple of 8 columns, after up to 7 of padding.
_STEREO_LAYOUTS: dict[bytes, Layout] = {b"\0": "cross-eyed", b"\1": "side-by-side"}
_LARGEST_METADATA, _CHUNK_BYTES = 16_000_000, 1 << 20

logging.getLogger("imagecodecs").addHandler(logging.NullHandler())  # libpng warns of much that is harmless


def header(path: Path, any_size: bool = False) -> Header:
    chunks = dict(_metadata_chunks(path))
    tags = parsed(chunks.get(b"eXIf"))
    size = upright_size(*_stored_size(chunks), tags.get(Base.Orientation, 1))
    if not any_size:
        check_size(size, path)
    return Header(size, tags.get(Base.Software))


def read(path: Path, stereo: bool) -> list[Picture]:
    chunks = dict(_metadata_chunks(path))
    check_size(_stored_size(chunks), path)
    exif, profile, codes, xmp = (chunks.get(name) for name in (b"eXIf", b"iCCP", b"cICP", _XMP_KEYWORD))
    if b"acTL" in chunks:
        warn_of_further_pictures(path)
    pixels = imagecodecs.png_decode(path.read_bytes())
    width = pixels.shape[1]
    padding = -width % 16
    layout = _STEREO_LAYOUTS.get(chunks.get(b"sTER", b"")) if padding < 8 else None
    if layout and padding:
        pixels = np.delete(pixels, slice((width - padding) // 2, (width + padding) // 2), axis=1)
    picture = Picture(
        upright(pixels, parsed(exif).get(Base.Orientation, 1)),
        profile,
        ColourCodes(*codes[:2]).unless_srgb() if codes else None,
        exif,
        xmp,
        layout=layout,
        png_colours=tuple((name, chunks[name]) for name in _COLOUR_CHUNKS if name in chunks),
    )
    return [picture]


def encode(pictures: list[Picture], suffix: str, quality: int | None) -> bytes:
    """One filter and libdeflate: faster than libpng, which also writes none of the tags and no very wide row."""
    (picture,) = pictures
    pixels = np.atleast_3d(picture.pixels)
    height, width, channels = pixels.shape
    rows = np.ascontiguousarray(pixels, f">u{pixels.itemsize}").view(np.uint8).reshape(height, -1)
    filtered = np.empty((height, 1 + rows.shape[1]), np.uint8)
    filtered[:, 0], filtered[0, 1:] = _FILTER_UP, rows[0]
    np.subtract(rows[1:], rows[:-1], out=filtered[1:, 1:])
    packed = imagecodecs.deflate_encode(filtered, level=1)
    chunks = [
        (b"IHDR", pack(">IIBB3x", width, height, 8 * pixels.itemsize, _COLOUR_TYPES[channels])),
        (b"cICP", picture.colour_codes and bytes([*picture.colour_codes, 0, 1])),  # RGB, of full range
        (b"iCCP", picture.icc_profile and b"ICC profile\0\0" + zlib.compress(picture.icc_profile)),
        *picture.png_colours,
        *((b"sTER", mode) for mode, layout in _STEREO_LAYOUTS.items() if layout == picture.layout and width % 16 == 0),
        (b"eXIf", picture.exif),
        (b"iTXt", picture.xmp and _XMP_KEYWORD + bytes(5) + picture.xmp),
        *((b"IDAT", packed[start : start + _CHUNK_BYTES]) for start in range(0, len(packed), _CHUNK_BYTES)),
    ]
    return b"".join([_SIGNATURE, *(_chunk(name, data) for name, data in chunks if data), _chunk(b"IEND", b"")])


def _chunk(name: bytes, data: bytes | bytearray | memoryview) -> bytes:
    return b"".join([pack(">I", len(data)), name, data, pack(">I", zlib.crc32(data, zlib.crc32(name)))])


def _metadata_chunks(path: Path) -> Iterator[tuple[bytes, bytes]]:
    """They may follow the pixels, where Pillow finds them only by decoding."""
    with path.open("rb") as file:
        file.seek(len(_SIGNATURE))
        while len(start := file.read(8)) == 8:
            length, name = unpack(">I4s", start)
            end = file.tell() + length + 4
            if name == b"IEND":
                return
            if name != b"IDAT" and length <= _LARGEST_METADATA:
                yield _unwrapped(name, file.read(length))
            file.seek(end)


def _unwrapped(name: bytes, data: bytes) -> tuple[bytes, bytes]:
    """XMP comes as text under its keyword, and so does EXIF from ImageMagick and older GIMPs, in hexadecimal."""
    keyword, _, rest = data.partition(b"\0")
    with suppress(ValueError, IndexError, zlib.error):  # damaged metadata must not cost the picture
        if name == b"iCCP":
            return name, _inflated(rest[1:])
        if name == b"iTXt" and keyword == _XMP_KEYWORD:
            text = rest[2:].split(b"\0", 2)[2]
            return keyword, _inflated(text) if rest[0] else text
        if name in (b"tEXt", b"zTXt") and keyword in (b"Raw profile type exif", b"Raw profile type APP1"):
            text = _inflated(rest[1:]) if name == b"zTXt" else rest
            return b"eXIf", bytes.fromhex(text.split(maxsplit=2)[2].decode())
    return name, b"" if name == b"iCCP" else data


def _stored_size(chunks: dict[bytes, bytes]) -> Size:
    return Size(*unpack(">II", chunks[b"IHDR"][:8]))


def _inflated(data: bytes) -> bytes:
    return zlib.decompressobj().decompress(data, _LARGEST_METADATA)
