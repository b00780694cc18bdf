"""What the folders given to `twinsr dual-lens` mean: which files go together, and where each result goes."""

from pathlib import Path

from twinsr.errors import TwinsrError
from twinsr.images import read_picture, write_pictures
from twinsr.media.folders import list_folder
from twinsr.media.jobs import Job, Views
from twinsr.media.saving import Saving, names_a_file
from twinsr.media.tasks import Plan, Task
from twinsr.pairing import DUAL_LENS, named_side, pair_up, pairs_across

_TELE = 1


def dual_lens_plan(folders: list[Path], output: Path, saving: Saving) -> Plan:
    """From one folder, or a wide and a tele one. A wide frame needs no partner; a tele frame does."""
    top = folders[0]
    listings = [list_folder(folder, output) for folder in folders]
    plan = Plan([], {path: error for listing in listings for path, error in listing.refused.items()})
    for video in (False, True):
        files = [listing.by_kind[video] for listing in listings]
        if len(folders) == 2:
            pairs, unpaired = pairs_across(folders, files, DUAL_LENS)
            wides = set(unpaired) & set(files[0]) - set(files[1])
        else:
            named, unpaired = pair_up(files[0], top, DUAL_LENS)
            pairs = list(named.values())
            wides = {path for path in unpaired if named_side(path.relative_to(top), DUAL_LENS) != _TELE}
        for paths in sorted([*map(list, pairs), *([path] for path in wides)]):
            target = output / paths[0].relative_to(top).with_suffix(saving.suffix_for(paths[0], video))
            plan.tasks.append(Task(paths, [target], video))
        plan.refused.update({path: TwinsrError("it has no wide frame") for path in unpaired if path not in wides})
    if not plan.tasks or names_a_file(output):
        raise TwinsrError(f"{top} must hold wide pictures or videos, and -o must name a folder for them")
    saving.check_suits({task.video for task in plan.tasks})
    return plan


def dual_lens_job(task: Task, scale: int, saving: Saving, bits: int | None) -> Job:
    pictures = [read_picture(path, stretch=not bits) for path in task.sources]

    def store(enlarged: Views) -> None:
        write_pictures({task.targets[0]: pictures[0].enlarged(enlarged[0], scale, bits)}, saving.quality)

    return Job(str(task.sources[0]), [picture.pixels for picture in pictures], store)
