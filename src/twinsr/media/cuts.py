"""Whether a video file ends before it should. FFmpeg takes most cut files for short ones."""

from fractions import Fraction
from pathlib import Path
from typing import Any

import av

from twinsr.images.formats import first_bytes
from twinsr.media.containers import fraction

_FRAMES_OF_SLACK = Fraction(5, 2)
_TRANSPORT_PACKET_BYTES = (188, 192, 204)
_Y4M_FRAME_HEADER = b"FRAME\n"
_ASF_FILE_PROPERTIES, _ASF_SIZE_AT = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365"), slice(24, 32)


class Length:
    """How far the packets go, against what the file says of its own length."""

    def __init__(self, path: Path, container: Any, stream: Any, frame_time: Fraction) -> None:
        self._path, self._kind, self._frame_time = path, container.format.name, frame_time
        self._only, self._end, self._stated = stream.index, Fraction(0), Fraction(0)
        self._last: Any = None
        unit = fraction(stream.time_base)
        if "matroska" in self._kind or self._kind == "flv":  # they state the longest track's
            self._only, self._stated = None, Fraction(container.duration or 0, av.time_base)
        elif "mp4" in self._kind:
            self._stated = ((stream.start_time or 0) + (stream.duration or 0)) * unit
        elif self._kind == "avi":
            self._stated = stream.frames * unit

    def count(self, packet: Any) -> None:
        at = packet.dts if packet.pts is None else packet.pts
        if at is not None and self._only in (None, packet.stream.index):
            unit = fraction(packet.time_base)
            self._end = max(self._end, at * unit + ((packet.duration or 0) * unit or self._frame_time))
            self._last = packet

    @property
    def reached(self) -> str:
        return f"{float(self._end):.2f} s"

    def shortfall(self) -> str | None:
        """Once every packet is counted: where the file ends, if that is too soon."""
        if self._stated - self._end > _FRAMES_OF_SLACK * self._frame_time:
            return f"{self.reached} of {float(self._stated):.2f} s"
        return self.reached if self._last is not None and self._lacks_bytes() else None

    def _lacks_bytes(self) -> bool:
        size = self._path.stat().st_size
        if self._kind == "mpegts":
            return all(size % packet for packet in _TRANSPORT_PACKET_BYTES)
        if self._kind == "yuv4mpegpipe":
            return size > self._last.pos + self._last.size + len(_Y4M_FRAME_HEADER)
        if self._kind == "asf":
            properties = first_bytes(self._path, 65536).partition(_ASF_FILE_PROPERTIES)[2]
            return size < int.from_bytes(properties[_ASF_SIZE_AT], "little")
        return self._last.is_corrupt
