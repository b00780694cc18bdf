"""Reading and writing video with PyAV. Frames pass as RGB that turns back into the stream's own YUV exactly."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np

from twinsr.description import Size, size_of
from twinsr.errors import TwinsrError, first_line
from twinsr.files import atomic_write
from twinsr.images import check_size
from twinsr.runtime.colour_formats import planes_from_rgb, rgb_from_planes

_LARGEST_SIDE = 16384  # H.264's
_ENCODING = {"crf": "16", "preset": "veryfast"}
_COLOUR_TAGS = ("colorspace", "color_range", "color_primaries", "color_trc")
_BT601, _LIMITED_RANGE, _FULL_RANGE = 6, 1, 2


class Frame(NamedTuple):
    pixels: np.ndarray
    time: Fraction
    duration: Fraction | None = None


class Style(NamedTuple):
    """What an output keeps of its source."""

    rate: Fraction
    time_base: Fraction
    pixel_format: str = "yuv420p"
    tags: tuple[tuple[str, Any], ...] = (("colorspace", _BT601), ("color_range", _FULL_RANGE))
    audio_from: Path | None = None


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        # A playlist in disguise may not send FFmpeg to the network.
        container = av.open(str(path.resolve()), options={"protocol_whitelist": "file"})
    except av.FFmpegError as error:
        raise TwinsrError(f"{path} is missing, damaged or not a video ({error.strerror}): name a whole file") from error
    with container:
        if not container.streams.video or not container.streams.video[0].codec_context.format:
            raise TwinsrError(f"{path} has no pictures in it: name a video")
        yield container


def _planar_format(grey: bool, deep: bool) -> str:
    return ("gray" if grey else "yuv444p") + "16le" * deep


def _planes(frame: Any) -> list[np.ndarray]:
    """Writable views of a planar frame's own memory."""
    dtype = np.uint16 if frame.format.components[0].bits > 8 else np.uint8
    return [np.frombuffer(plane, dtype).reshape(plane.height, -1)[:, : plane.width] for plane in frame.planes]


class VideoReader:
    def __init__(self, path: Path) -> None:
        self.path = path
        with _opened(path) as container:
            stream = container.streams.video[0]
            form, codec = stream.codec_context.format, stream.codec_context
            check_size(Size(codec.width, codec.height), path)
            self.count: int | None = stream.frames or None
            self._deep, self._grey = form.components[0].bits > 8, len(form.components) == 1 and not form.has_palette
            self._from_rgb = form.is_rgb or form.has_palette
            tags = {tag: getattr(codec, tag) for tag in _COLOUR_TAGS}
            if self._from_rgb:
                tags |= {"colorspace": _BT601, "color_range": _LIMITED_RANGE}
            elif self._grey or "yuvj" in form.name:
                tags["color_range"] = tags["color_range"] or _FULL_RANGE
            if stream.sample_aspect_ratio:
                tags["sample_aspect_ratio"] = stream.sample_aspect_ratio
            sampling = next((name for name in ("444", "422") if name in form.name), "420")
            written = ("gray" if self._grey else f"yuv{sampling}p") + "10le" * self._deep
            rate = stream.guessed_rate or Fraction(30)
            self.style = Style(rate, stream.time_base, written, tuple(tags.items()), path)

    def __iter__(self) -> Iterator[Frame | TwinsrError]:
        """An error stands for a frame that did not decode."""
        with _opened(self.path) as container:
            stream, time = container.streams.video[0], -1 / self.style.rate
            try:
                for packet in container.demux(stream):
                    try:
                        decoded = packet.decode()
                    except av.FFmpegError as error:
                        yield TwinsrError(f"{self.path} does not decode after {float(time):.2f} s ({error.strerror})")
                        continue
                    for frame in decoded:
                        stamped = None if frame.pts is None else frame.pts * stream.time_base
                        time = stamped if stamped is not None and stamped > time else time + 1 / self.style.rate
                        yield Frame(self._pixels(frame), time, frame.duration * stream.time_base or None)
            except av.FFmpegError as error:
                yield TwinsrError(f"{self.path} is cut short after {float(time):.2f} s ({error.strerror})")

    def _pixels(self, frame: Any) -> np.ndarray:
        to_yuv = {"dst_colorspace": "ITU601", "dst_color_range": _LIMITED_RANGE} if self._from_rgb else {}
        planar = frame.reformat(format=_planar_format(self._grey, self._deep), interpolation="BICUBIC", **to_yuv)
        luma, *chroma = _planes(planar)
        pixels = rgb_from_planes(luma, np.dstack(chroma)) if chroma else luma.copy()
        return np.rot90(pixels, round(frame.rotation / 90))


