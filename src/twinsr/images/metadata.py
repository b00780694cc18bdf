"""EXIF and XMP, made to describe the picture that they are written with."""

import logging
import re
import struct
from dataclasses import replace

import cv2
from PIL import Image
from PIL.ExifTags import IFD, Base

from twinsr.description import size_of
from twinsr.images.directories import EMPTY, RATIONAL, SHORT, Directories, Entries
from twinsr.images.picture import MARK, Picture, colour_of, eight_bit, swap_red_and_blue

log = logging.getLogger(__name__)

EXIF_PREFIX = b"Exif\0\0"
_DESCRIPTIVE = (
    *(Base.ImageDescription, Base.Make, Base.Model, Base.Software, Base.DateTime, Base.Artist, Base.Copyright),
    *(Base.XResolution, Base.YResolution, Base.ResolutionUnit, Base.Rating, Base.HostComputer),
    *(Base.XPTitle, Base.XPComment, Base.XPAuthor, Base.XPKeywords, Base.XPSubject),
)
_PLACES_IN_PIXELS = (0x9214, 0xA214)  # SubjectArea and SubjectLocation
_THUMBNAIL_SIDE, _JPEG_COMPRESSION = 160, 6
_DAMAGED = "a picture's EXIF is damaged, and is left out"
_LARGEST_SEGMENT = 65_500
# Each tells of pixels that are not carried over: a thumbnail, a gain map, a motion clip, a depth map.
_STALE_XMP = (
    rb"(?:xmp:Thumbnails|xmpNote:HasExtendedXMP|hdrgm:\w+|G?Container:Directory|G(?:Image|Depth):\w+"
    rb"|G?Camera:(?:MotionPhoto|MicroVideo)\w*)"
)


def parsed(exif: bytes | None) -> Image.Exif:
    """Damaged EXIF reads as empty: it must not cost the picture."""
    tags = Image.Exif()
    try:
        tags.load(exif or EMPTY)
    except (SyntaxError, ValueError, OSError, struct.error):
        return Image.Exif()
    return tags


def descriptive_exif(tags: Image.Exif, offset: int = 8) -> bytes:
    """The tags that can move to any `offset` of a little-endian file: neither a TIFF's layout nor a maker's note."""
    kept = Image.Exif()
    kept.endian = "<"
    try:
        kept.update({tag: tags[tag] for tag in _DESCRIPTIVE if tag in tags})
        for directory in (IFD.Exif, IFD.GPSInfo):
            values = tags.get_ifd(directory) if directory in tags else {}
            if movable := {tag: value for tag, value in values.items() if tag not in (IFD.MakerNote, IFD.Interop)}:
                kept[directory] = movable
        return kept.tobytes(offset).removeprefix(EXIF_PREFIX)
    except Exception:  # Pillow has no one error for a value of the wrong type
        log.warning(_DAMAGED)
        return EMPTY


def with_metadata_put_right(picture: Picture) -> Picture:
    """Upright, of its new size, with a thumbnail of its own where it had one, and marked as written here."""
    try:
        exif = _exif_for(picture, (picture.exif or EMPTY).removeprefix(EXIF_PREFIX))
        if len(exif) > _LARGEST_SEGMENT:
            exif = _exif_for(picture, descriptive_exif(parsed(exif)))
    except (ValueError, struct.error):
        log.warning(_DAMAGED)
        exif = _exif_for(picture, EMPTY)
    return replace(picture, exif=exif, xmp=picture.xmp and _xmp_for(picture, picture.xmp))


