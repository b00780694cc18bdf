"""HEIC, through libheif, which turns pictures upright and widens 10 and 12 bits to 16."""

import io
from pathlib import Path
from struct import pack, unpack_from
from typing import Any

import numpy as np
import pillow_heif
from PIL.ExifTags import Base

from twinsr.description import Size, check_size, size_of
from twinsr.images.boxes import Box, append_inside, box, boxes_in, find_box, full_box
from twinsr.images.metadata import EXIF_PREFIX, parsed
from twinsr.images.picture import ColourCodes, Header, Picture, chroma_sampling, with_straight_alpha

KEEPS_COLOUR_CODES, KEEP_ALPHA = True, (".heic", ".heif", ".hif")

_MODES = {1: "L", 3: "RGB", 4: "RGBA"}
_BT601_MATRIX, _BT2020_MATRIX, _BT2020_PRIMARIES = 6, 9, 9
_TILE, _LARGEST_UNTILED = 1024, 4096
_FULL_BOX_BYTES = 4


def header(path: Path, any_size: bool = False) -> Header:
    file = pillow_heif.open_heif(path)
    if not any_size:
        check_size(Size(*file.size), path)
    return Header(Size(*file.size), parsed(file.info.get("exif")).get(Base.Software))


def read(path: Path, stereo: bool) -> list[Picture]:
    file = pillow_heif.open_heif(path, convert_hdr_to_8bit=False)
    groups = file.info.get("entity_groups", []) if stereo else []
    numbers = next((group["images"] for group in groups if group["type"] == "ster"), [file.primary_index])
    for number in numbers:
        check_size(Size(*file[number].size), path)
    return [_picture(file[number]) for number in numbers]


def encode(pictures: list[Picture], suffix: str, quality: int | None) -> bytes:
    """Two pictures become a stereo pair."""
    file, encoded = pillow_heif.HeifFile(), io.BytesIO()
    for picture in pictures:
        pixels = np.ascontiguousarray(np.atleast_3d(picture.pixels))
        mode = _MODES[pixels.shape[2]] + (";16" if pixels.dtype == np.uint16 else "")
        info = file.add_frombytes(mode, size_of(pixels), pixels.tobytes()).info
        info.update(exif=EXIF_PREFIX + (picture.exif or b""), xmp=picture.xmp, icc_profile=picture.icc_profile)
        if codes := picture.colour_codes:
            matrix = _BT2020_MATRIX if codes.primaries == _BT2020_PRIMARIES else _BT601_MATRIX
            info.update(
                color_primaries=codes.primaries,
                transfer_characteristics=codes.transfer,
                matrix_coefficients=matrix,
                full_range_flag=1,
            )
    # Hardware decoders, and so phones, take a large picture only as tiles.
    tile = _TILE if max(size_of(pictures[0].pixels)) > _LARGEST_UNTILED else 0
    file.save(
        encoded,
        quality=quality or 70,
        subsampling=chroma_sampling(quality),
        tile_size=tile,
        enc_params={"preset": "superfast"},
    )
    return _as_stereo_pair(bytearray(encoded.getvalue())) if len(pictures) == 2 else encoded.getvalue()


def _picture(image: Any) -> Picture:
    pixels, info = np.array(image), image.info
    if image.premultiplied_alpha:
        pixels = with_straight_alpha(pixels, np.iinfo(pixels.dtype).max)
    nclx = info.get("nclx_profile")
    codes = ColourCodes(nclx["color_primaries"], nclx["transfer_characteristics"]).unless_srgb() if nclx else None
    return Picture(pixels, info.get("icc_profile"), codes, info.get("exif"), info.get("xmp"))


def _as_stereo_pair(data: bytearray) -> bytes:
    """Add the 'ster' group of ISO/IEC 23008-12, which pillow-heif reads but cannot write."""
    meta = find_box(data, b"meta", 0, len(data))
    parts = {part.name: part for part in boxes_in(data, meta.body + _FULL_BOX_BYTES, meta.end)}
    listing = boxes_in(data, parts[b"iinf"].body + _FULL_BOX_BYTES + 2, parts[b"iinf"].end)
    items = [unpack_from(">IH2x4s", data, entry.body) for entry in listing]
    shown = [number for flags, number, kind in items if kind in (b"hvc1", b"grid") and not flags & 1]
    views = [number for number in shown if number not in _auxiliary_items(data, parts.get(b"iref"))]
    unused = 1 + max(number for _, number, _ in items)
    group = box(b"grpl", full_box(b"ster", pack(">4I", unused, 2, *views)))
    _shift_locations(data, parts[b"iloc"], len(group))
    append_inside(data, [meta], group)
    return bytes(data)


def _auxiliary_items(data: bytearray, references: Box | None) -> set[int]:
    """Alpha planes."""
    links = boxes_in(data, references.body + _FULL_BOX_BYTES, references.end) if references else ()
    return {unpack_from(">H", data, link.body)[0] for link in links if link.name == b"auxl"}


def _shift_locations(data: bytearray, locations: Box, shift: int) -> None:
    """libheif gives each item in the file's body a base offset."""
    version, sizes, base_sizes, count = unpack_from(">B3xBBH", data, locations.body)
    at, base_bytes = locations.body + 8, base_sizes >> 4
    for _ in range(count):
        in_body = not version or not data[at + 3] & 15
        at += 6 if version else 4
        if in_body:
            base = int.from_bytes(data[at : at + base_bytes], "big")
            data[at : at + base_bytes] = (base + shift).to_bytes(base_bytes, "big")
        at += base_bytes
        at += 2 + unpack_from(">H", data, at)[0] * ((sizes >> 4) + (sizes & 15))
