"""Videos and cameras through an upscaler."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from fractions import Fraction
from functools import partial
from itertools import chain, count, islice
from pathlib import Path

import cv2

from twinsr.errors import TwinsrError
from twinsr.files import refuse_overwriting
from twinsr.images import swap_red_and_blue
from twinsr.media.jobs import Enlarge, Job, Views, refuse_if_any_failed, run_jobs
from twinsr.media.video_files import Frame, Style, VideoReader, VideoWriter, video_writer

Step = list[Frame] | TwinsrError
"""One frame from each source."""


def upscale_videos(sources: list[Path], targets: list[Path], enlarge: Enlarge) -> None:
    """Each target takes its timing and audio from the source in the same place."""
    refuse_overwriting(sources, targets)
    readers = list(map(VideoReader, sources))
    _run(_in_step(readers), [reader.style for reader in readers], targets, enlarge, readers[0].count, live=False)


def upscale_cameras(sources: list[str], targets: list[Path], enlarge: Enlarge, frames: int | None) -> None:
    """Sources are what OpenCV's VideoCapture takes: an index, a device or a GStreamer pipeline. Ctrl-C ends well."""
    if taken := [target for target in targets if target.exists()]:
        raise TwinsrError(f"{taken[0]} holds an earlier recording: move it, or choose another -o")
    with ExitStack() as stack:
        cameras = [cv2.VideoCapture(int(source) if source.isdecimal() else source) for source in sources]
        for source, camera in zip(sources, cameras, strict=True):
            stack.callback(camera.release)
            if not camera.isOpened():
                raise TwinsrError(
                    f"OpenCV cannot open '{source}': check the device, and that it was built with GStreamer"
                )
        rate = Fraction(max(cameras[0].get(cv2.CAP_PROP_FPS), 0) or 30).limit_denominator(1001)
        live = not Path(sources[0]).is_file()
        started = time.monotonic()

        def steps() -> Iterator[Step]:
            for index in count():
                if not all([camera.grab() for camera in cameras]):  # noqa: C419 - grab all first, to keep them in step
                    return
                stamp = Fraction(time.monotonic() - started) if live else index / rate
                read = [camera.retrieve() for camera in cameras]
                frames = [Frame(swap_red_and_blue(pixels), stamp) for ok, pixels in read if ok]
                yield frames if len(frames) == len(cameras) else TwinsrError("a camera gave no picture")

        _run(islice(steps(), frames), [Style(rate, Fraction(1, 90_000))] * len(targets), targets, enlarge, frames, live)


def _in_step(readers: list[VideoReader]) -> Iterator[Step]:
    """Frames are paired by their time from each video's start, so a frame that one lacks shifts nothing."""
    streams = [iter(reader) for reader in readers]
    tolerance = 1 / (2 * max(reader.style.rate for reader in readers))
    heads: list[Frame | None] = [None] * len(streams)
    starts: dict[int, Fraction] = {}
    while True:
        for index, stream in enumerate(streams):
            while heads[index] is None and (item := next(stream, None)) is not None:
                if isinstance(item, TwinsrError):
                    yield item
                else:
                    heads[index] = item
                    starts.setdefault(index, item.time)
        times = {index: head.time - starts[index] for index, head in enumerate(heads) if head}
        if not times:
            return
        due = [index for index, at in times.items() if at - min(times.values()) <= tolerance]
        if len(due) == len(streams):
            yield [head for head in heads if head]
        else:
            yield TwinsrError(
                f"{readers[due[0]].path} has a frame at {float(times[due[0]]):.2f} s, and the other video none"
            )
        for index in due:
            heads[index] = None


def _run(
    steps: Iterable[Step], styles: list[Style], targets: list[Path], enlarge: Enlarge, total: int | None, live: bool
) -> None:
    def store(writers: list[VideoWriter], frames: list[Frame], enlarged: Views) -> None:
        for writer, frame, pixels in zip(writers, frames, enlarged, strict=False):
            writer.write(frame._replace(pixels=pixels))

    def jobs(write: Callable[[list[Frame], Views], None], rest: Iterable[Step]) -> Iterator[Job]:
        for step in rest:
            if isinstance(step, TwinsrError):
                yield Job("a frame", step)
            else:
                yield Job(
                    f"the frame at {float(step[0].time):.2f} s", [frame.pixels for frame in step], partial(write, step)
                )

    counts = (0, 0)
    with ExitStack() as stack:
        writers = [stack.enter_context(video_writer(*pair)) for pair in zip(targets, styles, strict=False)]
        write, rest = partial(store, writers), iter(steps)
        # What is wrong with the first frame (its size, its layout, its rig) is wrong with all, so that stops the run.
        first = next(rest, None)
        if isinstance(first, list):
            write(first, enlarge([frame.pixels for frame in first]))
            total = total and total - 1
        with suppress(*[KeyboardInterrupt] * live):
            counts = run_jobs(
                jobs(write, chain([first] if isinstance(first, TwinsrError) else [], rest)), enlarge, total, live
            )
    refuse_if_any_failed(counts[0] + isinstance(first, list), counts[1])