class VideoWriter:
    """H.264, with the source's audio copied as it is."""

    def __init__(self, container: Any, style: Style, source: Any) -> None:
        self._container, self._style = container, style
        self._video = container.add_stream("libx264", style.rate, _ENCODING, time_base=style.time_base)
        sounds = source.streams.audio if source else ()
        self._sounds = {sound.index: container.add_stream_from_template(sound) for sound in sounds}
        self._audio: Iterator[Any] = (packet for packet in source.demux(sounds) if packet.size) if sounds else iter(())
        self._durations: dict[int, int] = {}
        self.size: Size | None = None

    def write(self, frame: Frame) -> None:
        style, size = self._style, size_of(frame.pixels)
        if self.size is None:
            if max(size) > _LARGEST_SIDE:
                raise TwinsrError(
                    f"the output would be {size}, over H.264's {_LARGEST_SIDE}: use an x2 model, or stills"
                )
            self.size, codec = size, self._video.codec_context
            codec.width, codec.height, codec.time_base = *size, style.time_base
            odd = size.width % 2 or size.height % 2
            codec.pix_fmt = (
                style.pixel_format.replace("420", "444").replace("422", "444") if odd else style.pixel_format
            )
            for tag, value in style.tags:
                setattr(codec, tag, value)
        picture = self._picture(frame.pixels)
        picture.pts, picture.time_base = round(frame.time / style.time_base), style.time_base
        self._durations[picture.pts] = round((frame.duration or 1 / style.rate) / style.time_base)
        self._mux(self._video.encode(picture))
        self._copy_audio(frame.time)

    def finish(self) -> None:
        if self.size is None:
            raise TwinsrError("no frame could be upscaled, so no video was written")
        self._mux(self._video.encode(None))
        self._copy_audio(None)

    def _picture(self, pixels: np.ndarray) -> Any:
        grey = pixels.ndim == 2
        picture = av.VideoFrame(*size_of(pixels), _planar_format(grey, pixels.dtype == np.uint16))
        luma, chroma = (pixels, pixels[..., None][..., :0]) if grey else planes_from_rgb(pixels, 1, 1)
        for plane, values in zip(_planes(picture), (luma, *np.moveaxis(chroma, 2, 0)), strict=True):
            plane[:] = values
        codec = self._video.codec_context
        return picture.reformat(codec.width, codec.height, codec.pix_fmt, interpolation="AREA")

    def _mux(self, packets: list[Any]) -> None:
        for packet in packets:
            packet.duration = self._durations.pop(packet.pts, 0)
            self._container.mux(packet)

    def _copy_audio(self, until: Fraction | None) -> None:
        """Audio keeps pace with the pictures, or the muxer would hold one of them in memory."""
        for packet in self._audio:
            ahead = until is not None and packet.pts is not None and packet.pts * packet.time_base > until
            packet.stream = self._sounds[packet.stream.index]
            self._container.mux(packet)
            if ahead:
                break


@contextmanager
def video_writer(path: Path, style: Style) -> Iterator[VideoWriter]:
    """The file appears when the block ends well."""
    with atomic_write(path) as aside, _opened(style.audio_from) if style.audio_from else nullcontext() as source:
        try:
            with av.open(str(aside.resolve()), "w") as container:
                writer = VideoWriter(container, style, source)
                yield writer
                writer.finish()
        except (av.FFmpegError, ValueError) as error:
            raise TwinsrError(
                f"cannot write {path} ({first_line(error)}): check the disk, or convert the input"
            ) from error
