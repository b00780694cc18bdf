"""What the paths given to `twinsr stereo` mean: which files are pairs, and where each result goes."""

from pathlib import Path

from twinsr.datasets import LAYOUTS
from twinsr.errors import TwinsrError
from twinsr.media.folders import list_folder
from twinsr.media.names import is_video
from twinsr.media.saving import Saving, names_a_file
from twinsr.media.tasks import Plan, Task
from twinsr.pairing import STEREO, Pair, named_side, pair_up, pairs_across, shared_name

_SIDES = ("left", "right")
_STEREO_SUFFIXES = (".mpo", ".jps", ".pns")


def stereo_plan(paths: list[Path], output: Path, saving: Saving, each_whole: bool = False, pack: bool = False) -> Plan:
    """
    Args:
        each_whole: Every file of a folder holds both views, whatever its name.
        pack: Both views go into one file, even where neither -o nor the format asks for that.
    """
    if any(path.is_dir() for path in paths):
        if names_a_file(output):
            raise TwinsrError(f"a folder's results need a folder: give one with -o, and --format {output.suffix[1:]}")
        plan = _folder_plan(paths, Namer(output, saving, pack), each_whole)
    else:
        kinds = {is_video(path) for path in paths}
        if len(kinds) > 1:
            raise TwinsrError(f"of {paths[0]} and {paths[1]}, only one is a video: give two videos or two pictures")
        video = kinds.pop()
        plan = Plan([Task(paths, Namer(output, saving, pack).targets([Path(p.name) for p in paths], video), video)], {})
    saving.check_suits({task.video for task in plan.tasks})
    return plan


class Namer:
    def __init__(self, output: Path, saving: Saving, pack: bool) -> None:
        self.output, self._saving, self._pack = output, saving, pack

    def targets(self, names: list[Path], video: bool) -> list[Path]:
        """For one or two inputs, given by their paths under the folder that the user named."""
        saving, output = self._saving, self.output
        if names_a_file(output):
            saving.check_file(output, video)
            return [output]
        suffixes = [saving.suffix_for(name, video) for name in names]
        pack = self._pack or saving.asked_suffix(video)
        if len(names) == 1:
            if pack or video or saving.keeps_format:
                return [output / names[0].with_suffix(suffixes[0])]
            return [output / names[0].with_name(f"{names[0].stem}_{side}.png") for side in _SIDES]
        if pack:
            return [output / f"{shared_name((names[0], names[1]), STEREO) or 'stereo'}{suffixes[0]}"]
        targets = [output / name.with_suffix(suffix) for name, suffix in zip(names, suffixes, strict=True)]
        if str(targets[0]).casefold() == str(targets[1]).casefold():
            return [target.parent / side / target.name for target, side in zip(targets, _SIDES, strict=True)]
        return targets


def _folder_plan(folders: list[Path], namer: Namer, each_whole: bool) -> Plan:
    if not all(folder.is_dir() for folder in folders):
        raise TwinsrError(f"of {folders[0]} and {folders[1]}, only one is a folder: give two files or two folders")
    top = folders[0]
    listings = [list_folder(folder, namer.output) for folder in folders]
    plan = Plan([], {path: error for listing in listings for path, error in listing.refused.items()})
    for video in (False, True):
        files = [listing.by_kind[video] for listing in listings]
        whole: list[Path] = []
        if len(folders) == 2:
            pairs, lone = pairs_across(folders, files, STEREO)
            names = [[(first := left.relative_to(top)), first.with_name(right.name)] for left, right in pairs]
        else:
            pairs, whole, lone = _sorted_out(files[0], top, each_whole)
            names = [[path.relative_to(top) for path in pair] for pair in pairs]
        for sources, named in zip([*pairs, *zip(whole)], [*names, *([p.relative_to(top)] for p in whole)], strict=True):
            plan.tasks.append(Task(list(sources), namer.targets(named, video), video))
        plan.refused.update({path: TwinsrError("it has no other view") for path in lone})
    if not plan.tasks and not any(listing.refused for listing in listings):
        raise TwinsrError(f"there are no stereo pairs in {top}: expected {LAYOUTS}")
    return plan


def _sorted_out(files: list[Path], folder: Path, each_whole: bool) -> tuple[list[Pair], list[Path], list[Path]]:
    """The pairs, the files that may hold both views, and those that have lost their partner."""
    whole = [path for path in files if each_whole or path.suffix.lower() in _STEREO_SUFFIXES]
    pairs, singles = pair_up(sorted(set(files) - set(whole)), folder, STEREO)
    lone = [path for path in singles if pairs and named_side(path.relative_to(folder), STEREO) is not None]
    return sorted(pairs.values()), sorted({*whole, *singles} - set(lone)), lone
