"""Matching pictures into pairs by their names, never by their place in a listing."""

import logging
import os
import re
from collections import defaultdict
from pathlib import Path

from twinsr.errors import TwinsrError
from twinsr.images import SUFFIXES

log = logging.getLogger(__name__)

Pair = tuple[Path, Path]
Spellings = tuple[tuple[str, str], ...]

SIDE = "\0"
"""Stands in a pair's shared path where each file names its side."""

# Each spelling of (left, right), surest first. A word counts only where no letter touches it.
STEREO = (
    ("left", "right"),
    ("hr0", "hr1"),
    ("lr0", "lr1"),
    ("im0", "im1"),
    ("cam0", "cam1"),
    ("image_2", "image_3"),
    ("image_02", "image_03"),
    ("l", "r"),
)
DUAL_LENS = (("wide", "tele"),)


def files_in(folder: Path, skipped: Path | None = None) -> tuple[list[Path], dict[Path, TwinsrError]]:
    """The files at any depth, but for hidden ones and the `skipped` folder; and the folders that do not open."""
    found, closed = [], {}

    def note(error: OSError) -> None:
        closed[Path(error.filename)] = TwinsrError(f"it cannot be read ({error.strerror}): check its permissions")

    for parent, folders, names in os.walk(folder, onerror=note, followlinks=True):
        here = Path(parent)
        passed = {path.resolve() for path in (here, *here.parents, skipped or here)}  # a link back up would never end
        folders[:] = [name for name in folders if not name.startswith(".") and (here / name).resolve() not in passed]
        found += [here / name for name in names if not name.startswith(".")]
    return sorted(found), closed


def pictures_in(folder: Path, skipped: Path | None = None) -> list[Path]:
    """By their suffixes, for data sets, which hold much else."""
    files, closed = files_in(folder, skipped)
    for path, error in closed.items():
        log.warning("left out %r: %s", str(path), error)
    return [path for path in files if path.suffix.lower() in SUFFIXES]


def some_names(paths: list[Path], folder: Path) -> str:
    names = ", ".join(repr(str(path.relative_to(folder))) for path in paths[:10])
    return f"{names} and {len(paths) - 10} more" if len(paths) > 10 else names


def pair_up(pictures: list[Path], folder: Path, spellings: Spellings) -> tuple[dict[tuple[str, str], Pair], list[Path]]:
    """The pairs, by their shared path under `folder` and the word for their first side; and the pictures left over."""
    texts = {path: path.relative_to(folder).with_suffix("").as_posix() for path in pictures}
    pairs = {}
    for words in spellings:
        # A path may use the word for something else (turn_left/left.png), or name its side twice (left/left01.png).
        for everywhere in (False, True):
            sides: dict[str, tuple[list[Path], list[Path]]] = defaultdict(lambda: ([], []))
            for path, text in texts.items():
                for pattern, side in _readings(text, words, everywhere):
                    sides[pattern][side].append(path)
            # Where two readings fit, the word nearest the end of the path is the side.
            for pattern in sorted(sides, key=lambda pattern: len(pattern) - pattern.rfind(SIDE)):
                firsts, seconds = sides[pattern]
                if firsts and seconds and all(path in texts for path in firsts + seconds):
                    pairs[pattern, words[0]] = _only(firsts), _only(seconds)
                    del texts[firsts[0]], texts[seconds[0]]
    return pairs, list(texts)


def pairs_across(folders: list[Path], files: list[list[Path]], spellings: Spellings) -> tuple[list[Pair], list[Path]]:
    """The files of two folders whose names are the same, or the same but for the side; and those left over."""
    remaining = [
        {path: path.relative_to(top).with_suffix("").as_posix() for path in paths}
        for top, paths in zip(folders, files, strict=True)
    ]
    pairs = []
    for words in (None, *spellings):
        named: dict[str, tuple[list[Path], list[Path]]] = defaultdict(lambda: ([], []))
        for side, texts in enumerate(remaining):
            for path, text in texts.items():
                for pattern, _ in _readings(text, words, everywhere=True) if words else [(text, side)]:
                    named[pattern][side].append(path)
        for firsts, seconds in named.values():
            if firsts and seconds:
                pairs.append((_only(firsts), _only(seconds)))
                del remaining[0][firsts[0]], remaining[1][seconds[0]]
    return pairs, [*remaining[0], *remaining[1]]


def named_side(path: Path, spellings: Spellings) -> int | None:
    """0 or 1, by the last word in a relative path that names a side."""
    readings = (_readings(path.with_suffix("").as_posix(), words, everywhere=True) for words in spellings)
    return next((side for reading in readings for _, side in reading), None)


def shared_name(pair: Pair, spellings: Spellings) -> str:
    """Two relative paths without their sides and suffixes, or else the first one's. It may be empty."""
    patterns = [pattern for pattern, _ in pair_up(list(pair), Path(), spellings)[0]]
    return without_sides(patterns[0].split("/")) if patterns else pair[0].with_suffix("").as_posix()


def without_sides(parts: list[str]) -> str:
    unmarked = (re.sub(rf"[ _.-]*{SIDE}[ _.-]*", "_", part).strip("_") for part in parts)
    return "/".join(filter(None, unmarked))


def _readings(text: str, words: tuple[str, str], everywhere: bool) -> list[tuple[str, int]]:
    """Each way to read a side in `text`: the text with the side masked, and which side it is."""
    # The capitalised form also counts after a small letter, as in imageLeft or imgL.
    capitals = "|".join(word.capitalize() for word in words)
    side_word = re.compile(rf"(?:(?<![A-Za-z])(?i:{'|'.join(words)})|(?<=[a-z])(?:{capitals}))(?![A-Za-z])")
    found = list(side_word.finditer(text))
    if everywhere:
        return [(side_word.sub(SIDE, text), words.index(word[0].lower())) for word in found[-1:]]
    return [(text[: word.start()] + SIDE + text[word.end() :], words.index(word[0].lower())) for word in found]


def _only(paths: list[Path]) -> Path:
    if len(paths) > 1:
        raise TwinsrError(f"{paths[0]} and {paths[1]} are the same view of one scene: remove one")
    return paths[0]
