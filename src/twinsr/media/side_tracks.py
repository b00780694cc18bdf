"""What goes along with the pictures: sound, subtitles, fonts, chapters and metadata."""

import io
import logging
import re
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any

import av

from twinsr.media.containers import ATTACHED_PICTURE, fraction, moving_pictures, opened, packets_of
from twinsr.media.track_conversions import Carry, as_aac, as_plain_text, copied

log = logging.getLogger(__name__)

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
        self._packets = _packets(source, set(self._carriers))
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
        codec, container = stream.codec_context, self._output.format.name
        lists_chapters = 0 < stream.frames <= len(stream.container.chapters())
        if stream.type == "data" and ("timecode" in stream.metadata or lists_chapters):
            return None  # the muxer makes these tracks anew, from the metadata
        if int(stream.disposition) & ATTACHED_PICTURE:
            log.warning("left out the cover picture of %r", str(self._path))
            return None
        if stream.type == "attachment" and container == "matroska":
            self._output.add_stream_from_template(stream)
            return None
        if stream.type in ("audio", "subtitle") and codec and _can_copy(self._path, stream.index, container):
            added, carry = copied(stream, self._output)
        elif stream.type == "audio" and codec and codec.sample_rate and codec.layout.nb_channels:
            added, carry = as_aac(stream, self._output)
        elif stream.type == "subtitle" and codec and codec.name in _TEXT_SUBTITLES:
            added, carry = as_plain_text(stream, self._output)
        else:
            what = f"{stream.type} track {stream.index}{f' ({codec.name})' if codec else ''} of {str(self._path)!r}"
            is_known = codec or stream.type == "attachment"
            log.warning("left out %s: %s", what, "the output cannot hold it" if is_known else "nothing here decodes it")
            return None
        added.metadata.update(kept_tags(stream.metadata))
        if container == "mov" and stream.language in _QUICKTIME_LANGUAGES:
            added.metadata["language"] = _QUICKTIME_LANGUAGES[stream.language]
        added.disposition = stream.disposition
        return carry


def _packets(source: Any, tracks: set[int]) -> Iterator[Any]:
    try:
        if tracks:
            yield from (packet for packet in packets_of(source) if packet.stream.index in tracks)
    except av.FFmpegError:
        return  # the pictures' reader names the cut


def _can_copy(path: Path, index: int, container: str) -> bool:
    """Muxers refuse some codecs only when they write the header, and some sound only at its first packet."""
    try:
        with opened(path) as source, av.open(io.BytesIO(), "w", format=container) as trial:
            stream = source.streams[index]
            if container == "mp4" and stream.codec_context.name.startswith(("pcm_", "vorbis")):
                return False  # allowed, but few players know it
            _, carry = copied(stream, trial)
            trial.start_encoding()
            if stream.type == "audio":
                trial.mux(carry(next(source.demux(stream))))
    except (ValueError, av.FFmpegError):
        return False
    return True
