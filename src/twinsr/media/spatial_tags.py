"""Tags that PyAV cannot set, added to a finished file: Google's Spherical Video V2, and Matroska's display size."""

from collections.abc import Iterator
from mmap import ACCESS_READ, mmap
from pathlib import Path
from struct import pack

from twinsr.description import Size
from twinsr.images import MARK
from twinsr.images.boxes import append_inside, box, boxes_in, find_box, full_box
from twinsr.media.side_data import CUBEMAP, Sphere
from twinsr.runtime.layouts import Layout

ROOM_IN_TITLE = " " * 128
"""Ends the title of a Matroska track that is to get tags, which take its place, so that nothing moves."""

_ST3D_MODES = {"top-bottom": 1, "side-by-side": 2}
_SEGMENT, _TRACKS, _TRACK, _NAME, _VIDEO, _VOID = map(bytes.fromhex, ["18538067", "1654ae6b", "ae", "536e", "e0", "ec"])
_DISPLAY = (b"\x54\xb0", b"\x54\xba", b"\x54\xb2")  # width, height and unit
_PROJECTION, _TYPE, _PRIVATE, *_POSE = (bytes([0x76, low]) for low in range(0x70, 0x76))


def tag_mp4(path: Path, layout: Layout | None, sphere: Sphere | None) -> None:
    """The index is the file's last box, so it can grow."""
    tags = full_box(b"st3d", bytes([_ST3D_MODES[layout]])) if layout in _ST3D_MODES else b""
    if sphere:
        mapping = box(b"cbmp" if sphere.projection == CUBEMAP else b"equi", _mapping(sphere))
        projection = box(b"proj", full_box(b"prhd", pack(">3i", *sphere.pose)), mapping)
        tags += box(b"sv3d", full_box(b"svhd", MARK.encode() + b"\0"), projection)
    with path.open("rb+") as file:
        with mmap(file.fileno(), 0, access=ACCESS_READ) as whole:
            start = find_box(whole, b"moov", 0, len(whole)).start
            index = bytearray(whole[start:])
        nested = [find_box(index, b"moov", 0, len(index))]
        for name in (b"trak", b"mdia", b"minf", b"stbl", b"stsd"):
            nested.append(find_box(index, name, nested[-1].body, nested[-1].end))
        nested.append(next(boxes_in(index, nested[-1].body + 8, nested[-1].end)))
        append_inside(index, nested, tags)
        file.seek(start)
        file.write(index)


def tag_matroska(path: Path, shown: Size, sphere: Sphere | None) -> None:
    """`shown` is one view's size on the screen, by which Matroska gives the pixels' shape."""
    tags = _element(_DISPLAY[0], pack(">I", shown.width)) + _element(_DISPLAY[1], pack(">I", shown.height))
    if sphere:
        pose = (_element(name, pack(">f", angle / 65536)) for name, angle in zip(_POSE, sphere.pose, strict=True))
        kind = _element(_TYPE, bytes([2 if sphere.projection == CUBEMAP else 1]))
        tags += _element(_PROJECTION, kind + _element(_PRIVATE, _mapping(sphere)) + b"".join(pose))
    with path.open("rb+") as file, mmap(file.fileno(), 0) as data:
        start, end = 0, len(data)
        for wanted in (_SEGMENT, _TRACKS, _TRACK):
            start, end = next((body, stop) for name, _, body, stop in _elements(data, start, end) if name == wanted)
        track = b""
        for name, first, body, stop in _elements(data, start, end):
            if name == _VIDEO:
                kept = (data[at:until] for part, at, _, until in _elements(data, body, stop) if part not in _DISPLAY)
                track += _element(name, b"".join(kept) + tags)
            elif name == _NAME:
                title = data[body:stop].removesuffix(ROOM_IN_TITLE.encode())
                track += _element(name, title) if title else b""
            else:
                track += data[first:stop]
        data[start:end] = track + _element(_VOID, bytes(end - start - len(track) - len(_element(_VOID, b""))))


def _mapping(sphere: Sphere) -> bytes:
    """With its version and flags, as both containers hold it."""
    return pack(">3I", 0, 0, sphere.padding) if sphere.projection == CUBEMAP else pack(">5I", 0, *sphere.bounds)


def _element(name: bytes, body: bytes) -> bytes:
    return name + (1 << 21 | len(body)).to_bytes(3, "big") + body


def _elements(data: mmap, start: int, end: int) -> Iterator[tuple[bytes, int, int, int]]:
    """EBML's (name, start, start of the body, end). A number's leading zeros give its length."""
    while start < end:
        size_at = start + 9 - data[start].bit_length()
        length = 9 - data[size_at].bit_length()
        body = size_at + length
        stop = body + int.from_bytes(data[size_at:body], "big") - (1 << 7 * length)
        yield data[start:size_at], start, body, stop
        start = stop
