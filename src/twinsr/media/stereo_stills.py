"""What the paths given to `twinsr stereo` mean: which files are pairs, and where each result goes."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from twinsr.datasets import LAYOUTS
from twinsr.description import size_of
from twinsr.errors import TwinsrError
from twinsr.images import Picture, read_picture, read_views
from twinsr.media.stills import Still
from twinsr.pairing import STEREO, pair_up, pairs_across, pictures_in
from twinsr.runtime.layouts import Layout, find_layout, split_views

_SIDES = ("left", "right")


def stereo_stills(
    left: Path, right: Path | None, output: Path, layout: Layout | None
) -> tuple[list[Still], list[Path]]:
    """The stills, and the files that lack a partner."""
    if right is None and not left.is_dir():
        return [_one_file(left, output, layout)], []
    if right is not None and not (left.is_dir() or right.is_dir()):
        return [_two_files(left, right, [output] * 2)], []
    if right is None:
        named, singles = pair_up(pictures_in(left, output), left, () if layout else STEREO)
        pairs = sorted(named.values())
        stills = [_two_files(*pair, [output / path.parent.relative_to(left) for path in pair]) for pair in pairs]
        # Beside named pairs, a lone PNG has lost its partner; in a folder of none, it may hold both views.
        whole = [path for path in singles if not pairs or path.suffix.lower() in (".mpo", ".jps", ".heic", ".heif")]
        stills += [_one_file(path, output / path.parent.relative_to(left), layout) for path in whole]
        unpaired = sorted(set(singles) - set(whole))
    elif left.is_dir() and right.is_dir():
        pairs, unpaired = pairs_across(left, right, STEREO, output)
        folders = [output / pair[0].parent.relative_to(left) for pair in pairs]
        stills = [_two_files(*pair, [folder] * 2) for pair, folder in zip(pairs, folders, strict=True)]
    else:
        raise TwinsrError(f"of {left} and {right}, only one is a folder: give two files or two folders")
    if not stills:
        raise TwinsrError(f"there are no stereo pairs in {left}: expected {LAYOUTS}")
    return stills, unpaired


def _two_files(left: Path, right: Path, folders: list[Path]) -> Still:
    targets = [folder / f"{view.stem}.png" for folder, view in zip(folders, (left, right), strict=True)]
    if str(targets[0]).casefold() == str(targets[1]).casefold():
        targets = [target.parent / side / target.name for target, side in zip(targets, _SIDES, strict=True)]
    return Still([left, right], targets, partial(_read_two, left, right))


def _one_file(path: Path, folder: Path, layout: Layout | None) -> Still:
    return Still([path], [folder / f"{path.stem}_{side}.png" for side in _SIDES], partial(_read_one, path, layout))


def _read_two(left: Path, right: Path) -> list[Picture]:
    pictures = [read_picture(left), read_picture(right)]
    sizes = [size_of(picture.pixels) for picture in pictures]
    if sizes[0] != sizes[1]:
        raise TwinsrError(f"{left} is {sizes[0]} but {right} is {sizes[1]}: give two views of one size")
    return pictures


def _read_one(path: Path, layout: Layout | None) -> list[Picture]:
    pictures = read_views(path)
    if len(pictures) == 2:
        return pictures
    layout = layout or ("cross-eyed" if path.suffix.lower() == ".jps" else find_layout(pictures[0].pixels, path))
    return [replace(pictures[0], pixels=view) for view in split_views(pictures[0].pixels, layout)]
