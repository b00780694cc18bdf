"""Choosing a video encoder, and its settings for a quality from 1 to 100."""

import os
from typing import Any

import av

from twinsr.description import Size
from twinsr.errors import TwinsrError
from twinsr.media.video_frames import Style
from twinsr.runtime.layouts import Layout

_SOFTWARE = {"h264": "libx264", "hevc": "libx265", "h265": "libx265", "av1": "libsvtav1"}
_DEFAULT_QUALITY = 68
_FRAME_PACKING = {"side-by-side": 3, "top-bottom": 4}
_BITS_A_PIXEL_AT_CRF_16 = 0.2


def encoder_named(codec: str) -> Any:
    """A format's software encoder, or any of FFmpeg's encoders for those formats."""
    name = _SOFTWARE.get(codec.lower().replace(".", ""), codec)
    known = sorted(other for other in av.codecs_available if other.partition("_")[0] in _SOFTWARE and _encodes(other))
    hardware = [other for other in known if "_" in other]
    if name not in (*_SOFTWARE.values(), *hardware) or not _encodes(name):
        raise TwinsrError(f"no video encoder '{codec}': choose from h264, hevc, av1, {', '.join(hardware)}")
    return av.Codec(name, "w")


def pixel_format(encoder: Any, sampling: str, deep: bool) -> str:
    """The nearest that the encoder takes. `sampling` is 420, 422, 444 or gray."""
    planar = "gray" if sampling == "gray" else f"yuv{sampling}p"
    deeper = [f"{planar}10le", "yuv420p10le", "p010le"] if deep else []
    taken = [form.name for form in encoder.video_formats or ()]
    return next((name for name in (*deeper, planar, "yuv420p", "nv12") if name in taken), "yuv420p")


def encoder_options(name: str, quality: int | None, size: Size, style: Style, layout: Layout | None) -> dict[str, str]:
    crf = max(1, round((100 - (quality or _DEFAULT_QUALITY)) / 2))
    if name == "libx264":
        settings: dict[str, Any] = {"frame-packing": _FRAME_PACKING.get(str(layout))}
        hdr = {"mastering-display": style.mastering_display, "cll": style.light_level}
        return {"crf": str(crf), "preset": "veryfast", "x264-params": _joined(settings | hdr)}
    if name == "libx265":
        settings = {"log-level": "none", "min-cu-size": 16}  # smaller blocks would take most of its time
        hdr = {"master-display": style.mastering_display, "max-cll": style.light_level}
        return {"crf": str(crf), "preset": "superfast", "x265-params": _joined(settings | hdr)}
    if name == "libsvtav1":
        os.environ.setdefault("SVT_LOG", "1")  # errors only; it has no option for that
        return {"crf": str(round(crf * 63 / 51)), "preset": "10"}
    if name.endswith("_nvenc"):
        return {"rc": "vbr", "cq": str(crf)}
    # Every other hardware encoder takes a bit rate. Six steps of CRF halve it.
    bits = _BITS_A_PIXEL_AT_CRF_16 * 2 ** ((16 - crf) / 6) * size.width * size.height
    return {"b": str(round(bits * style.rate))}


def _encodes(name: str) -> bool:
    try:
        av.Codec(name, "w")
    except ValueError:
        return False
    return True


def _joined(settings: dict[str, Any]) -> str:
    return ":".join(f"{key}={value}" for key, value in settings.items() if value)
