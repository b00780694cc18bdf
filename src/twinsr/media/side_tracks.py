"""What goes along with the pictures: sound, subtitles, fonts, chapters and metadata."""

import io
import logging
import re
from collections.abc import Callable, Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any

import av

from twinsr.media.video_reading import fraction, moving_pictures

log = logging.getLogger(__name__)

Carry = Callable[[Any], list[Any]]
"""From a source's packet to the output's."""

# Tags that tell of the source's own bytes or pixels.
_STALE = re.compile(
    r"(?i)(duration|bps|number_of_\w+|_statistics\w+)(-\w+)?|encod(er|ing_tool)|\w+_brands?|minor_version|"
    r"stereo_mode|alpha_mode|rotate|vendor_id"
)
# The muxers write these under their plain names only.
_APPLE_KEYS = {f"com.apple.quicktime.{key}": key.partition(".")[0] for key in ("make", "model", "location.ISO6709")}
# Of a language's two codes, the QuickTime muxer knows one.
_QUICKTIME_LANGUAGES = {"deu": "ger", "fre": "fra", "nld": "dut", "zho": "chi", "ell": "gre"}
_TEXT_SUBTITLES = ("ass", "ssa", "subrip", "srt", "mov_text", "webvtt", "text")
_AAC_RATES, _AAC_BITS_A_CHANNEL = (8000, 11025, 16000, 22050, 24000, 32000, 44100, 48000, 88200, 96000), 96_000


def kept_tags(tags: dict[str, str]) -> dict[str, str]:
    return {_APPLE_KEYS.get(key, key): value for key, value in tags.items() if not _STALE.fullmatch(key)}


class SideTracks:
    """Each is copied if the output can hold it, or else converted, or else named and left out."""

    def __init__(self, source: Any, output: Any, path: Path) -> None:
        self._output, self._path = output, path
        output.metadata.update(kept_tags(source.metadata))
        output.set_chapters(source.chapters())
        pictures = [stream.index for stream in moving_pictures(source)]
        others = [stream for stream in source.streams if stream.index not in pictures]
        self._carriers = {stream.index: carry for stream in others if (carry := self._carrier(stream))}
        self._packets = _packets(source, [stream for stream in others if stream.index in self._carriers])
        self._damaged: set[int] = set()

    def write_until(self, time: Fraction | None) -> None:
        """They keep pace with the pictures, or the muxer would hold one side in memory."""
        for packet in self._packets:
            index = packet.stream.index
            ahead = time is not None and packet.pts is not None and packet.pts * fraction(packet.time_base) > time
            try:
                self._output.mux(self._carriers[index](packet))
            except (av.InvalidDataError, av.ArgumentError, av.PatchWelcomeError):
                if index not in self._damaged:
                    log.warning("left out the damaged parts of track %d of %r", index, str(self._path))
                self._damaged.add(index)
            if ahead:
                break

    def _carrier(self, stream: Any) -> Carry | None:
        codec, is_matroska = stream.codec_context, self._output.format.name == "matroska"
        lists_chapters = 0 < stream.frames <= len(stream.container.chapters())
        if stream.type == "data" and ("timecode" in stream.metadata or lists_chapters):
            return None  # the muxer makes these tracks anew, from the metadata
        if stream.type == "attachment" and is_matroska:
            self._output.add_stream_from_template(stream)
            return None
        if stream.type in ("audio", "subtitle") and codec and _can_copy(stream, self._output.format.name):
            added, carry = _copied(stream, self._output)
        elif stream.type == "audio" and codec and codec.sample_rate and codec.layout.nb_channels:
            added, carry = _as_aac(stream, self._output)
        elif stream.type == "subtitle" and codec and codec.name in _TEXT_SUBTITLES:
            added, carry = _as_plain_text(stream, self._output, is_matroska)
        else:
            what = f"{stream.type} track {stream.index}{f' ({codec.name})' if codec else ''} of {str(self._path)!r}"
            is_known = codec or stream.type == "attachment"
            log.warning("left out %s: %s", what, "the output cannot hold it" if is_known else "nothing here decodes it")
            return None
        added.metadata.update(kept_tags(stream.metadata))
        if self._output.format.name == "mov" and stream.language in _QUICKTIME_LANGUAGES:
            added.metadata["language"] = _QUICKTIME_LANGUAGES[stream.language]
        added.disposition = stream.disposition
        return carry


def _packets(source: Any, streams: list[Any]) -> Iterator[Any]:
    try:
        yield from source.demux(streams) if streams else ()
    except av.FFmpegError:
        return  # the pictures' reader names the cut


def _can_copy(stream: Any, container: str) -> bool:
    """Muxers refuse some codecs only when they write the header."""
    if container == "mp4" and stream.codec_context.name.startswith(("pcm_", "vorbis")):
        return False  # allowed, but few players know it
    try:
        with av.open(io.BytesIO(), "w", format=container) as trial:
            trial.add_stream_from_template(stream)
            trial.start_encoding()
    except (ValueError, av.FFmpegError):
        return False
    return True


def _copied(stream: Any, output: Any) -> tuple[Any, Carry]:
    added = output.add_stream_from_template(stream)

    def carry(packet: Any) -> list[Any]:
        packet.stream = added
        return [packet] if packet.size else []

    return added, carry


def _as_aac(stream: Any, output: Any) -> tuple[Any, Carry]:
    codec = stream.codec_context
    channels = min(codec.layout.nb_channels, 8)
    rate = codec.sample_rate if codec.sample_rate in _AAC_RATES else 48000
    layout = {1: "mono", 2: "stereo", 3: "3.0", 4: "4.0", 5: "5.0", 6: "5.1", 7: "7.1", 8: "7.1"}[channels]
    added = output.add_stream("aac", rate, layout=layout, bit_rate=min(_AAC_BITS_A_CHANNEL, 4 * rate) * channels)

    def carry(packet: Any) -> list[Any]:
        packets = [encoded for sound in packet.decode() for encoded in added.encode(sound)]
        return packets if packet.size else packets + added.encode(None)

    return added, carry


def _as_plain_text(stream: Any, output: Any, is_matroska: bool) -> tuple[Any, Carry]:
    """Matroska's SubRip packets are the bare text. MP4's start with its length."""
    added = output.add_mux_stream("subrip" if is_matroska else "mov_text", time_base=Fraction(1, 1000))

    def carry(packet: Any) -> list[Any]:
        text = b"\n".join(line.dialogue for line in packet.decode()) if packet.size else b""
        if not text:
            return []
        converted = av.Packet(text if is_matroska else len(text).to_bytes(2, "big") + text)
        converted.stream, converted.time_base, converted.is_keyframe = added, packet.time_base, True
        converted.pts, converted.dts, converted.duration = packet.pts, packet.pts, packet.duration
        return [converted]

    return added, carry
