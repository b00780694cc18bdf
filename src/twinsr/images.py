"""Still pictures on disk, as upright arrays with their depth, channels and colour profile."""

import re
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from struct import pack
from types import ModuleType
from zlib import compress, crc32

import cv2
import numpy as np
from PIL import ExifTags, Image

from twinsr.description import Size
from twinsr.errors import TwinsrError, first_line
from twinsr.files import atomic_write

_HEIF_SUFFIXES = (".heic", ".heif")
SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp", ".ppm", ".pgm", ".jps", ".mpo", *_HEIF_SUFFIXES)
MAX_PIXELS = 64_000_000
MAX_FILE_BYTES = 600_000_000

# EXIF orientation: (swap the axes, then step through the rows, and through the columns).
_UPRIGHT = {2: (0, 1, -1), 3: (0, -1, -1), 4: (0, -1, 1), 5: (1, 1, 1), 6: (1, 1, -1), 7: (1, -1, -1), 8: (1, -1, 1)}
_PNG_HEADER_BYTES = 33
_MPO_ENTRIES = 0xB002


@dataclass(frozen=True)
class Picture:
    pixels: np.ndarray
    """HxW grey, HxWx3 RGB or HxWx4 RGBA; uint8 or uint16."""
    icc_profile: bytes | None = None


def check_size(size: Size, what: object) -> None:
    if not 0 < size.width * size.height <= MAX_PIXELS:
        raise TwinsrError(f"{what} is {size}, and a view must have 1 to {MAX_PIXELS:,} pixels: crop or reduce it")


def read_size(path: Path) -> Size:
    """The upright size, from the header alone."""
    with _opened(path) as header:
        return Size(*header.size[:: -1 if _orientation(header) in (5, 6, 7, 8) else 1])


def read_picture(path: Path) -> Picture:
    """The picture, or the main one of a file that holds several."""
    return read_views(path, stereo=False)[0]


def read_views(path: Path, stereo: bool = True) -> list[Picture]:
    """The left and right views of an MPO or a spatial HEIC; of any other file, its one picture."""
    with _opened(path) as header:
        pictures = _heif_views(path, stereo) if header.format == "HEIF" else _other_views(path, header, stereo)
    if pictures[0].pixels.dtype not in (np.uint8, np.uint16):
        raise TwinsrError(f"{path} holds {pictures[0].pixels.dtype} pixels: save it with 8 or 16 bits a channel")
    return pictures


def _other_views(path: Path, header: Image.Image, stereo: bool) -> list[Picture]:
    # Phones put thumbnails and gain maps in MPO files too.
    entries = getattr(header, "mpinfo", {}).get(_MPO_ENTRIES, []) if stereo else []
    views = [n for n, entry in enumerate(entries) if re.search("Disparity|Multi-Angle", entry["Attribute"]["MPType"])]
    profile = header.info.get("icc_profile") if header.mode not in ("CMYK", "LA") else None
    swap, rows, columns = _UPRIGHT.get(_orientation(header), (0, 1, 1))
    pictures = []
    for number in sorted({0, *views})[:2]:
        header.seek(number)
        check_size(Size(*header.size), path)
        pixels = _decoded(path, header)
        upright = (pixels.swapaxes(0, 1) if swap else pixels)[::rows, ::columns]
        pictures.append(Picture(np.ascontiguousarray(upright), profile))
    return pictures


def _decoded(path: Path, header: Image.Image) -> np.ndarray:
    """Pillow would reduce 16-bit colour to 8, and OpenCV 4 would fill in a cut JPEG without a word."""
    if header.format in ("JPEG", "MPO"):
        return np.array(header.convert("L" if header.mode == "L" else "RGB"))
    if header.format == "PNG":  # libpng would print its own complaint about a cut file
        header.verify()
    with _decoder_silenced():
        pixels = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
    if pixels is None:
        raise ValueError("its pixels do not decode")
    return swap_red_and_blue(pixels)


