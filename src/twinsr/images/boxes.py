"""The boxes of ISO's base media format, which HEIC, MP4 and QuickTime share."""

from collections.abc import Iterator
from struct import pack, unpack_from
from typing import Any, NamedTuple


class Box(NamedTuple):
    name: bytes
    start: int
    body: int
    end: int


def box(name: bytes, *parts: bytes) -> bytes:
    body = b"".join(parts)
    return pack(">I4s", 8 + len(body), name) + body


def full_box(name: bytes, *parts: bytes) -> bytes:
    """Of version 0, with no flags."""
    return box(name, bytes(4), *parts)


def boxes_in(data: Any, start: int, end: int) -> Iterator[Box]:
    while start + 8 <= end:
        size, name = unpack_from(">I4s", data, start)
        body = start + (16 if size == 1 else 8)
        size = unpack_from(">Q", data, start + 8)[0] if size == 1 else size or end - start
        yield Box(name, start, body, start + size)
        start += max(size, 8)


def find_box(data: Any, name: bytes, start: int, end: int) -> Box:
    return next(found for found in boxes_in(data, start, end) if found.name == name)


def append_inside(data: bytearray, nested: list[Box], addition: bytes, at: int | None = None) -> None:
    """Add to the last box of `nested`, in which each box holds the next: at its end, or `at` a place in it."""
    at = at or nested[-1].end
    data[at:at] = addition
    for outer in nested:
        data[outer.start : outer.start + 4] = pack(">I", outer.end - outer.start + len(addition))
