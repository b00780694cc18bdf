"""TIFF's directories of tags, which EXIF and MPO use too.

A changed directory is added at the end, and nothing moves: makers' notes hold offsets that only their makers know.
"""

from struct import calcsize, pack, unpack_from
from typing import Any

SHORT, LONG, RATIONAL, SIGNED_RATIONAL = 3, 4, 5, 10
_ASCII, _UNDEFINED = 2, 7
_CODES = {SHORT: "H", LONG: "I", RATIONAL: "I", SIGNED_RATIONAL: "i"}
_ENTRY_BYTES = 12
EMPTY = b"II*\0\x08\0\0\0" + bytes(6)

Entries = dict[int, bytes]
"""Each tag's twelve bytes."""


class Directories:
    def __init__(self, data: bytes = EMPTY) -> None:
        self.data = bytearray(data)
        self.order = "<" if data.startswith(b"II") else ">"

    @property
    def first(self) -> int:
        return self._unpack("I", self.data, 4)

    @first.setter
    def first(self, offset: int) -> None:
        self.data[4:8] = pack(self.order + "I", offset)

    def read(self, offset: int) -> tuple[Entries, int]:
        """A directory, and the offset of the next."""
        end = offset + 2 + _ENTRY_BYTES * self._unpack("H", self.data, offset)
        following = self._unpack("I", self.data, end)
        starts = range(offset + 2, end, _ENTRY_BYTES)
        return {self._unpack("H", self.data, at): bytes(self.data[at : at + _ENTRY_BYTES]) for at in starts}, following

    def number(self, entry: bytes) -> int:
        """An entry's one number, or the offset of its values."""
        return self._unpack("H" if self._unpack("H", entry, 2) == SHORT else "I", entry, 8)

    def rational(self, entry: bytes) -> tuple[int, int]:
        numerator, denominator = unpack_from(self.order + "II", self.data, self.number(entry))
        return numerator, denominator

    def entry(self, tag: int, value: str | bytes | int | tuple[int, int], kind: int = LONG) -> Entries:
        """A new entry. A value of over four bytes is added to the data."""
        if isinstance(value, str):
            kind, raw, count = _ASCII, value.encode() + b"\0", len(value.encode()) + 1
        elif isinstance(value, bytes):
            kind, raw, count = _UNDEFINED, value, len(value)
        else:
            numbers = value if isinstance(value, tuple) else (value,)
            raw, count = pack(self.order + _CODES[kind] * len(numbers), *numbers), 1
        field = raw if len(raw) <= 4 else pack(self.order + "I", self.append(raw))
        return {tag: pack(self.order + "HHI4s", tag, kind, count, field)}

    def add(self, entries: Entries, following: int = 0) -> int:
        """Add a directory, and return its offset."""
        listed = b"".join(entries[tag] for tag in sorted(entries))
        return self.append(pack(self.order + "H", len(entries)) + listed + pack(self.order + "I", following))

    def append(self, raw: bytes) -> int:
        self.data += bytes(len(self.data) % 2)
        self.data += raw
        return len(self.data) - len(raw)

    def _unpack(self, code: str, data: Any, offset: int) -> int:
        if offset + calcsize(code) > len(data):
            raise ValueError("a directory of tags runs past the end")
        return unpack_from(self.order + code, data, offset)[0]
