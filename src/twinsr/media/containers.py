"""Opening a video file, and taking out its packets."""

from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any

import av

from twinsr.errors import TwinsrError

ATTACHED_PICTURE = 1 << 10
_LONGEST_GAP, _LONGEST_STEP_BACK = 10, Fraction(1, 10)  # in seconds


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
        if stream.codec_context and stream.codec_context.format and not int(stream.disposition) & ATTACHED_PICTURE
    ]


def fraction(rational: Any) -> Fraction:
    """0 for FFmpeg's "unknown"."""
    return Fraction(rational.numerator, rational.denominator) if rational else Fraction(0)


def packets_of(container: Any) -> Iterator[Any]:
    """Every track's, on one clock.

    The clock of an MPEG transport or program stream starts anywhere, and jumps where two recordings were joined. Here
    it starts at 0 and runs on.
    """
    if not container.format.flags & av.format.Flags.ts_discont.value:
        yield from container.demux()
        return
    offset = -Fraction(container.start_time or 0, av.time_base)
    ends: dict[int, Fraction] = {}
    for packet in container.demux():
        unit, track = fraction(packet.time_base), packet.stream.index
        if packet.dts is not None and packet.stream.type in ("video", "audio"):
            at = packet.dts * unit + offset
            if track in ends and not ends[track] - _LONGEST_STEP_BACK < at < max(ends.values()) + _LONGEST_GAP:
                offset += ends[track] - at
            ends[track] = (packet.dts + (packet.duration or 0)) * unit + offset
        if packet.dts is not None:
            packet.dts += round(offset / unit)
        if packet.pts is not None:
            packet.pts += round(offset / unit)
        yield packet
