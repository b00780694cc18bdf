"""TIFF in any layout, depth and compression, through tifffile."""

import io
import logging
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import tifffile
from PIL import Image
from PIL.ExifTags import Base
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from twinsr.description import check_size
from twinsr.errors import TwinsrError
from twinsr.images import pillow
from twinsr.images.directories import Directories
from twinsr.images.metadata import descriptive_exif, parsed
from twinsr.images.picture import (
    MARK,
    Header,
    Picture,
    upright,
    upright_size,
    warn_of_further_pictures,
    with_straight_alpha,
)

log = logging.getLogger(__name__)

KEEPS_COLOUR_CODES, KEEP_ALPHA = False, (".tif", ".tiff")

_XMP, _BYTE = 700, 1
_CFA_PATTERN_SIZE = 33421
_MOST_SAMPLES = 8
_COLOUR_SAMPLES = {
    PHOTOMETRIC.MINISBLACK: 1,
    PHOTOMETRIC.MINISWHITE: 1,
    PHOTOMETRIC.PALETTE: 1,
    PHOTOMETRIC.RGB: 3,
    PHOTOMETRIC.SEPARATED: 4,
}

logging.getLogger("tifffile").addHandler(logging.NullHandler())  # it logs each odd tag


def header(path: Path, any_size: bool = False) -> Header:
    with tifffile.TiffFile(path) as file:
        return _header(_full_pages(file, path)[0], path, any_size)


def read(path: Path, stereo: bool) -> list[Picture]:
    """A file of two like pages is a stereo pair."""
    with tifffile.TiffFile(path) as file:
        pages = _full_pages(file, path)
        is_pair = stereo and len(pages) == 2 and pages[0].shape == pages[1].shape
        pictures = [_picture(page, path) for page in pages[: 2 if is_pair else 1]]
        exif = _exif(file, pages[0].offset)
    if len(pages) > len(pictures):
        warn_of_further_pictures(path)
    return [replace(picture, exif=exif) for picture in pictures]


def encode(pictures: list[Picture], suffix: str, quality: int | None) -> bytes:
    (picture,) = pictures
    pixels, file = picture.pixels, io.BytesIO()
    tifffile.imwrite(
        file,
        pixels,
        byteorder="<",
        photometric="minisblack" if pixels.ndim == 2 else "rgb",
        extrasamples=["unassalpha"] if pixels.shape[2:] == (4,) else None,
        compression="adobe_deflate",
        compressionargs={"level": 1},
        predictor=True,
        iccprofile=picture.icc_profile,
        software=MARK,
        metadata=None,
        extratags=[(_XMP, _BYTE, len(picture.xmp), picture.xmp, True)] if picture.xmp else [],
    )
    # tifffile writes no EXIF directory, so Pillow's is added and merged with the first.
    tiff = Directories(file.getvalue())
    offset = tiff.append(b"")
    tiff.append(descriptive_exif(parsed(picture.exif), offset)[8:])
    tiff.first = tiff.add(tiff.read(tiff.first)[0] | tiff.read(offset)[0])
    return bytes(tiff.data)


def _full_pages(file: Any, path: Path) -> list[Any]:
    """Of the first few pages, those that are neither previews nor masks."""
    first = file.pages[0]
    pages = [page for page in islice(file.pages, 8) if not (page.is_reduced or page.is_mask)]
    file.filehandle.seek(8)
    is_raw = file.filehandle.read(2) == b"CR" or first.is_dng or _CFA_PATTERN_SIZE in first.tags
    if is_raw or not pages:
        raise TwinsrError(f"{path} is a camera's raw file: develop it to TIFF or JPEG first")
    return pages


def _header(page: Any, path: Path, any_size: bool = False) -> Header:
    size = upright_size(page.imagewidth, page.imagelength, page.tags.valueof(Base.Orientation, 1))
    if not any_size:
        check_size(size, path)
    return Header(size, page.software)


def _picture(page: Any, path: Path) -> Picture:
    _header(page, path)
    if page.samplesperpixel > _MOST_SAMPLES or page.imagedepth > 1:
        raise TwinsrError(f"{path} is a stack of many bands or slices: save one as grey, or three as RGB")
    ends = (offset + count for offset, count in zip(page.dataoffsets, page.databytecounts, strict=True))
    if max(ends) > page.parent.filehandle.size:
        raise ValueError("it is cut short")
    is_jpeg = page.compression == COMPRESSION.JPEG
    kind = PHOTOMETRIC.RGB if page.photometric == PHOTOMETRIC.YCBCR and is_jpeg else page.photometric
    if kind not in _COLOUR_SAMPLES:
        return pillow.read_page(path, page.index)  # Lab and YCbCr, which tifffile does not convert
    profile, xmp = page.tags.valueof(Base.InterColorProfile), page.tags.valueof(_XMP)
    pixels, white = _pixels(page, kind, path)
    if kind == PHOTOMETRIC.SEPARATED:
        inks = cv2.convertScaleAbs(pixels, alpha=255 / white)
        pixels, white = np.dstack([pillow.rgb_of_inks(inks[..., :4], profile), inks[..., 4:]]), 255
    return Picture(
        upright(pixels, page.tags.valueof(Base.Orientation, 1)),
        profile,
        xmp=xmp.encode() if isinstance(xmp, str) else xmp,
        white=white,
    )


def _pixels(page: Any, kind: PHOTOMETRIC, path: Path) -> tuple[np.ndarray, int]:
    """The colours with any straight alpha, and their largest value."""
    # Unsqueezed, the axes are: separate samples, depth, rows, columns, interleaved samples.
    planes = page.asarray(squeeze=False)[:, 0]
    samples = np.moveaxis(planes, 0, -1).reshape(*planes.shape[1:3], -1)
    samples = samples.view(np.uint8) if samples.dtype == bool else samples
    white = 1 if samples.dtype.kind == "f" else 2 ** int(np.max(page.bitspersample)) - 1
    colours, extras = np.split(samples, [_COLOUR_SAMPLES[kind]], axis=2)
    if kind == PHOTOMETRIC.MINISWHITE:
        colours = white - colours
    elif kind == PHOTOMETRIC.PALETTE:
        palette = page.colormap.T >> (8 if page.colormap.max() > 255 else 0)
        colours, white = palette.astype(np.uint8)[colours[..., 0]], 255
    # A further sample of no stated meaning, such as infrared, is not transparency.
    meaning = page.extrasamples[0] if page.extrasamples else EXTRASAMPLE.UNASSALPHA
    alphas = 0 if meaning == EXTRASAMPLE.UNSPECIFIED else 1
    if extras.shape[2] > alphas:
        log.warning("left out the channels of %r that are neither colour nor transparency", str(path))
    pixels = np.dstack([colours, extras[..., :alphas]])
    return with_straight_alpha(pixels, white) if meaning == EXTRASAMPLE.ASSOCALPHA else pixels, white


def _exif(file: Any, offset: int) -> bytes:
    tags = Image.Exif()
    tags.endian, tags.bigtiff = file.byteorder, file.is_bigtiff
    with Path(file.filehandle.path).open("rb") as stream:
        tags.load_from_fp(stream, offset)
        return descriptive_exif(tags)
