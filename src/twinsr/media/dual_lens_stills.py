"""What the folders given to `twinsr dual-lens` mean: which files go together, and where each result goes."""

from functools import partial
from pathlib import Path

from twinsr.errors import TwinsrError
from twinsr.images import Picture, read_picture
from twinsr.media.stills import Still
from twinsr.pairing import DUAL_LENS, pair_up, pairs_across, pictures_in


def dual_lens_stills(sources: list[Path], output: Path) -> tuple[list[Still], list[Path]]:
    """From one folder, or a wide and a tele one: the stills, and the tele pictures that lack a wide."""
    folder = sources[0]
    if len(sources) == 2:
        pairs, unpaired = pairs_across(folder, sources[1], DUAL_LENS, output)
    else:
        named, unpaired = pair_up(pictures_in(folder, output), folder, DUAL_LENS)
        pairs = list(named.values())
    # A wide frame needs no partner; a tele frame does.
    alone = [path for path in unpaired if path.is_relative_to(folder) and "tele" not in path.stem.lower()]
    stills = [
        Still(paths, [output / paths[0].relative_to(folder).with_suffix(".png")], partial(_read_all, paths))
        for paths in sorted([*map(list, pairs), *([path] for path in alone)])
    ]
    if not stills or output.suffix.lower() == ".png":
        raise TwinsrError(f"{folder} must hold wide pictures, and -o must name a folder for them")
    return stills, sorted(set(unpaired) - set(alone))


def _read_all(paths: list[Path]) -> list[Picture]:
    return list(map(read_picture, paths))
