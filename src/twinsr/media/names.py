"""Telling videos by their names, without loading FFmpeg."""

from pathlib import Path

_KEPT_CONTAINERS = (".mp4", ".mov", ".mkv")
VIDEO_SUFFIXES = (*_KEPT_CONTAINERS, ".m4v", ".avi", ".webm", ".mts", ".m2ts", ".ts", ".mpg", ".h264", ".y4m")


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES and not path.is_dir()


def video_name(source: Path) -> str:
    """The output's name. Matroska takes whatever audio the other containers held."""
    return source.name if source.suffix.lower() in _KEPT_CONTAINERS else f"{source.stem}.mkv"
