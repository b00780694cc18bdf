"""Matching pictures into pairs by their names, never by their place in a listing."""

import os
import re
from collections import defaultdict
from pathlib import Path

from twinsr.errors import TwinsrError
from twinsr.images import SUFFIXES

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


def pictures_in(folder: Path, skipped: Path | None = None) -> list[Path]:
    """At any depth, but for hidden files and the `skipped` folder."""
    found = []
    for parent, folders, names in os.walk(folder, followlinks=True):
        here = Path(parent)
        closed = {path.resolve() for path in (here, *here.parents, skipped or here)}  # a link back up would never end
        folders[:] = [name for name in folders if not name.startswith(".") and (here / name).resolve() not in closed]
        found += [here / name for name in names if name.lower().endswith(SUFFIXES) and not name.startswith(".")]
    return sorted(found)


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


def pairs_across(first: Path, second: Path, spellings: Spellings, skipped: Path) -> tuple[list[Pair], list[Path]]:
    """Pictures of two folders whose names are the same, or the same but for the side; and those left over."""
    remaining = [
        {path: path.relative_to(top).with_suffix("").as_posix() for path in pictures_in(top, skipped)}
        for top in (first, second)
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
