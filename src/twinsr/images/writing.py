"""Writing pictures in the format that their names ask for."""

import logging
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from twinsr.errors import TwinsrError, first_line
from twinsr.files import atomic_write
from twinsr.images.formats import WRITTEN_SUFFIXES, writer_for
from twinsr.images.picture import Picture

log = logging.getLogger(__name__)

# Programs read 10- and 12-bit values from these as they are. The other formats are for viewing.
_KEEP_VALUES = (".png", ".tif", ".tiff", ".ppm", ".pgm", ".pnm")


def write_pictures(pictures: Mapping[Path, Picture], quality: int | None = None) -> None:
    """Write a file for each: all of them, or none. `quality` is from 1 to 100, for the lossy formats."""
    with ExitStack() as stack:
        for path, picture in pictures.items():
            stack.enter_context(atomic_write(path)).write_bytes(_encoded(path, [picture], quality))


def write_views(path: Path, views: list[Picture], quality: int | None = None) -> None:
    """Write the left and right views as the two pictures of an MPO or a stereo HEIC."""
    with atomic_write(path) as aside:
        aside.write_bytes(_encoded(path, views, quality))


def _encoded(path: Path, pictures: list[Picture], quality: int | None) -> bytes:
    from twinsr.images.metadata import with_metadata_put_right  # it loads Pillow

    suffix = path.suffix.lower()
    if suffix not in WRITTEN_SUFFIXES:
        raise TwinsrError(f"cannot write {path}: end its name with one of {', '.join(WRITTEN_SUFFIXES)}")
    if suffix not in _KEEP_VALUES:
        pictures = [picture.stretched() for picture in pictures]
    writer, codes = writer_for(suffix), pictures[0].colour_codes
    if codes and not pictures[0].icc_profile and not writer.KEEPS_COLOUR_CODES:
        if codes.is_hdr:
            raise TwinsrError(f"{path} could not say that its colours are HDR: write PNG or HEIC")
        log.warning("%r cannot say that its colours are not sRGB, as PNG and HEIC can", str(path))
    if suffix not in writer.KEEP_ALPHA and any(_is_see_through(picture) for picture in pictures):
        log.warning("%r loses its transparency, which PNG, TIFF, WebP and HEIC keep", str(path))
    try:
        return writer.encode([with_metadata_put_right(_with_fitting_profile(one)) for one in pictures], suffix, quality)
    except (OSError, ValueError, RuntimeError) as error:
        height, width = pictures[0].pixels.shape[:2]
        raise TwinsrError(f"cannot write {path} at {width}x{height} ({first_line(error)}): write PNG") from error


def _is_see_through(picture: Picture) -> bool:
    pixels = picture.pixels
    return pixels.shape[2:] == (4,) and pixels[..., 3].min() < 256**pixels.itemsize - 1


def _with_fitting_profile(picture: Picture) -> Picture:
    """Viewers reject a profile for another colour space than the pixels'."""
    space = b"GRAY" if picture.pixels.shape[2:] in ((), (1,)) else b"RGB "
    return picture if (picture.icc_profile or b"")[16:20] == space else replace(picture, icc_profile=None)