def _exif_for(picture: Picture, old: bytes) -> bytes:
    if not old.startswith((b"II*\0", b"MM\0*")):
        raise ValueError("not EXIF")
    exif, (width, height) = Directories(old), size_of(picture.pixels)
    main, following = exif.read(exif.first)
    had_thumbnail = _erase_thumbnail(exif, following)
    main |= exif.entry(Base.Software, MARK)
    if Base.Orientation in main:
        main |= exif.entry(Base.Orientation, 1, SHORT)
    for tag, side in ((Base.ImageWidth, width), (Base.ImageLength, height)):
        if tag in main:
            main |= exif.entry(tag, side)
    if IFD.Exif in main:
        camera = exif.read(exif.number(main[IFD.Exif]))[0]
        camera |= exif.entry(Base.ExifImageWidth, width) | exif.entry(Base.ExifImageHeight, height)
        # Photogrammetry takes the focal length in pixels from these.
        for density in camera.keys() & {Base.FocalPlaneXResolution, Base.FocalPlaneYResolution}:
            pixels, length = exif.rational(camera[density])
            fits = pixels * picture.scale < 2**32
            ratio = (pixels * picture.scale, length) if fits else (pixels, length // picture.scale)
            camera |= exif.entry(density, ratio, RATIONAL)
        camera = {number: entry for number, entry in camera.items() if number not in _PLACES_IN_PIXELS}
        main |= exif.entry(IFD.Exif, exif.add(camera))
    exif.first = exif.add(main, exif.add(_thumbnail(exif, picture)) if had_thumbnail else 0)
    return bytes(exif.data)


def _erase_thumbnail(exif: Directories, offset: int) -> bool:
    """Whether there was one. Editors often leave its directory dangling."""
    try:
        entries = exif.read(offset)[0] if offset else {}
        start, length = (exif.number(entries[tag]) for tag in (Base.JpegIFOffset, Base.JpegIFByteCount))
    except (ValueError, KeyError):
        return False
    if exif.data[start : start + 2] == b"\xff\xd8":
        rest = exif.data[start + length :]
        exif.data[start:] = bytes(length) + rest if rest.strip(b"\0\xff") else b""
    return True


def _thumbnail(exif: Directories, picture: Picture) -> Entries:
    step = max(1, max(size_of(picture.pixels)) // (4 * _THUMBNAIL_SIDE))
    sparse = eight_bit(colour_of(picture.pixels[::step, ::step]))
    width, height = (max(1, round(side * _THUMBNAIL_SIDE / max(size_of(sparse)))) for side in size_of(sparse))
    small = swap_red_and_blue(cv2.resize(sparse, (width, height), interpolation=cv2.INTER_AREA))
    jpeg = cv2.imencode(".jpg", small, [cv2.IMWRITE_JPEG_QUALITY, 70])[1].tobytes()
    return (
        exif.entry(Base.Compression, _JPEG_COMPRESSION, SHORT)
        | exif.entry(Base.XResolution, (72, 1), RATIONAL)
        | exif.entry(Base.YResolution, (72, 1), RATIONAL)
        | exif.entry(Base.ResolutionUnit, 2, SHORT)
        | exif.entry(Base.JpegIFOffset, exif.append(jpeg))
        | exif.entry(Base.JpegIFByteCount, len(jpeg))
    )


def _xmp_for(picture: Picture, xmp: bytes) -> bytes:
    """Edited as text, so that all else stays as it was. A property is an attribute or an element."""
    width, height = size_of(picture.pixels)
    changes = {
        rb"tiff:Orientation": lambda _: 1,
        rb"(?:tiff:ImageWidth|exif:PixelXDimension)": lambda _: width,
        rb"(?:tiff:ImageLength|exif:PixelYDimension)": lambda _: height,
        rb"GPano:(?:CroppedArea|FullPano)\w+Pixels": lambda old: old * picture.scale,
    }
    for name, change in changes.items():
        parts = re.split(rb"([<\s]%b\s*(?:=\s*[\"']|>)\s*)(\d{1,9})" % name, xmp)
        parts[2::3] = [b"%d" % change(int(old)) for old in parts[2::3]]
        xmp = b"".join(parts)
    xmp = re.sub(rb"\s%b\s*=\s*(?:\"[^\"]*\"|'[^']*')" % _STALE_XMP, b"", xmp)
    return re.sub(rb"<(%b)\b[^<>]*?(?:/>|>.*?(?:</\1>|\Z))" % _STALE_XMP, b"", xmp, flags=re.DOTALL)
