"""Ways to carry a sound or subtitle track into an output. Each adds a stream, and returns it with its `Carry`."""

from collections.abc import Callable, Iterator
from fractions import Fraction
from typing import Any

import av

from twinsr.media.containers import fraction

Carry = Callable[[Any], list[Any]]
"""From a source's packet to the output's. An empty packet is the last."""

_AAC_RATES, _AAC_BITS_A_CHANNEL = (8000, 11025, 16000, 22050, 24000, 32000, 44100, 48000, 88200, 96000), 96_000
_MILLISECOND = Fraction(1, 1000)


def copied(stream: Any, output: Any) -> tuple[Any, Carry]:
    added = output.add_stream_from_template(stream)

    def carry(packet: Any) -> list[Any]:
        packet.stream = added
        return [packet] if packet.size else []

    return added, carry


def as_aac(stream: Any, output: Any) -> tuple[Any, Carry]:
    codec = stream.codec_context
    channels = min(codec.layout.nb_channels, 8)
    rate = codec.sample_rate if codec.sample_rate in _AAC_RATES else 48000
    layout = {1: "mono", 2: "stereo", 3: "3.0", 4: "4.0", 5: "5.0", 6: "5.1", 7: "7.1", 8: "7.1"}[channels]
    added = output.add_stream("aac", rate, layout=layout, bit_rate=min(_AAC_BITS_A_CHANNEL, 4 * rate) * channels)

    def carry(packet: Any) -> list[Any]:
        packets = [encoded for sound in packet.decode() for encoded in added.encode(sound)]
        return packets if packet.size else packets + added.encode(None)

    return added, carry


def as_plain_text(stream: Any, output: Any) -> tuple[Any, Carry]:
    """Matroska's SubRip packets are the bare text. MP4's start with its length, and may not overlap."""
    is_matroska = output.format.name == "matroska"
    added, cues = output.add_mux_stream("subrip" if is_matroska else "mov_text", time_base=_MILLISECOND), _Cues()

    def converted(start: int, end: int, text: bytes) -> Any:
        packet = av.Packet(text if is_matroska else len(text).to_bytes(2, "big") + text)
        packet.stream, packet.time_base, packet.is_keyframe = added, _MILLISECOND, True
        packet.pts, packet.dts, packet.duration = start, start, end - start
        return packet

    def carry(packet: Any) -> list[Any]:
        if not packet.size:
            return [converted(*cue) for cue in cues.until(None)]
        unit = fraction(packet.time_base) / _MILLISECOND
        start, text = round(packet.pts * unit), b"\n".join(line.dialogue for line in packet.decode())
        finished = [converted(*cue) for cue in cues.until(start)]
        if text:
            cues.showing.append((start + round((packet.duration or 0) * unit), text))
        return finished

    return added, carry


class _Cues:
    """Subtitles that overlap, as stretches of time that each show all the lines due in them."""

    def __init__(self) -> None:
        self.showing: list[tuple[int, bytes]] = []
        """Each line, after its end."""
        self._now = 0

    def until(self, time: int | None) -> Iterator[tuple[int, int, bytes]]:
        while self.showing and (time is None or self._now < time):
            end = min(end for end, _ in self.showing)
            end = end if time is None else min(end, time)
            if end > self._now:
                yield self._now, end, b"\n".join(text for _, text in self.showing)
                self._now = end
            self.showing = [line for line in self.showing if line[0] > self._now]
        self._now = self._now if time is None else max(self._now, time)
