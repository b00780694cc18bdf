"""Data sets: the scenes in a folder, with their given inputs."""

import logging
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from twinsr.description import size_of
from twinsr.errors import TwinsrError
from twinsr.images import read_rgb
from twinsr.pairing import DUAL_LENS, STEREO, Pair, pair_up, pictures_in, some_names, without_sides
from twinsr.resize import crop_to_multiple, reduce_bicubic

log = logging.getLogger(__name__)

LAYOUTS = "left/NAME.png and right/NAME.png, SCENE/left.png and right.png, NAME_L.png and NAME_R.png, or SCENE/hr0.png"

_LOW_FOLDER = re.compile(r"lr(?:[_-]?x(\d))?")
_HIGH_FOLDER = "hr"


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
    pairs, unpaired = pair_up(pictures_in(folder), folder, STEREO)
    for (pattern, spelling), pair in pairs.items():
        *parents, stem = pattern.split("/")
        reduced = [found for part in parents if (found := _LOW_FOLDER.fullmatch(part.lower()))]
        if any(found[1] and int(found[1]) != scale for found in reduced):
            continue
        kept = [part for part in parents if part.lower() != _HIGH_FOLDER and not _LOW_FOLDER.fullmatch(part.lower())]
        name = without_sides([*kept, stem])
        found_so_far = low if reduced or spelling == "lr0" else high
        if name in found_so_far:
            raise TwinsrError(f"{pair[0]} and {found_so_far[name][0]} are both scene '{name}': rename or remove one")
        found_so_far[name] = pair
    if not high:
        raise TwinsrError(f"{folder} holds no full-size stereo pairs: expected {LAYOUTS}")
    _warn_of(unpaired, folder)
    return [Scene(name or folder.resolve().name, high[name], low.get(name)) for name in sorted(high)]


def find_dual_lens_shots(folder: Path) -> dict[str, Pair]:
    """Every (wide, tele) pair under `folder`, by name."""
    pairs, unpaired = pair_up(pictures_in(folder), folder, DUAL_LENS)
    if not pairs:
        raise TwinsrError(f"{folder} holds no dual-lens pairs: expected NAME/wide.png and tele.png, or NAME_wide.png")
    _warn_of([path for path in unpaired if "truth" not in path.name.lower()], folder)
    shots = {
        without_sides(pattern.split("/")) or folder.resolve().name: pair for (pattern, _), pair in sorted(pairs.items())
    }
    if len(shots) < len(pairs):
        raise TwinsrError(f"two pairs in {folder} have one name: rename one")
    return shots


def holds_dual_lens_shots(folder: Path) -> bool:
    return bool(pair_up(pictures_in(folder), folder, DUAL_LENS)[0])


def _warn_of(unpaired: list[Path], folder: Path) -> None:
    if unpaired:
        log.warning("left out %d pictures with no other view: %s", len(unpaired), some_names(unpaired, folder))
