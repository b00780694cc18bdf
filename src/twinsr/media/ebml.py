"""Matroska's elements."""

from collections.abc import Iterator
from typing import Any, NamedTuple

SEGMENT, TRACKS, TRACK, NAME, VIDEO, VOID = map(bytes.fromhex, ["18538067", "1654ae6b", "ae", "536e", "e0", "ec"])


class Element(NamedTuple):
    name: bytes
    start: int
    body: int
    end: int


def element(name: bytes, body: bytes) -> bytes:
    return name + (1 << 21 | len(body)).to_bytes(3, "big") + body


def elements_in(data: Any, start: int, end: int) -> Iterator[Element]:
    """A number's leading zeros give its length."""
    while start < end:
        size_at = start + 9 - data[start].bit_length()
        length = 9 - data[size_at].bit_length()
        body = size_at + length
        stop = body + max(0, int.from_bytes(data[size_at:body], "big") - (1 << 7 * length))
        yield Element(data[start:size_at], start, body, stop)
        start = stop


def find_element(data: Any, *names: bytes) -> Element:
    """The first of the last name, inside the first of the name before, and so on."""
    found = Element(b"", 0, 0, len(data))
    for name in names:
        found = next(inner for inner in elements_in(data, found.body, found.end) if inner.name == name)
    return found
