"""One track of a video file, as upright, progressive frames."""

from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import cv2
from av.video.reformatter import VideoReformatter

from twinsr.description import Size, check_size
from twinsr.errors import TwinsrError
from twinsr.images.picture import upright, upright_size
from twinsr.media.containers import fraction, moving_pictures, opened, packets_of
from twinsr.media.cuts import Length
from twinsr.media.side_data import SideData, filter_graph
from twinsr.media.spheres import stored_mesh
from twinsr.media.video_frames import Frame, Style, planes_of
from twinsr.media.yuv import BT601, BT709, FULL_RANGE, LIMITED_RANGE, UNSPECIFIED, ColourTags, rgb_of

_MULTILAYER = 1 << 21
_TOP_FIELD_FIRST, _BOTTOM_FIELD_FIRST = (2, 4), (3, 5)  # AVFieldOrder
_PACKETS_TO_A_FIRST_FRAME = 1000


class Track:
    def __init__(self, path: Path, number: int = 0, layer: int = 0) -> None:
        """The file's `number`th video track. A `layer` is one view of MV-HEVC."""
        self.path, self._number, self._layer = path, number, layer
        with self._opened() as (container, stream):
            codec = stream.codec_context
            check_size(Size(codec.width, codec.height), path)
            first = self._first_frame(container, stream)
            self.side_data = SideData(first)
            self.size, self._format = Size(first.width, first.height), first.format
            self.is_grey = len(first.format.components) <= 2 and not first.format.has_palette
            self.upright_size = upright_size(*self.size, self.side_data.orientation)
            self.name = " ".join(stream.metadata.get(key, "") for key in ("title", "handler_name"))
            self.has_layers = bool(int(stream.disposition) & _MULTILAYER) or self.side_data.is_one_eye
            self._rate, self._time_base = fraction(stream.guessed_rate) or Fraction(30), fraction(stream.time_base)
            self._deinterlacing = None if self.side_data.weave == "rows" else _deinterlacing(first, codec)
            self.style = self._style(stream, first)
            self.count = round(stream.frames * self.style.rate / self._rate) or None

    def frames(self, rgb: bool = False) -> Generator[Frame | TwinsrError, None, None]:
        """As `style.rgb` says, or else as RGB if asked. An error stands for what did not decode."""
        reformatter, orientation = VideoReformatter(), self.side_data.orientation
        deep = self._format.components[0].bits > 8
        planar = ("gbrp" if self.style.rgb else "gray" if self.is_grey else "yuv444p") + ("16le" if deep else "")
        with closing(self._filtered()) as frames:
            for frame in frames:
                if isinstance(frame, TwinsrError):
                    yield frame
                    continue
                planes = planes_of(reformatter.reformat(frame, format=planar, interpolation="BICUBIC"))
                pixels = cv2.merge([planes[2], *planes[:2]] if self.style.rgb else planes)
                if rgb and not self.style.rgb:
                    pixels = rgb_of(pixels, self.style.colours)
                unit = fraction(frame.time_base)
                duration = None if self._deinterlacing else frame.duration * unit
                yield Frame(upright(pixels, orientation), frame.pts * unit, duration or None)

    def _style(self, stream: Any, first: Any) -> Style:
        form, tags = first.format, self.side_data
        rgb = form.is_rgb or form.has_palette
        colours = ColourTags(*(int(getattr(stream.codec_context, name)) for name in ColourTags._fields))
        if rgb:
            colours = colours._replace(colorspace=BT601, color_range=LIMITED_RANGE)
        elif not colours.color_range:
            full = self.is_grey or "yuvj" in form.name
            colours = colours._replace(color_range=FULL_RANGE if full else LIMITED_RANGE)
        if colours.colorspace in (0, UNSPECIFIED):
            # Players guess the matrix from the size, and would guess another for the enlarged frames.
            colours = colours._replace(colorspace=BT709 if first.width >= 1280 or first.height > 576 else BT601)
        shape = fraction(stream.sample_aspect_ratio) or Fraction(1)
        fields = 2 if self._deinterlacing else 1
        return Style(
            self._rate * fields,
            self._time_base / fields,
            rgb,
            next((name for name in ("444", "422") if name in form.name), "420"),
            colours,
            1 / shape if tags.orientation > 4 else shape,
            stream.codec_context.name,
            tags.sphere or stored_mesh(self.path),
            tags.mastering_display,
            tags.light_level,
            self.path,
            stream.index,
        )

    @contextmanager
    def _opened(self) -> Iterator[tuple[Any, Any]]:
        with opened(self.path) as container:
            streams = moving_pictures(container)
            if not streams:
                raise TwinsrError(f"{self.path} has no pictures in it that FFmpeg decodes: name a video")
            if self._layer:
                streams[self._number].codec_context.options = {"view_ids": str(self._layer)}
            yield container, streams[self._number]

    def _first_frame(self, container: Any, stream: Any) -> Any:
        try:
            for _, packet in zip(range(_PACKETS_TO_A_FIRST_FRAME), container.demux(stream), strict=False):
                decoded = _decoded(packet)
                if decoded and not isinstance(decoded, av.FFmpegError):
                    return decoded[0]
        except av.FFmpegError:
            pass
        raise TwinsrError(f"{self.path} is damaged or cut short before its first frame: name a whole file")

    def _filtered(self) -> Any:
        graph = None
        for frame in self._stamped():
            if isinstance(frame, TwinsrError):
                yield frame
                continue
            # A broadcast may turn interlaced part of the way through.
            deinterlacing = self._deinterlacing or ("send_frame:auto:interlaced" if frame.interlaced_frame else None)
            if graph is None and deinterlacing and self.side_data.weave != "rows":
                graph = filter_graph(frame, self._time_base, [("bwdif", deinterlacing)])
            yield from _through(graph, frame) if graph else [frame]
        if graph:
            yield from _through(graph, None)

    def _stamped(self) -> Iterator[Any]:
        """Frames of one size and format, whose times rise."""
        step = max(1, round(1 / (self._rate * self._time_base)))
        last = None
        with self._opened() as (container, stream):
            length = Length(self.path, container, stream, 1 / self._rate)
            try:
                for packet in packets_of(container):
                    length.count(packet)
                    decoded = _decoded(packet) if packet.stream.index == stream.index else []
                    if isinstance(decoded, av.FFmpegError):
                        yield TwinsrError(f"{self.path} does not decode at {length.reached} ({decoded.strerror})")
                        continue
                    for frame in decoded:
                        if frame.pts is None or (last is not None and frame.pts <= last):
                            frame.pts = 0 if last is None else last + step
                        last, frame.time_base = frame.pts, self._time_base
                        yield frame.reformat(*self.size, self._format.name)
            except av.FFmpegError as error:
                yield TwinsrError(f"{self.path} is cut short after {length.reached} ({error.strerror})")
                return
            if shortfall := length.shortfall():
                yield TwinsrError(f"{self.path} is cut short: it ends after {shortfall}")


def _deinterlacing(first: Any, codec: Any) -> str | None:
    """The bwdif filter's options. Each field becomes a frame, so no motion is lost."""
    if first.interlaced_frame:
        return "send_field:auto:interlaced"
    field_order = getattr(codec, "field_order", 0)  # PyAV 17 lacks it
    if field_order in _TOP_FIELD_FIRST + _BOTTOM_FIELD_FIRST:  # only the container says so
        return f"send_field:{'tff' if field_order in _TOP_FIELD_FIRST else 'bff'}:all"
    return None


def _decoded(packet: Any) -> list[Any] | av.FFmpegError:
    try:
        return packet.decode()
    except av.FFmpegError as error:
        return error


def _through(graph: Any, frame: Any) -> Iterator[Any]:
    graph.push(frame)
    while True:
        try:
            yield graph.pull()
        except (av.BlockingIOError, av.EOFError):
            return
