"""Which module reads a file, by its first bytes, and which writes one, by its suffix.

A reader has `header(path)` and `read(path, stereo)`. A writer has `encode(pictures, suffix, quality)`.
"""

import re
from importlib import import_module
from pathlib import Path
from types import ModuleType

_SIGNATURES = {
    "png": rb"\x89PNG",
    "tiff": rb"II[*+]\0|MM\0[*+]",
    "pnm": rb"P[23567][\s#]",
    "pillow": rb"\xff\xd8\xff|RIFF....WEBP|BM....\0*.{0,4}\0\0|GIF8|....ftyp(?:avi[fs]|m[is]f1.{4,20}avif)",
    "heif": rb"....ftyp(?:hei[cxms]|hev[cx]|m[is]f1)",
}
_WRITERS = {
    "png": (".png", ".pns"),
    "jpeg": (".jpg", ".jpeg", ".jpe", ".jfif", ".jps", ".mpo"),
    "tiff": (".tif", ".tiff"),
    "heif": (".heic", ".heif", ".hif"),
    "pnm": (".ppm", ".pgm", ".pnm"),
    "pillow": (".webp", ".avif", ".bmp"),
}
WRITTEN_SUFFIXES = tuple(suffix for suffixes in _WRITERS.values() for suffix in suffixes)
SUFFIXES = (*WRITTEN_SUFFIXES, ".gif", ".jp2", ".pam", ".pbm", ".tga")


def looks_like_picture(path: Path) -> bool:
    return _signed_as(path) is not None


def reader_for(path: Path) -> ModuleType:
    return import_module(f"twinsr.images.{_signed_as(path) or 'pillow'}")


def writer_for(suffix: str) -> ModuleType:
    return import_module(f"twinsr.images.{next(name for name in _WRITERS if suffix in _WRITERS[name])}")


def first_bytes(path: Path, count: int) -> bytes:
    with path.open("rb") as file:
        return file.read(count)


def _signed_as(path: Path) -> str | None:
    start = first_bytes(path, 64)
    return next((name for name, signature in _SIGNATURES.items() if re.match(signature, start, re.DOTALL)), None)
