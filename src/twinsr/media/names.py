"""Telling videos from pictures by content. FFmpeg is loaded only where the first bytes and the name leave doubt."""

from pathlib import Path

from twinsr.images import looks_like_picture

WRITTEN_VIDEO_SUFFIXES = (".mp4", ".mov", ".mkv")
_JPEG_STREAMS = (".mjpeg", ".mjpg")
VIDEO_SUFFIXES = (
    *WRITTEN_VIDEO_SUFFIXES,
    *_JPEG_STREAMS,
    *(".m4v", ".mk3d", ".avi", ".webm", ".wmv", ".mts", ".m2ts", ".ts", ".mpg", ".mpeg", ".h264", ".h265", ".y4m"),
    *(".flv", ".ogv", ".3gp", ".vob", ".mxf", ".hevc"),
)


def is_video(path: Path) -> bool:
    """A file that is neither picture nor video, or does not open, counts as what its name says."""
    suffix = path.suffix.lower()
    try:
        if not path.is_file():
            return suffix in VIDEO_SUFFIXES and not path.is_dir()
        if looks_like_picture(path):
            return suffix in _JPEG_STREAMS
    except OSError:
        return suffix in VIDEO_SUFFIXES
    if suffix in VIDEO_SUFFIXES:
        return True
    from twinsr.media.containers import opens_as_video

    return opens_as_video(path)
