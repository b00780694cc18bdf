"""The formats that Pillow decodes: JPEG, MPO, WebP, AVIF, BMP and a few rarer ones."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image
from PIL.ExifTags import Base

from twinsr.description import MAX_PIXELS, Size, check_size, size_of
from twinsr.errors import TwinsrError
from twinsr.images import jpeg
from twinsr.images.formats import first_bytes
from twinsr.images.metadata import EXIF_PREFIX, parsed
from twinsr.images.picture import (
    MARK,
    ColourCodes,
    Header,
    Picture,
    chroma_sampling,
    eight_bit,
    upright,
    upright_size,
    warn_of_further_pictures,
)

KEEPS_COLOUR_CODES, KEEP_ALPHA = False, (".webp", ".avif")

# Not all that Pillow has: some of its plugins run other programs.
_FORMATS = ("JPEG", "WEBP", "BMP", "GIF", "AVIF", "JPEG2000", "PPM", "TIFF", "TGA")
_BMP_MARK, _BMP_RESERVED = b"twsr", slice(6, 10)
_AVIF_HEADER_BYTES = 65536


def header(path: Path, any_size: bool = False) -> Header:
    with _opened(path, any_size) as image:
        marked = image.format == "BMP" and first_bytes(path, 10)[_BMP_RESERVED] == _BMP_MARK
        software = MARK if marked else parsed(image.info.get("exif")).get(Base.Software)
        return Header(upright_size(*image.size, _orientation(image, 1)), software)


def read(path: Path, stereo: bool) -> list[Picture]:
    with _opened(path) as image:
        if image.format != "MPO" and getattr(image, "is_animated", False):
            warn_of_further_pictures(path)
        if image.format == "AVIF":
            return [_avif(path, image)]
        orientation, layout = _orientation(image, 1), jpeg.stated_layout(image)
        first = replace(_picture(image, orientation), layout=layout)
        first_number = jpeg.view_number(image)
        if not stereo or not jpeg.seek_second_view(image):
            return [first]
        check_size(Size(*image.size), path)
        # Many writers give the second view no metadata of its own.
        second = _picture(image, _orientation(image, orientation))
        views = [first, replace(first, pixels=second.pixels, exif=second.exif or first.exif)]
        second_number = jpeg.view_number(image)
        return views[::-1] if first_number and second_number and second_number < first_number else views


def read_page(path: Path, number: int) -> Picture:
    with _opened(path) as image:
        image.seek(number)
        return _picture(image, 1)  # the TIFF decoder turns it upright


def rgb_of_inks(cmyk: np.ndarray, profile: bytes | None) -> np.ndarray:
    """Both of uint8."""
    image = Image.frombytes("CMYK", size_of(cmyk), cmyk.tobytes())
    if not profile:
        return np.array(image.convert("RGB"))
    from PIL import ImageCms

    srgb = ImageCms.createProfile("sRGB")
    return np.array(ImageCms.profileToProfile(image, io.BytesIO(profile), srgb, outputMode="RGB"))


def encode(pictures: list[Picture], suffix: str, quality: int | None) -> bytes:
    (picture,) = pictures
    image, file = Image.fromarray(eight_bit(picture.pixels)), io.BytesIO()
    if suffix == ".bmp":
        image.save(file, "BMP")
        file.getbuffer()[_BMP_RESERVED] = _BMP_MARK
        return file.getvalue()
    image.save(
        file,
        suffix[1:].upper(),
        quality=quality or 90,
        lossless=quality == 100,
        icc_profile=picture.icc_profile or b"",
        exif=EXIF_PREFIX + (picture.exif or b""),
        xmp=picture.xmp or b"",
        **({"speed": 8, "subsampling": chroma_sampling(quality)} if suffix == ".avif" else {"method": 2}),
    )
    return file.getvalue()


def _picture(image: Image.Image, orientation: int) -> Picture:
    profile, info = image.info.get("icc_profile"), image.info
    if image.mode not in ("L", "LA", "RGB", "RGBA", "CMYK", "I", "I;16", "F"):
        image = image.convert("L" if image.mode == "1" else "RGBA" if image.has_transparency_data else "RGB")
    pixels = rgb_of_inks(np.array(image), profile) if image.mode == "CMYK" else np.array(image)
    return Picture(upright(pixels, orientation), profile, exif=info.get("exif"), xmp=info.get("xmp"))


def _avif(path: Path, image: Image.Image) -> Picture:
    """Pillow reports neither the depth nor the colour codes, and decodes to 8 bits."""
    boxes = first_bytes(path, _AVIF_HEADER_BYTES).partition(b"mdat")[0]
    codes = re.search(rb"colrnclx\0(.)\0(.)", boxes, re.DOTALL)
    depth = re.search(rb"pixi\0{4}.([\x0a\x0c])", boxes, re.DOTALL)
    picture = _picture(image, _orientation(image, 1))
    if depth and not getattr(image, "is_animated", False):  # asked for one frame of several, imagecodecs crashes
        import imagecodecs

        pixels = upright(imagecodecs.avif_decode(path.read_bytes()), _orientation(image, 1))
        picture = replace(picture, pixels=pixels, white=2 ** ord(depth[1]) - 1)
    return replace(picture, colour_codes=ColourCodes(ord(codes[1]), ord(codes[2])).unless_srgb() if codes else None)


def _orientation(image: Image.Image, otherwise: int) -> int:
    in_xmp = re.search(rb'tiff:Orientation(?:="|>)(\d)', image.info.get("xmp") or b"")
    return parsed(image.info.get("exif")).get(Base.Orientation, int(in_xmp[1]) if in_xmp else otherwise)


@contextmanager
def _opened(path: Path, any_size: bool = False) -> Iterator[Image.Image]:
    try:
        image = Image.open(path, formats=_FORMATS)
    except Image.DecompressionBombError as error:
        raise TwinsrError(f"{path} has more than {MAX_PIXELS:,} pixels: crop or reduce it") from error
    with image:
        if not any_size:
            check_size(Size(*image.size), path)
        yield image
