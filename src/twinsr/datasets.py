"""Finding the stereo pairs in a folder, by their names."""

import logging
import os
import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from twinsr.errors import TwinsrError
from twinsr.images import SUFFIXES, read_rgb, size_of
from twinsr.resize import crop_to_multiple, reduce_bicubic

log = logging.getLogger(__name__)

LAYOUTS = "left/NAME.png and right/NAME.png, SCENE/left.png and right.png, NAME_L.png and NAME_R.png, or SCENE/hr0.png"

# Each spelling of (left, right), surest first. A word counts only where no letter touches it.
_SPELLINGS = (
    ("left", "right"),
    ("hr0", "hr1"),
    ("lr0", "lr1"),
    ("im0", "im1"),
    ("cam0", "cam1"),
    ("image_2", "image_3"),
    ("image_02", "image_03"),
    ("l", "r"),
)
_LOW_FOLDER = re.compile(r"lr(?:[_-]?x(\d))?")
_HIGH_FOLDER = "hr"

Pair = tuple[Path, Path]


@dataclass(frozen=True)
class Scene:
    name: str
    high: Pair
    low: Pair | None = None
    """The set's own reduced pair at the scale asked for, where it has one."""

    def read_truth(self, scale: int) -> np.ndarray:
        """2xHxWx3, cut to multiples of `scale`."""
        truth = np.stack([crop_to_multiple(view, scale) for view in read_pair(self.high)])
        if not truth.size:
            raise TwinsrError(f"{self.high[0]} is too small to reduce {scale} times: remove it")
        return truth

    def read(self, scale: int) -> tuple[np.ndarray, np.ndarray]:
        """(input, truth). Without given inputs, they are made as the papers made theirs."""
        truth = self.read_truth(scale)
        if self.low is None:
            return np.stack([reduce_bicubic(view, scale) for view in truth]), truth
        low = read_pair(self.low)
        if (low.shape[1] * scale, low.shape[2] * scale) != truth.shape[1:3]:
            raise TwinsrError(
                f"{self.low[0]} is {size_of(low[0])}, which is not 1/{scale} of {self.high[0]}: replace or remove it"
            )
        return low, truth


def read_pair(pair: Pair) -> np.ndarray:
    left, right = map(read_rgb, pair)
    if left.shape != right.shape:
        raise TwinsrError(f"{pair[0]} is {size_of(left)} but {pair[1]} is {size_of(right)}: views must be one size")
    return np.stack([left, right])


def find_scenes(folder: Path, scale: int) -> list[Scene]:
    """Every pair under `folder`, by name. Pairs under `lr_x4/`, or named `lr0` and `lr1`, are given inputs."""
    if not folder.is_dir():
        raise TwinsrError(f"{folder} is not a folder: give one that holds {LAYOUTS}")
    high: dict[str, Pair] = {}
    low: dict[str, Pair] = {}
    for (pattern, spelling), pair in _pairs(folder).items():
        *parents, stem = pattern.split("/")
        reduced = [found for part in parents if (found := _LOW_FOLDER.fullmatch(part.lower()))]
        if any(found[1] and int(found[1]) != scale for found in reduced):
            continue
        kept = [part for part in parents if part.lower() != _HIGH_FOLDER and not _LOW_FOLDER.fullmatch(part.lower())]
        name = "/".join(filter(None, (re.sub(r"[ _.-]*\0[ _.-]*", "_", part).strip("_") for part in (*kept, stem))))
        found_so_far = low if reduced or spelling == "lr0" else high
        if name in found_so_far:
            raise TwinsrError(f"{pair[0]} and {found_so_far[name][0]} are both scene '{name}': rename or remove one")
        found_so_far[name] = pair
    if not high:
        raise TwinsrError(f"{folder} holds no full-size stereo pairs: expected {LAYOUTS}")
    return [Scene(name or folder.resolve().name, high[name], low.get(name)) for name in sorted(high)]


def _pairs(folder: Path) -> dict[tuple[str, str], Pair]:
    """Pairs, keyed by their shared path (with NUL where it names the side) and by the spelling used."""
    pictures = _pictures(folder)
    unpaired = set(pictures)
    pairs = {}
    for words in _SPELLINGS:
        # The capitalised form also counts after a small letter, as in imageLeft or imgL.
        capitals = "|".join(word.capitalize() for word in words)
        side_word = re.compile(rf"(?:(?<![A-Za-z])(?i:{'|'.join(words)})|(?<=[a-z])(?:{capitals}))(?![A-Za-z])")
        # A path may name its side twice (left/left01.png), or use the word for something else (turn_left/left.png).
        for everywhere in (False, True):
            sides: dict[str, tuple[list[Path], list[Path]]] = defaultdict(lambda: ([], []))
            for path in sorted(unpaired):
                text = path.relative_to(folder).with_suffix("").as_posix()
                for found in reversed(list(side_word.finditer(text))):
                    masked = side_word.sub("\0", text) if everywhere else f"{text[: found.start()]}\0{text[found.end() :]}"
                    sides[masked][words.index(found[0].lower())].append(path)
                    if everywhere:
                        break
            # Where two readings fit, the word nearest the end of the path is the side.
            for pattern, (lefts, rights) in sorted(sides.items(), key=lambda item: len(item[0]) - item[0].rfind("\0")):
                if lefts and rights and unpaired.issuperset(lefts + rights):
                    if len(lefts + rights) > 2:
                        first, second = max(lefts, rights, key=len)[:2]
                        raise TwinsrError(f"{first} and {second} are the same view of one scene: remove one")
                    pairs[pattern, words[0]] = lefts[0], rights[0]
                    unpaired -= {*lefts, *rights}
    if pairs and unpaired:
        names = ", ".join(repr(str(path.relative_to(folder))) for path in sorted(unpaired)[:10])
        log.warning("left out %d pictures with no other view: %s", len(unpaired), names + ", ..." * (len(unpaired) > 10))
    return pairs


def _pictures(folder: Path) -> list[Path]:
    found = []
    for parent, folders, names in os.walk(folder, followlinks=True):
        here = Path(parent)
        above = {path.resolve() for path in (here, *here.parents)}  # a link back up would never end
        folders[:] = [name for name in folders if not name.startswith(".") and (here / name).resolve() not in above]
        found += [here / name for name in names if name.lower().endswith(SUFFIXES) and not name.startswith(".")]
    return found