def _heif_views(path: Path, stereo: bool) -> list[Picture]:
    """libheif turns them upright, and widens 10 and 12 bits to 16."""
    file = _heif().open_heif(path, convert_hdr_to_8bit=False)
    groups = file.info.get("entity_groups", []) if stereo else []
    numbers = next((group["images"] for group in groups if group["type"] == "ster"), [file.primary_index])
    for number in numbers:
        check_size(Size(*file[number].size), path)
    return [Picture(np.array(file[number]), file[number].info.get("icc_profile")) for number in numbers]


@cache
def _heif() -> ModuleType:
    import pillow_heif  # it is slow to load, and few inputs need it

    pillow_heif.register_heif_opener()
    return pillow_heif


@contextmanager
def _decoder_silenced() -> Iterator[None]:
    """OpenCV logs what we are about to raise."""
    level = cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT) if hasattr(cv2.utils, "logging") else None
    try:
        yield
    finally:
        if level is not None:
            cv2.utils.logging.setLogLevel(level)


def read_rgb(path: Path) -> np.ndarray:
    """Any picture as HxWx3 uint8, for training and scoring."""
    pixels = read_picture(path).pixels
    return colour_of(pixels if pixels.dtype == np.uint8 else cv2.convertScaleAbs(pixels, alpha=1 / 257))


def colour_of(pixels: np.ndarray) -> np.ndarray:
    """Grey, RGB or RGBA as RGB."""
    channels = pixels.reshape(*pixels.shape[:2], -1)
    return channels.repeat(3, 2) if channels.shape[2] == 1 else channels[..., :3]


def write_pictures(pictures: Mapping[Path, Picture]) -> None:
    """Write PNG files: all of them, or none."""
    with ExitStack() as stack:
        for path, picture in pictures.items():
            stack.enter_context(atomic_write(path)).write_bytes(_png(picture))


def _png(picture: Picture) -> bytes:
    encoded = cv2.imencode(".png", swap_red_and_blue(picture.pixels))[1].tobytes()
    if not picture.icc_profile:
        return encoded
    # OpenCV 4 writes no profile and Pillow no 16-bit colour, so the chunk goes in by hand.
    chunk = b"iCCP" + b"ICC profile\0\0" + compress(picture.icc_profile)
    framed = pack(">I", len(chunk) - 4) + chunk + pack(">I", crc32(chunk))
    return encoded[:_PNG_HEADER_BYTES] + framed + encoded[_PNG_HEADER_BYTES:]


def swap_red_and_blue(pixels: np.ndarray) -> np.ndarray:
    if pixels.ndim == 2 or pixels.shape[2] == 1:
        return pixels
    return cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB if pixels.shape[2] == 3 else cv2.COLOR_BGRA2RGBA)


def _orientation(header: Image.Image) -> int:
    if header.format in ("TIFF", "HEIF"):  # their decoders apply it
        return 1
    # The base class reads the header only; the PNG plugin's override would decode the whole picture.
    return Image.Image.getexif(header).get(ExifTags.Base.Orientation, 1)


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    if not path.is_file():
        raise TwinsrError(f"{path} {'is a folder' if path.is_dir() else 'does not exist'}: name a picture file")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise TwinsrError(f"{path} is over {MAX_FILE_BYTES // 10**6} MB, too large for one picture: reduce it")
    if path.suffix.lower() in _HEIF_SUFFIXES:
        _heif()
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", Image.DecompressionBombWarning)  # our own limit is lower
            header = Image.open(path)
        with header:
            check_size(Size(*header.size), path)
            yield header
    except Image.DecompressionBombError as error:
        raise TwinsrError(f"{path} has more than {MAX_PIXELS:,} pixels: crop or reduce it") from error
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError, cv2.error) as error:
        raise TwinsrError(
            f"{path} is damaged or not a picture ({first_line(error)}): use a whole PNG, JPEG, HEIC, TIFF or WebP file"
        ) from error
