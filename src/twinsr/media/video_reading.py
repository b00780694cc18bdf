"""One track of a video file, as upright, progressive frames."""

from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import av
import cv2
import numpy as np
from av.video.reformatter import VideoReformatter

from twinsr.description import Size, check_size
from twinsr.errors import TwinsrError
from twinsr.images.picture import upright, upright_size
from twinsr.media.side_data import SideData, Sphere, filter_graph
from twinsr.media.yuv import BT601, BT709, FULL_RANGE, LIMITED_RANGE, UNSPECIFIED, ColourTags, rgb_of

_ATTACHED_PICTURE, _MULTILAYER = 1 << 10, 1 << 21
_TOP_FIELD_FIRST, _BOTTOM_FIELD_FIRST = (2, 4), (3, 5)  # AVFieldOrder
_PACKETS_TO_A_FIRST_FRAME = 1000
_CAMERA_COLOURS = ColourTags(BT601, FULL_RANGE)


class Frame(NamedTuple):
    pixels: np.ndarray
    """HxW or HxWx3, of uint8 or uint16."""
    time: Fraction
    duration: Fraction | None = None


class Style(NamedTuple):
    """What an output keeps of its source."""

    rate: Fraction
    time_base: Fraction
    rgb: bool = True
    """The frames are RGB or grey of full range, and not the stream's own Y, U and V."""
    sampling: str = "420"
    colours: ColourTags = _CAMERA_COLOURS
    pixel_shape: Fraction = Fraction(1)
    codec: str = "h264"
    sphere: Sphere | None = None
    mastering_display: str | None = None
    light_level: str | None = None
    source: Path | None = None
    """The file whose sound, subtitles, chapters and metadata go along."""
    stream: int = 0


@contextmanager
def opened(path: Path) -> Iterator[Any]:
    # PyAV 19 dropped this option, and no longer needs it for tags that are not UTF-8.
    lenient: dict[str, Any] = {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}
    try:
        # A playlist in disguise may not send FFmpeg to the network.
        container = av.open(str(path.resolve()), options={"protocol_whitelist": "file"}, **lenient)
    except av.FFmpegError as error:
        raise TwinsrError(
            f"{path} is missing, cut short or not a video ({error.strerror}): name a whole file"
        ) from error
    with container:
        yield container


def opens_as_video(path: Path) -> bool:
    try:
        with opened(path) as container:
            name = container.format.name
            is_still = name.startswith("image2") or name.endswith("_pipe") or name in ("tty", "bin", "ico")
            return not is_still and bool(moving_pictures(container))
    except TwinsrError:
        return False


def moving_pictures(container: Any) -> list[Any]:
    """The video tracks, less cover art."""
    return [
        stream
        for stream in container.streams.video
        if stream.codec_context and stream.codec_context.format and not int(stream.disposition) & _ATTACHED_PICTURE
    ]


def fraction(rational: Any) -> Fraction:
    """0 for FFmpeg's "unknown"."""
    return Fraction(rational.numerator, rational.denominator) if rational else Fraction(0)


def planes_of(frame: Any) -> list[np.ndarray]:
    """Writable views of a planar frame's own memory."""
    dtype = np.uint16 if frame.format.components[0].bits > 8 else np.uint8
    return [np.frombuffer(plane, dtype).reshape(plane.height, -1)[:, : plane.width] for plane in frame.planes]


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
            tags.sphere,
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
            length = _Length(container, stream, 1 / self._rate)
            try:
                for packet in container.demux():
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
            if length.is_short:
                yield TwinsrError(f"{self.path} is cut short: it ends after {length.reached} of {length.stated}")


class _Length:
    """How far the packets go, against the length that the header states. Other containers state none."""

    def __init__(self, container: Any, stream: Any, frame_time: Fraction) -> None:
        kind, unit = container.format.name, fraction(stream.time_base)
        self._only, self._frame_time, self._end, self._stated = stream.index, frame_time, Fraction(0), Fraction(0)
        self._ends_in_a_packet = False
        if "matroska" in kind:  # it states the longest track's
            self._only, self._stated = None, Fraction(container.duration or 0, av.time_base)
        elif "mp4" in kind:
            self._stated = ((stream.start_time or 0) + (stream.duration or 0)) * unit
        elif kind == "avi":
            self._stated = stream.frames * unit

    def count(self, packet: Any) -> None:
        at = packet.dts if packet.pts is None else packet.pts
        if at is not None and self._only in (None, packet.stream.index):
            unit = fraction(packet.time_base)
            self._end = max(self._end, at * unit + ((packet.duration or 0) * unit or self._frame_time))
            self._ends_in_a_packet = packet.is_corrupt

    @property
    def is_short(self) -> bool:
        return bool(self._stated) and (self._ends_in_a_packet or self._stated - self._end > 2.5 * self._frame_time)

    @property
    def reached(self) -> str:
        return f"{float(self._end):.2f} s"

    @property
    def stated(self) -> str:
        return f"{float(self._stated):.2f} s"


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
