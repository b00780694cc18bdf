"""Live cameras through an upscaler, to a recording or a GStreamer pipeline."""

import os
import queue
import signal
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, suppress
from fractions import Fraction
from itertools import chain, count, islice, tee
from pathlib import Path

import cv2

from twinsr.errors import TwinsrError
from twinsr.images import swap_red_and_blue
from twinsr.media.jobs import Enlarge, refuse_if_any_failed
from twinsr.media.packing import Packing, left_first, packed
from twinsr.media.saving import Saving
from twinsr.media.sink import Sink
from twinsr.media.stereo_video import Step, search_layout, split_step
from twinsr.media.video import run_steps, stereo_writer
from twinsr.media.video_frames import Frame, Style
from twinsr.runtime.layouts import Layout
from twinsr.signals import on_signals

_POLL_SECONDS, _RELEASE_SECONDS = 0.1, 2
_FRAMES_TO_SETTLE = 60


class Cameras:
    """Read on a thread of their own, so that a camera that stalls cannot hold up the end of a recording."""

    def __init__(self, sources: list[str]) -> None:
        """Sources are what OpenCV's VideoCapture takes: an index, a device or a GStreamer pipeline."""
        self.name, self.live = sources[0], not files_among(sources)
        self._cameras = [cv2.VideoCapture(int(source) if source.isdecimal() else source) for source in sources]
        for source, camera in zip(sources, self._cameras, strict=True):
            if not camera.isOpened():
                raise TwinsrError(
                    f"OpenCV cannot open '{source}': check the device, and that it was built with GStreamer"
                )
        self.count = len(sources)
        self.rate = Fraction(max(self._cameras[0].get(cv2.CAP_PROP_FPS), 0) or 30).limit_denominator(1001)
        self._read: queue.Queue[Step] = queue.Queue(1)
        self.stopped = False
        self._thread = threading.Thread(target=self._grab, name="twinsr-camera", daemon=True)
        self._thread.start()

    def __iter__(self) -> Iterator[Step]:
        while not self.stopped and (self._thread.is_alive() or not self._read.empty()):
            with suppress(queue.Empty):
                yield self._read.get(timeout=_POLL_SECONDS)

    def stop(self) -> None:
        self.stopped = True

    def close(self) -> None:
        self.stop()
        self._thread.join(_RELEASE_SECONDS)

    def _grab(self) -> None:
        started = time.monotonic()
        for index in count():
            if self.stopped or not all([camera.grab() for camera in self._cameras]):  # noqa: C419 - all, to keep in step
                break
            stamp = Fraction(time.monotonic() - started) if self.live else index / self.rate
            read = [camera.retrieve() for camera in self._cameras]
            frames = [Frame(swap_red_and_blue(pixels), stamp) for ok, pixels in read if ok]
            self._hand_over(frames if len(frames) == self.count else TwinsrError("a camera gave no picture"))
        for camera in self._cameras:
            camera.release()

    def _hand_over(self, step: Step) -> None:
        while not self.stopped:
            with suppress(queue.Full):
                return self._read.put(step, timeout=_POLL_SECONDS)
        return None


def files_among(sources: Iterable[str]) -> list[Path]:
    return [Path(source) for source in sources if os.path.isfile(source)]  # noqa: PTH113 - a long pipeline is no error


def upscale_cameras(
    sources: list[str],
    targets: list[Path],
    sink: Sink | None,
    enlarge: Enlarge,
    *,
    frames: int | None,
    layout: Layout | None,
    packing: Packing | None,
    saving: Saving,
) -> None:
    """Until Ctrl-C, SIGTERM or the end of the source, each of which saves the recording."""
    with ExitStack() as stack:
        cameras = stack.enter_context(closing(Cameras(sources)))
        stack.enter_context(on_signals(cameras.stop, signal.SIGINT, signal.SIGTERM))
        steps: Iterator[Step] = islice(cameras, frames)
        if cameras.count == 1:
            layout, steps = (layout, steps) if layout else _layout_of(steps, cameras.name)
            steps = (split_step(step, layout) for step in steps)
        styles = [Style(cameras.rate, Fraction(1, 90_000))] * 2
        record = stack.enter_context(stereo_writer(targets, styles, layout, packing, saving)) if targets else None
        if sink:
            stack.callback(sink.close)

        def write(views: list[Frame]) -> None:
            if record:
                record(views)
            if sink:
                both = packed([view.pixels for view in views], packing or left_first(layout))
                sink.write(both, float(cameras.rate), cameras.live)

        counts = run_steps(steps, enlarge, write, frames, cameras.live)
    refuse_if_any_failed(*counts)


def _layout_of(steps: Iterator[Step], name: str) -> tuple[Layout, Iterator[Step]]:
    """The layout, once the exposure has settled; and all the steps, with those that were looked at."""
    looked_at, kept = tee(islice(steps, _FRAMES_TO_SETTLE))
    layout = search_layout((step[0].pixels for step in looked_at if isinstance(step, list)), name)
    return layout, chain(kept, steps)
