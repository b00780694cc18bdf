"""JPEG's two stereo forms: MPO (CIPA DC-007), with a picture for each view, and JPS, with both in one."""

import io
import logging
import re
from contextlib import suppress
from struct import pack
from typing import Any

from PIL import Image

from twinsr.images.directories import RATIONAL, SIGNED_RATIONAL, Directories
from twinsr.images.metadata import EXIF_PREFIX
from twinsr.images.picture import Layout, Picture, chroma_sampling, eight_bit

log = logging.getLogger(__name__)

KEEPS_COLOUR_CODES, KEEP_ALPHA = False, ()

_START, _APP1, _APP2, _APP3 = b"\xff\xd8", 0xE1, 0xE2, 0xE3
_LARGEST_SIDE, _LARGEST_PAYLOAD = 65_500, 65_533
_XMP_PREFIX = b"http://ns.adobe.com/xap/1.0/\0"

_MPF_PREFIX = b"MPF\0"
_VERSION, _COUNT, _ENTRIES = 0xB000, 0xB001, 0xB002
_VIEW_NUMBER, _BASE_VIEW, _CONVERGENCE, _BASELINE = 0xB101, 0xB204, 0xB205, 0xB206
_DISPARITY_IMAGE, _REPRESENTATIVE = 0x020002, 1 << 29

_JPS_PREFIX = b"_JPSJPS_\0\4"
# The descriptor's bytes are: separation, flags, layout, 1 for stereo.
_LEFT_FIRST = 4
_JPS_LAYOUTS: dict[tuple[int, int], Layout] = {
    (0, 2): "cross-eyed",
    (_LEFT_FIRST, 2): "side-by-side",
    (0, 3): "bottom-top",
    (_LEFT_FIRST, 3): "top-bottom",
}


def stated_layout(image: Any) -> Layout | None:
    for _, payload in getattr(image, "applist", ()):
        if payload.startswith(_JPS_PREFIX) and payload[13:14] == b"\1":
            return _JPS_LAYOUTS.get((payload[11] & _LEFT_FIRST, payload[12]))
    return None


def seek_second_view(image: Any) -> bool:
    """Move to an MPO's other view, if it has one. Phones put thumbnails, gain maps and depth maps in MPO files too."""
    kinds = [entry["Attribute"]["MPType"] for entry in getattr(image, "mpinfo", {}).get(_ENTRIES, [])]
    typed = [number for number, kind in enumerate(kinds) if number and re.search("Disparity|Multi-Angle", kind)]
    if typed:
        image.seek(typed[0])
        return True
    form = image.size, image.mode
    for number in range(1, len(kinds)):
        if kinds[number] == "Undefined":
            image.seek(number)
            auxiliary = re.search(rb"(?i)gainmap|hdrgm|auxiliary|depth|21496", b"".join(_descriptions(image)))
            if (image.size, image.mode) == form and not auxiliary:
                return True
    return False


def view_number(image: Any) -> int | None:
    """The place of an MPO's current picture among its views, from the left. The first stored need not be the first."""
    for _, payload in getattr(image, "applist", ()):
        if payload.startswith(_MPF_PREFIX):
            with suppress(ValueError, KeyError):
                tags = Directories(payload.removeprefix(_MPF_PREFIX))
                entries, following = tags.read(tags.first)
                attributes = tags.read(following)[0] if _ENTRIES in entries and following else entries
                return tags.number(attributes[_VIEW_NUMBER])
    return None


def _descriptions(image: Any) -> list[bytes]:
    return [payload for _, payload in image.applist if payload.startswith((_XMP_PREFIX, b"urn:iso"))]


def encode(pictures: list[Picture], suffix: str, quality: int | None) -> bytes:
    heads = [_START + _metadata_segments(picture) for picture in pictures]
    bodies = [_body(picture, quality or 95) for picture in pictures]
    if len(pictures) == 1:
        codes = [codes for codes, layout in _JPS_LAYOUTS.items() if layout == pictures[0].layout]
        descriptor = _segment(_APP3, _JPS_PREFIX + bytes([0, *codes[0], 1])) if codes else b""
        return heads[0] + descriptor + bodies[0]
    second = heads[1] + _mpf_segment(2) + bodies[1]
    first_size = len(heads[0]) + len(_mpf_segment(1, bytes(32))) + len(bodies[0])
    # Offsets count from the index's own TIFF header.
    second_offset = first_size - len(heads[0]) - len(_segment(_APP2, _MPF_PREFIX))
    index = pack("<III4x", _DISPARITY_IMAGE | _REPRESENTATIVE, first_size, 0)
    index += pack("<III4x", _DISPARITY_IMAGE, len(second), second_offset)
    return heads[0] + _mpf_segment(1, index) + bodies[0] + second


def _body(picture: Picture, quality: int) -> bytes:
    """What follows the JFIF segment, whose place EXIF takes."""
    pixels, file = eight_bit(picture.pixels), io.BytesIO()
    if max(pixels.shape) > _LARGEST_SIDE:
        raise ValueError(f"JPEG ends at {_LARGEST_SIDE:,} pixels a side")
    image = Image.fromarray(pixels[..., :3] if pixels.ndim == 3 else pixels)
    image.save(file, "JPEG", quality=quality, subsampling=chroma_sampling(quality), icc_profile=picture.icc_profile)
    data = file.getvalue()
    return data[4 + int.from_bytes(data[4:6], "big") :]


def _metadata_segments(picture: Picture) -> bytes:
    exif, xmp = _segment(_APP1, EXIF_PREFIX + (picture.exif or b"")), _XMP_PREFIX + (picture.xmp or b"")
    if len(xmp) > _LARGEST_PAYLOAD:
        log.warning("a picture's XMP is too long for JPEG, and is left out")
        return exif
    return exif + _segment(_APP1, xmp) if picture.xmp else exif


def _mpf_segment(view: int, index: bytes = b"") -> bytes:
    """Readers take the first directory, and its values, to follow the header at once."""
    tags = Directories(b"II*\0\x08\0\0\0")
    version = tags.entry(_VERSION, b"0100")
    tags.append(bytes(2 + 12 * (3 if index else 5) + 4))
    listing = version | tags.entry(_COUNT, 2) | tags.entry(_ENTRIES, index) if index else {}
    attributes = tags.entry(_VIEW_NUMBER, view) | tags.entry(_BASE_VIEW, 1)
    attributes |= tags.entry(_CONVERGENCE, (-1, -1), SIGNED_RATIONAL)  # all bits set is "unknown"
    attributes |= tags.entry(_BASELINE, (2**32 - 1, 2**32 - 1), RATIONAL)
    last = tags.add(listing, tags.add(attributes)) if index else tags.add(version | attributes)
    first = tags.data[last:]
    return _segment(_APP2, bytes(_MPF_PREFIX + tags.data[:8] + first + tags.data[8 + len(first) : last]))


def _segment(marker: int, payload: bytes) -> bytes:
    if len(payload) > _LARGEST_PAYLOAD:
        raise ValueError("its metadata is too long for JPEG")
    return pack(">BBH", 0xFF, marker, len(payload) + 2) + payload
