"""How a frame maps to the view in a headset, in the terms of Google's Spherical Video V2."""

import struct
from contextlib import suppress
from mmap import ACCESS_READ, mmap
from pathlib import Path
from struct import pack, unpack_from
from typing import Literal, NamedTuple

from twinsr.images import MARK
from twinsr.images.boxes import Box, box, boxes_in, find_box, full_box
from twinsr.media import ebml

_MATROSKA_TYPES = {"equi": b"\1", "cbmp": b"\2", "mshp": b"\3"}
_PROJECTION, _TYPE, _PRIVATE, *_POSE = (bytes([0x76, low]) for low in range(0x70, 0x76))
_DEGREE = 65536
_PICTURE_ENTRY_BYTES = 78


class Sphere(NamedTuple):
    projection: Literal["equi", "cbmp", "mshp"] | None
    """Equirectangular, cube map or mesh. None for Apple's lens projections, which only Apple's boxes can state."""
    pose: tuple[int, ...]
    """Yaw, pitch and roll, in 1/65536 of a degree."""
    mapping: bytes
    """The body of the projection's box. It is in shares of a view, and so holds at any scale."""

    def as_box(self) -> bytes:
        pose, mapping = full_box(b"prhd", pack(">3i", *self.pose)), box(str(self.projection).encode(), self.mapping)
        return box(b"sv3d", full_box(b"svhd", MARK.encode() + b"\0"), box(b"proj", pose, mapping))

    def as_element(self) -> bytes:
        parts = {_TYPE: _MATROSKA_TYPES[str(self.projection)], _PRIVATE: self.mapping}
        parts |= {name: pack(">f", angle / _DEGREE) for name, angle in zip(_POSE, self.pose, strict=True)}
        return ebml.element(_PROJECTION, b"".join(ebml.element(*part) for part in parts.items()))


def stored_mesh(path: Path) -> Sphere | None:
    """VR180 cameras map their fisheye frames by a mesh, which FFmpeg passes over."""
    has_none = suppress(StopIteration, IndexError, KeyError, struct.error)
    with path.open("rb") as file, mmap(file.fileno(), 0, access=ACCESS_READ) as data, has_none:
        return _mesh_in_matroska(data) if data[:4] == b"\x1a\x45\xdf\xa3" else _mesh_in_mp4(data)
    return None


def sample_entry(data: mmap | bytearray, track: Box) -> list[Box]:
    """The boxes from an MP4's track down to the one that describes its samples."""
    nested = [track]
    for name in (b"mdia", b"minf", b"stbl", b"stsd"):
        nested.append(find_box(data, name, nested[-1].body, nested[-1].end))
    return [*nested, next(boxes_in(data, nested[-1].body + 8, nested[-1].end))]


def _mesh_in_mp4(data: mmap) -> Sphere | None:
    if data[4:8] != b"ftyp":
        return None
    index = find_box(data, b"moov", 0, len(data))
    for track in boxes_in(data, index.body, index.end):
        with suppress(StopIteration):
            entry = sample_entry(data, track)[-1]
            spherical = find_box(data, b"sv3d", entry.body + _PICTURE_ENTRY_BYTES, entry.end)
            projection = find_box(data, b"proj", spherical.body, spherical.end)
            pose = find_box(data, b"prhd", projection.body, projection.end)
            mesh = find_box(data, b"mshp", projection.body, projection.end)
            return Sphere("mshp", unpack_from(">3i", data, pose.body + 4), data[mesh.body : mesh.end])
    return None


def _mesh_in_matroska(data: mmap) -> Sphere | None:
    projection = ebml.find_element(data, ebml.SEGMENT, ebml.TRACKS, ebml.TRACK, ebml.VIDEO, _PROJECTION)
    parts = {name: data[body:end] for name, _, body, end in ebml.elements_in(data, projection.body, projection.end)}
    if not parts[_TYPE].endswith(_MATROSKA_TYPES["mshp"]):
        return None
    angles = [parts.get(name) or bytes(4) for name in _POSE]
    pose = [round(_DEGREE * unpack_from(">f" if len(angle) == 4 else ">d", angle)[0]) for angle in angles]
    return Sphere("mshp", (*pose,), parts[_PRIVATE])
