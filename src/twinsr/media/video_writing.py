"""Writing a video that keeps all it can of its source."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np
from av.video.reformatter import VideoReformatter

from twinsr.description import Size, size_of
from twinsr.errors import TwinsrError, first_line
from twinsr.files import atomic_write
from twinsr.images import MARK
from twinsr.images.formats import first_bytes
from twinsr.media.containers import opened
from twinsr.media.encoders import encoder_named, encoder_options, pixel_format
from twinsr.media.saving import Saving
from twinsr.media.side_tracks import SideTracks, kept_tags
from twinsr.media.spatial_tags import room_in_title, tag_matroska, tag_mp4
from twinsr.media.video_frames import Frame, Style, planes_of
from twinsr.media.yuv import without_colour, yuv_of
from twinsr.runtime.layouts import Layout, split_views

log = logging.getLogger(__name__)

_LARGEST_SIDE = 16384
_CONTAINERS = {".mp4": "mp4", ".mov": "mov", ".mkv": "matroska"}
_STEREO_MODES = {
    "side-by-side": "left_right",
    "cross-eyed": "right_left",
    "top-bottom": "top_bottom",
    "bottom-top": "bottom_top",
}
_WRITING_APP = b"\x57\x41" + bytes([0x80 + len(MARK)]) + MARK.encode()


def is_marked_video(path: Path) -> bool:
    """Whether twinsr wrote this file. The mark is where any other muxer puts its own name, if there is such a place."""
    try:
        with opened(path) as container:
            if "matroska" in container.format.name:
                return _WRITING_APP in first_bytes(path, 65536)
            is_quicktime = container.metadata.get("major_brand", "").startswith("qt")
            holders = container.streams.video[:1] if is_quicktime else [container]
            return any(holder.metadata.get("encoder") == MARK for holder in holders)
    except TwinsrError:
        return False


@contextmanager
def video_writer(path: Path, style: Style, saving: Saving, layout: Layout | None = None) -> Iterator["VideoWriter"]:
    """The file appears when the block ends well. It is tagged as 3D if each frame holds two views in a `layout`."""
    if style.sphere and not style.sphere.projection:
        log.warning("%r will not be tagged with its source's lens projection, which only Apple defines", str(path))
        style = style._replace(sphere=None)
    kind = _CONTAINERS[path.suffix.lower()]
    options = {"write_crc32": "0"} if kind == "matroska" else {}  # its header will be changed
    with atomic_write(path) as aside, opened(style.source) if style.source else nullcontext() as source:
        try:
            with av.open(str(aside.resolve()), "w", format=kind, container_options=options) as container:
                writer = VideoWriter(container, source, style, saving, layout)
                yield writer
                writer.finish()
        except (av.FFmpegError, ValueError) as error:
            cause = getattr(error, "strerror", None) or first_line(error)
            raise TwinsrError(f"cannot write {path} ({cause}): check the disk, or try another format") from error
        if kind != "matroska":
            tag_mp4(aside, layout, style.sphere)
        else:
            tag_matroska(aside, writer.shown_size, style.sphere)


class VideoWriter:
    def __init__(self, container: Any, source: Any, style: Style, saving: Saving, layout: Layout | None) -> None:
        self._container, self._source, self.style, self._saving, self._layout = container, source, style, saving, layout
        self._encoder = encoder_named(saving.codec or ("hevc" if style.codec == "hevc" else "h264"))
        self._video: Any = None
        self._side_tracks: SideTracks | None = None
        self._reformatter = VideoReformatter()
        self._durations: dict[int, int] = {}
        self._count = 0
        self.shown_size = Size(0, 0)
        """One view's, on a screen of square pixels."""

    def write(self, frame: Frame) -> None:
        style = self.style
        if self._video is None:
            self._start(frame.pixels)
        picture = self._picture(yuv_of(frame.pixels, style.colours) if style.rgb else frame.pixels)
        picture.pts, picture.time_base = round(frame.time / style.time_base), style.time_base
        self._durations[picture.pts] = round((frame.duration or 1 / style.rate) / style.time_base)
        self._count += 1
        self._mux(self._video.encode(picture), frame.time)

    def finish(self) -> None:
        if self._video is None:
            raise TwinsrError("no frame could be upscaled, so no video was written")
        self._mux(self._video.encode(None), None)

    def _start(self, pixels: np.ndarray) -> None:
        size, style = size_of(pixels), self.style
        if max(size) > _LARGEST_SIDE:
            raise TwinsrError(f"the output would be {size}, over video's {_LARGEST_SIDE}: use an x2 model, or stills")
        view = size_of(split_views(pixels, self._layout)[0]) if self._layout else size
        # Both sides are scaled where rounding the width would change the shape.
        whole = (view.width * style.pixel_shape).denominator
        self.shown_size = Size(int(view.width * style.pixel_shape * whole), view.height * whole)
        sampling = "gray" if pixels.ndim == 2 else "444" if size.width % 2 or size.height % 2 else style.sampling
        self._video = self._video_stream(size, pixel_format(self._encoder, sampling, pixels.dtype == np.uint16))
        if self._source and style.source:
            self._video.metadata.update(kept_tags(self._source.streams[style.stream].metadata))
            self._side_tracks = SideTracks(self._source, self._container, style.source)
        self._container.metadata["encoding_tool"] = self._video.metadata["encoder"] = MARK
        if self._container.format.name == "matroska":
            if self._layout:
                self._video.metadata["stereo_mode"] = _STEREO_MODES[self._layout]
            self._video.metadata["title"] = self._video.metadata.get("title", "") + room_in_title(style.sphere)

    def _video_stream(self, size: Size, form: str) -> Any:
        style, name = self.style, self._encoder.name
        options = encoder_options(name, self._saving.quality, size, style, self._layout)
        stream = self._container.add_stream(name, style.rate, options, time_base=style.time_base)
        codec = stream.codec_context
        codec.width, codec.height, codec.pix_fmt, codec.time_base = *size, form, style.time_base
        codec.thread_type = "AUTO"
        codec.sample_aspect_ratio = style.pixel_shape
        for tag, value in style.colours._asdict().items():
            setattr(codec, tag, value)
        if name.startswith(("libx265", "hevc")) and self._container.format.name != "matroska":
            codec.codec_tag = "hvc1"  # Apple's players refuse the default, hev1
        try:
            codec.open()
        except av.FFmpegError as error:
            raise TwinsrError(
                f"the encoder {name} does not start at {size} ({error.strerror}): check that this machine has its "
                "hardware, or use --codec h264"
            ) from error
        return stream

    def _picture(self, yuv: np.ndarray) -> Any:
        codec = self._video.codec_context
        if yuv.ndim == 2 and not codec.pix_fmt.startswith("gray"):
            yuv = without_colour(yuv)
        planar = ("gray" if yuv.ndim == 2 else "yuv444p") + ("16le" if yuv.dtype == np.uint16 else "")
        picture = av.VideoFrame(*size_of(yuv), planar)
        picture.color_range, picture.colorspace = codec.color_range, codec.colorspace
        for plane, values in zip(planes_of(picture), cv2.split(yuv), strict=True):
            plane[:] = values
        return self._reformatter.reformat(picture, codec.width, codec.height, codec.pix_fmt, interpolation="AREA")

    def _mux(self, packets: list[Any], time: Fraction | None) -> None:
        for packet in packets:
            packet.duration = self._durations.pop(packet.pts, 0)
            # x265 leaves the decoding times of so few frames unset, and reorders none of them.
            if time is None and self._count <= 2:
                packet.dts = packet.pts
            self._container.mux(packet)
        if self._side_tracks:
            self._side_tracks.write_until(time)
