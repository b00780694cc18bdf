"""What a video says about how to show its frames. PyAV hands over FFmpeg's structs as bytes."""

from fractions import Fraction
from struct import pack, unpack_from
from typing import Any, Literal

from av.filter import Graph

from twinsr.media.spheres import Sphere
from twinsr.runtime.layouts import Layout

# AVStereo3DType, AVStereo3DView and AVSphericalProjection.
_SIDE_BY_SIDE, _TOP_BOTTOM, _FRAME_SEQUENCE, _CHECKERBOARD, _QUINCUNX, _LINES, _COLUMNS = range(1, 8)
_RIGHT_VIEW, _INVERTED = 2, 1
_EQUIRECTANGULAR, _CUBEMAP, _TILE, _HALF_EQUIRECTANGULAR, _RECTILINEAR = range(5)

_LAYOUTS: dict[int, tuple[Layout, Layout]] = {
    _SIDE_BY_SIDE: ("side-by-side", "cross-eyed"),
    _QUINCUNX: ("side-by-side", "cross-eyed"),
    _TOP_BOTTOM: ("top-bottom", "bottom-top"),
}
Weave = Literal["frames", "rows", "columns"]
_WEAVES: dict[int, Weave] = {_FRAME_SEQUENCE: "frames", _LINES: "rows", _COLUMNS: "columns"}
_KINDS = ("STEREO3D", "DISPLAYMATRIX", "SPHERICAL", "MASTERING_DISPLAY_METADATA", "CONTENT_LIGHT_LEVEL")
_NEWER_THAN_PYAV_17 = range(28, 40)


class SideData:
    def __init__(self, frame: Any) -> None:
        # PyAV raises at any kind that it has no name for, so those are deleted first.
        graph = filter_graph(frame, Fraction(1), [("sidedata", f"delete:{kind}") for kind in _NEWER_THAN_PYAV_17])
        graph.push(frame)
        listed = graph.pull().side_data
        self._data = {name: bytes(found) for name in _KINDS if (found := listed.get(name)) is not None}
        self._packing, flags, self._view = unpack_from("3i", self._data.get("STEREO3D", bytes(12)))
        self.right_first = bool(flags & _INVERTED)

    @property
    def layout(self) -> Layout | None:
        return _LAYOUTS[self._packing][self.right_first] if self._packing in _LAYOUTS else None

    @property
    def weave(self) -> Weave | None:
        """What the two views take turns in. A layer of MV-HEVC claims frames too, but is one view."""
        return None if self.is_one_eye else _WEAVES.get(self._packing)

    @property
    def is_checkerboard(self) -> bool:
        return self._packing == _CHECKERBOARD

    @property
    def is_one_eye(self) -> bool:
        return self._view in (1, _RIGHT_VIEW)

    @property
    def is_right_eye(self) -> bool:
        return self._view == _RIGHT_VIEW

    @property
    def orientation(self) -> int:
        """The display matrix, as EXIF would number it."""
        if "DISPLAYMATRIX" not in self._data:
            return 1
        a, b, _, c, d = unpack_from("5i", self._data["DISPLAYMATRIX"])
        if abs(a) >= abs(b):
            return {(False, False): 1, (True, False): 2, (True, True): 3, (False, True): 4}[a < 0, d < 0]
        return {(False, False): 5, (True, False): 6, (True, True): 7, (False, True): 8}[c < 0, b < 0]

    @property
    def sphere(self) -> Sphere | None:
        if "SPHERICAL" not in self._data:
            return None
        projection, *pose, left, top, right, bottom, padding = unpack_from("4i5I", self._data["SPHERICAL"])
        if projection == _HALF_EQUIRECTANGULAR:
            left = right = 2**30 - 1
        if projection in (_EQUIRECTANGULAR, _TILE, _HALF_EQUIRECTANGULAR):
            return Sphere("equi", (*pose,), pack(">5I", 0, top, bottom, left, right))
        if projection == _CUBEMAP:
            return Sphere("cbmp", (*pose,), pack(">3I", 0, 0, padding))
        return None if projection == _RECTILINEAR else Sphere(None, (*pose,), b"")

    @property
    def mastering_display(self) -> str | None:
        """HDR10's, as x264 and x265 take it."""
        if "MASTERING_DISPLAY_METADATA" not in self._data:
            return None
        *numbers, has_primaries, has_luminance = unpack_from("22i", self._data["MASTERING_DISPLAY_METADATA"])
        if not (has_primaries and has_luminance):
            return None
        *places, dimmest, brightest = (top / bottom for top, bottom in zip(numbers[::2], numbers[1::2], strict=True))
        red, green, blue, white = (f"({places[n] * 50000:.0f},{places[n + 1] * 50000:.0f})" for n in range(0, 8, 2))
        return f"G{green}B{blue}R{red}WP{white}L({brightest * 10000:.0f},{dimmest * 10000:.0f})"

    @property
    def light_level(self) -> str | None:
        level = self._data.get("CONTENT_LIGHT_LEVEL")
        return "{},{}".format(*unpack_from("2I", level)) if level else None


def filter_graph(like: Any, time_base: Fraction, filters: list[tuple[str, str]]) -> Any:
    graph = Graph()
    source = graph.add_buffer(width=like.width, height=like.height, format=like.format, time_base=time_base)
    graph.link_nodes(source, *(graph.add(*each) for each in filters), graph.add("buffersink")).configure()
    return graph
