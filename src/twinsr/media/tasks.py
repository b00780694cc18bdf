"""What a command has to do, checked as a whole before any of it is done."""

import logging
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from twinsr.console import printable
from twinsr.errors import TwinsrError
from twinsr.files import check_output, refuse_overwriting
from twinsr.images import is_marked_picture
from twinsr.media.jobs import Enlarge, Failure, Job, refuse_if_any_failed, run_jobs
from twinsr.media.names import WRITTEN_VIDEO_SUFFIXES

log = logging.getLogger(__name__)


class Task(NamedTuple):
    sources: list[Path]
    targets: list[Path]
    video: bool = False


class Plan(NamedTuple):
    tasks: list[Task]
    refused: dict[Path, TwinsrError]
    """What a folder holds that cannot be done."""


def check_targets(tasks: list[Task], overwrite: bool) -> None:
    """No output may replace an input, another output (even where the disk ignores case), or someone else's file."""
    writers: dict[str, Task] = {}
    for task in tasks:
        for target in task.targets:
            check_output(target, target.suffix.lower())
            if (key := str(target).casefold()) in writers:
                first = writers[key].sources[0]
                raise TwinsrError(f"{first} and {task.sources[0]} would both be written to {target}: rename one")
            writers[key] = task
    targets = [path for task in tasks for path in task.targets]
    refuse_overwriting([path for task in tasks for path in task.sources], targets)
    if not overwrite:
        refuse_replacing(targets)


def refuse_replacing(targets: Iterable[Path], is_ours: Callable[[Path], bool] | None = None) -> None:
    """Stop before a file that twinsr did not write would be replaced. By default they are pictures and videos."""
    for target in targets:
        if target.exists() and not (is_ours or _is_marked)(target):
            raise TwinsrError(
                f"{target} is not marked as twinsr's own: choose another -o, or replace it with --overwrite"
            )


def run_plan(
    plan: Plan, still: Callable[[Task], Job], enlarge: Enlarge, video: Callable[[Task], None], alone: bool
) -> None:
    """A task that fails is named and the rest go on, unless it is `alone`: the one thing that the user named."""
    if alone and plan.tasks[0].video:
        return video(plan.tasks[0])
    if alone:
        job = still(plan.tasks[0])
        return job.store(enlarge(job.views))

    def jobs() -> Iterator[Job | Failure]:
        yield from (Failure(str(path), error) for path, error in plan.refused.items())
        for task in stills:
            try:
                yield still(task)
            except TwinsrError as error:
                yield Failure(str(task.sources[0]), error)

    stills = [task for task in plan.tasks if not task.video]
    done, failed = run_jobs(jobs(), enlarge, len(stills) + len(plan.refused))
    for task in plan.tasks:
        if task.video:
            try:
                video(task)
                done += 1
            except TwinsrError as error:
                failed += 1
                log.error("%s", printable(f"{task.sources[0]}: {error}"))
    return refuse_if_any_failed(done, failed)


def _is_marked(path: Path) -> bool:
    if path.suffix.lower() not in WRITTEN_VIDEO_SUFFIXES:
        return is_marked_picture(path)
    from twinsr.media.video_writing import is_marked_video  # FFmpeg is slow to load

    return is_marked_video(path)
