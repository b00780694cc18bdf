"""A folder of another method's outputs, matched to a data set's scenes by name."""

import re
from collections import defaultdict
from pathlib import Path
from typing import TypeVar

import numpy as np

from twinsr.description import Size, size_of
from twinsr.errors import TwinsrError
from twinsr.images import read_rgb
from twinsr.pairing import STEREO, pair_up, pictures_in, without_sides

Files = TypeVar("Files", bound=tuple[Path, ...])


def stereo_outputs(folder: Path, scenes: list[str]) -> dict[str, tuple[Path, Path]]:
    pairs = pair_up(pictures_in(folder), folder, STEREO)[0]
    named = [(without_sides(pattern.split("/")), pair) for (pattern, _), pair in pairs.items()]
    return _by_scene(named, scenes, folder, "NAME_L.png and NAME_R.png, or left/NAME.png and right/NAME.png")


def single_outputs(folder: Path, scenes: list[str]) -> dict[str, tuple[Path]]:
    named = [(path.relative_to(folder).with_suffix("").as_posix(), (path,)) for path in pictures_in(folder)]
    return _by_scene(named, scenes, folder, "NAME.png")


def read_output(path: Path, size: Size, scale: int) -> np.ndarray:
    """`size` is the truth's, once cut to multiples of `scale`. An output of the uncut size is cut in the same way."""
    picture = read_rgb(path)
    if not all(0 <= side - wanted < scale for side, wanted in zip(size_of(picture), size, strict=True)):
        raise TwinsrError(f"{path} is {size_of(picture)}, and its truth is {size} at x{scale}: check it and --scale")
    return picture[: size.height, : size.width]


def _by_scene(outputs: list[tuple[str, Files]], scenes: list[str], folder: Path, layout: str) -> dict[str, Files]:
    """Other programs add words to a name, so an output belongs to the longest scene name among its words."""
    by_words = {_words(scene): scene for scene in scenes}
    candidates: dict[str, list[tuple[bool, Files]]] = defaultdict(list)
    for name, files in outputs:
        words = _words(name)
        runs = [words[start:stop] for start in range(len(words)) for stop in range(start + 1, len(words) + 1)]
        found = [by_words[run] for run in sorted(runs, key=len, reverse=True) if run in by_words]
        if name in scenes:
            candidates[name].append((True, files))
        elif found or len(scenes) == len(outputs) == 1:
            candidates[(found or scenes)[0]].append((False, files))
    if missing := [scene for scene in scenes if scene not in candidates]:
        raise TwinsrError(
            f"{folder} has no output for {len(missing)} of {len(scenes)} scenes, such as '{missing[0]}': name them "
            f"{layout}"
        )
    chosen = {}
    for scene, listed in candidates.items():
        first, *others = [files for is_exact, files in listed if is_exact] or [files for _, files in listed]
        if others:
            raise TwinsrError(f"{first[0]} and {others[0][0]} both fit scene '{scene}': give one method's folder")
        chosen[scene] = first
    return chosen


def _words(name: str) -> tuple[str, ...]:
    return tuple(re.findall(r"[^\W_]+", name.lower()))
