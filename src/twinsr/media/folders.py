"""Everything in a folder, sorted into pictures, videos, and what is neither."""

import logging
from pathlib import Path
from typing import NamedTuple

from twinsr.errors import TwinsrError
from twinsr.images import SUFFIXES, read_size
from twinsr.media.names import is_video
from twinsr.pairing import files_in, some_names

log = logging.getLogger(__name__)

# Notes, calibrations and sidecars. They are named, but nobody expects them to be upscaled.
_NOT_MEDIA = (
    *(".txt", ".md", ".pdf", ".html", ".log", ".csv", ".json", ".yaml", ".yml", ".xml", ".toml", ".ini", ".conf"),
    *(".xmp", ".aae", ".thm", ".db", ".srt", ".vtt", ".py", ".sh", ".safetensors", ".onnx", ".engine"),
)


class Listing(NamedTuple):
    by_kind: dict[bool, list[Path]]
    """The videos under True, and the pictures under False."""
    refused: dict[Path, TwinsrError]


def list_folder(folder: Path, skipped: Path) -> Listing:
    if not folder.is_dir():
        raise TwinsrError(f"{folder} {'is not a folder' if folder.exists() else 'does not exist'}: give two folders")
    files, refused = files_in(folder, skipped)
    by_kind: dict[bool, list[Path]] = {False: [], True: []}
    others = []
    for path in files:
        if path.suffix.lower() in _NOT_MEDIA:
            others.append(path)
        elif is_video(path):
            by_kind[True].append(path)
        else:
            try:
                if path.suffix.lower() not in SUFFIXES:  # a raw file must not take the place of its JPEG in a pair
                    read_size(path)
                by_kind[False].append(path)
            except TwinsrError as error:
                refused[path] = error
    if others:
        log.warning("left out what is neither picture nor video: %s", some_names(others, folder))
    return Listing(by_kind, refused)
