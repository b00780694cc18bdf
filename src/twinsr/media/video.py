"""Videos through an upscaler."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import chain
from pathlib import Path

from twinsr.errors import TwinsrError
from twinsr.media.jobs import Enlarge, Failure, Job, Views, refuse_if_any_failed, run_jobs
from twinsr.media.packing import Packing, left_first, packed
from twinsr.media.saving import Saving
from twinsr.media.stereo_video import Step, StereoVideo, in_step
from twinsr.media.tasks import Task
from twinsr.media.video_frames import Frame, Style
from twinsr.media.video_reading import Track
from twinsr.media.video_writing import video_writer
from twinsr.runtime.layouts import Layout

Write = Callable[[list[Frame]], None]


def upscale_stereo_video(
    video: StereoVideo, targets: list[Path], enlarge: Enlarge, packing: Packing | None, saving: Saving
) -> None:
    with stereo_writer(targets, video.styles, video.layout, packing, saving) as write:
        counts = run_steps(video.steps(), enlarge, write, video.tracks[0].count)
    refuse_if_any_failed(*counts)


def upscale_wide_video(task: Task, enlarge: Enlarge, saving: Saving) -> None:
    """From the wide video, and any tele one."""
    tracks = list(map(Track, task.sources))
    with video_writer(task.targets[0], tracks[0].style._replace(rgb=True), saving) as writer:
        counts = run_steps(in_step(tracks, rgb=True), enlarge, lambda frames: writer.write(frames[0]), tracks[0].count)
    refuse_if_any_failed(*counts)


@contextmanager
def stereo_writer(
    targets: list[Path], styles: list[Style], layout: Layout | None, packing: Packing | None, saving: Saving
) -> Iterator[Write]:
    """A file for each view, with the timing and sound of the source in the same place; or one file for both."""
    with ExitStack() as stack:
        if len(targets) == 2:
            writers = [stack.enter_context(video_writer(*each, saving)) for each in zip(targets, styles, strict=True)]

            def write_each(frames: list[Frame]) -> None:
                for writer, frame in zip(writers, frames, strict=True):
                    writer.write(frame)

            yield write_each
        else:
            # Only Matroska can say that the right view comes first.
            chosen = packing or (layout if layout and targets[0].suffix.lower() == ".mkv" else left_first(layout))
            both = stack.enter_context(
                video_writer(targets[0], styles[0], saving, None if chosen == "anaglyph" else chosen)
            )
            yield lambda frames: both.write(frames[0]._replace(pixels=packed([f.pixels for f in frames], chosen)))


def run_steps(
    steps: Iterable[Step], enlarge: Enlarge, write: Write, total: int | None, live: bool = False
) -> tuple[int, int]:
    """(done, failed)"""

    def store(frames: list[Frame], enlarged: Views) -> None:
        write([frame._replace(pixels=pixels) for frame, pixels in zip(frames, enlarged, strict=False)])

    def job(step: Step) -> Job | Failure:
        if isinstance(step, TwinsrError):
            return Failure("part of the video", step)
        return Job(f"the frame at {float(step[0].time):.2f} s", [frame.pixels for frame in step], partial(store, step))

    jobs: Iterator[Job | Failure] = map(job, steps)
    # What is wrong with the first frame (its size, its rig, the encoder) is wrong with all, so that stops the run.
    first, started = next(jobs, None), 0
    if isinstance(first, Job):
        first.store(enlarge(first.views))
        started = 1
    elif first:
        jobs = chain([first], jobs)
    done, failed = run_jobs(jobs, enlarge, total and total - started, live, one_output=True)
    return started + done, failed
