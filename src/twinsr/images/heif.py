"""HEIC, through libheif, which turns pictures upright and widens 10 and 12 bits to 16."""

import io
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pillow_heif
from PIL.ExifTags import Base

from twinsr.description import Size, check_size, size_of
from twinsr.images.heif_stereo import as_stereo_pair, stored_cameras
from twinsr.images.metadata import EXIF_PREFIX, parsed
from twinsr.images.picture import ColourCodes, Header, Picture, chroma_sampling, with_straight_alpha

KEEPS_COLOUR_CODES, KEEP_ALPHA = True, (".heic", ".heif", ".hif")

_MODES = {1: "L", 3: "RGB", 4: "RGBA"}
_BT601_MATRIX, _BT2020_MATRIX, _BT2020_PRIMARIES = 6, 9, 9
_TILE, _LARGEST_UNTILED = 1024, 4096


def header(path: Path, any_size: bool = False) -> Header:
    file = pillow_heif.open_heif(path)
    if not any_size:
        check_size(Size(*file.size), path)
    return Header(Size(*file.size), parsed(file.info.get("exif")).get(Base.Software))


def read(path: Path, stereo: bool) -> list[Picture]:
    file = pillow_heif.open_heif(path, convert_hdr_to_8bit=False)
    groups = file.info.get("entity_groups", []) if stereo else []
    pair = next((group for group in groups if group["type"] == "ster"), None)
    numbers = pair["images"] if pair else [file.primary_index]
    for number in numbers:
        check_size(Size(*file[number].size), path)
    pictures = [_picture(file[number]) for number in numbers]
    if not pair:
        return pictures
    data, main = path.read_bytes(), file.info
    # An iPhone may give the date and camera only to a third, flat picture.
    return [
        replace(
            picture,
            exif=picture.exif or main.get("exif"),
            xmp=picture.xmp or main.get("xmp"),
            heif_cameras=stored_cameras(data, item, pair["id"]),
        )
        for picture, item in zip(pictures, pair["entities"], strict=True)
    ]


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
    if len(pictures) == 1:
        return encoded.getvalue()
    return as_stereo_pair(encoded.getvalue(), [picture.heif_cameras for picture in pictures])


def _picture(image: Any) -> Picture:
    pixels, info = np.array(image), image.info
    if image.premultiplied_alpha:
        pixels = with_straight_alpha(pixels, np.iinfo(pixels.dtype).max)
    nclx = info.get("nclx_profile")
    codes = ColourCodes(nclx["color_primaries"], nclx["transfer_characteristics"]).unless_srgb() if nclx else None
    return Picture(pixels, info.get("icc_profile"), codes, info.get("exif"), info.get("xmp"))
