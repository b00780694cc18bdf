"""Running an upscaler beside a camera loop, in constant memory."""

import os
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import CancelledError, Future
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from twinsr.errors import TwinsrError
from twinsr.runtime.stereo import StereoUpscaler

_LATENCIES_KEPT = 1000


@dataclass(frozen=True)
class Counters:
    submitted: int
    completed: int
    dropped: int
    failed: int
    p50_ms: float
    """From `submit` to the result, over the last 1,000 frames; NaN before the first."""
    p95_ms: float
    p99_ms: float


class Tagged(NamedTuple):
    """Frames or their result, with something of the caller's that stays with them, such as a timestamp."""

    tag: Any
    value: Any


_NO_TAG = object()


class _Job(NamedTuple):
    future: Future
    tag: Any
    frames: list[Any]
    options: dict[str, Any]
    since: float


class Stream:
    def __init__(
        self, upscale: Callable[..., Any], depth: int = 2, when_full: Literal["wait", "drop"] = "wait"
    ) -> None:
        """Calls `upscale` on a thread of its own, in the order of submission.

        Args:
            upscale: A StereoUpscaler, its `packed`, a DualLensUpscaler, or any function. An upscaler's frames are
                taken as one sequence.
            depth: How many frames may wait.
            when_full: 'wait' blocks `submit`. 'drop' cancels the oldest waiting frame, which keeps latency low.
        """
        if depth < 1 or when_full not in ("wait", "drop"):
            raise TwinsrError("a stream needs a depth of at least 1, and when_full 'wait' or 'drop'")
        self._upscale, self._depth, self._drops = _in_sequence(upscale), depth, when_full == "drop"
        self._process = os.getpid()
        self._waiting: deque[_Job] = deque()
        self._latencies: deque[float] = deque(maxlen=_LATENCIES_KEPT)
        self._counts = dict.fromkeys(("submitted", "completed", "dropped", "failed"), 0)
        self._changed, self._closed = threading.Condition(), False
        self._worker = threading.Thread(target=self._work, name="twinsr-stream", daemon=True)
        self._worker.start()

    def submit(self, *frames: Any, tag: Any = _NO_TAG, **options: Any) -> Future:
        """Queue one call, such as `submit(left, right, out=buffers)`. A dropped frame's future is cancelled.

        NumPy frames are copied, so a camera may reuse its buffers at once. `out` and GPU arrays must be left alone
        until the future is done. With a `tag`, the result is `Tagged`.
        """
        self._check_process()
        own = [frame.copy() if isinstance(frame, np.ndarray) else frame for frame in frames]
        job, stale = _Job(Future(), tag, own, options, time.perf_counter()), None
        with self._changed:
            self._changed.wait_for(lambda: self._drops or self._closed or len(self._waiting) < self._depth)
            if self._closed:
                raise TwinsrError("this stream is closed: make a new one")
            if len(self._waiting) == self._depth:
                stale = self._waiting.popleft()
                self._counts["dropped"] += 1
            self._waiting.append(job)
            self._counts["submitted"] += 1
            self._changed.notify_all()
        if stale:
            stale.future.cancel()  # outside the lock, since it runs the caller's callbacks
        return job.future

    def map(self, source: Iterable[tuple], grace: float | None = 0.5) -> Generator[Any, None, None]:
        """The results for each tuple of frames in `source`, less any that were dropped. `Tagged` frames give a
        `Tagged` result.

        `source` is read on another thread, so that reading, upscaling and the caller's own work overlap. Leaving early
        waits `grace` seconds for a read that is under way, or with None until it ends.
        """
        self._check_process()
        futures: deque[Future] = deque()
        reading: Future = Future()
        abandoned = threading.Event()

        def read() -> None:
            try:
                for frames in source:
                    if abandoned.is_set():
                        break
                    tag, views = frames if isinstance(frames, Tagged) else (_NO_TAG, frames)
                    future = self.submit(*views, tag=tag)
                    with self._changed:
                        for cancelled in [each for each in futures if each.cancelled()]:
                            futures.remove(cancelled)
                        if self._drops and len(futures) > self._depth + 1:  # the caller is the slow one
                            futures.popleft()
                            self._counts["dropped"] += 1
                        self._changed.wait_for(lambda: abandoned.is_set() or len(futures) <= self._depth + 1)
                        futures.append(future)
                        self._changed.notify_all()
                    if abandoned.is_set():
                        break
                reading.set_result(None)
            except BaseException as error:
                reading.set_exception(error)
            with self._changed:
                self._changed.notify_all()

        reader = threading.Thread(target=read, name="twinsr-reader", daemon=True)
        reader.start()
        try:
            while True:
                with self._changed:
                    self._changed.wait_for(lambda: futures or reading.done())
                    if not futures:
                        return reading.result()
                    future = futures.popleft()
                    self._changed.notify_all()
                try:
                    result = future.result()
                except CancelledError:
                    continue
                yield result
        finally:
            with self._changed:
                abandoned.set()
                self._changed.notify_all()
            reader.join(grace)  # the caller may close the source next, but a camera can stall for ever

    @property
    def counters(self) -> Counters:
        self._check_process()
        with self._changed:
            p50, p95, p99 = 1000 * np.percentile(self._latencies or [np.nan], (50, 95, 99))
            return Counters(**self._counts, p50_ms=float(p50), p95_ms=float(p95), p99_ms=float(p99))

    def close(self) -> None:
        """Finish the frames that are waiting. The upscaler stays open."""
        if os.getpid() != self._process:
            return
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        self._worker.join()

    def __enter__(self) -> "Stream":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _check_process(self) -> None:
        if os.getpid() != self._process:
            raise TwinsrError("a stream's thread does not survive a fork: make the stream in the process that uses it")

    def _work(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting or self._closed)
                if not self._waiting:
                    return
                job = self._waiting.popleft()
                self._changed.notify_all()
            if job.future.set_running_or_notify_cancel():
                self._run(job)

    def _run(self, job: _Job) -> None:
        try:
            result = self._upscale(*job.frames, **job.options)
        except Exception as error:
            with self._changed:
                self._counts["failed"] += 1
            job.future.set_exception(error)
            return
        with self._changed:
            self._counts["completed"] += 1
            self._latencies.append(time.perf_counter() - job.since)
        job.future.set_result(result if job.tag is _NO_TAG else Tagged(job.tag, result))


def _in_sequence(upscale: Callable[..., Any]) -> Callable[..., Any]:
    owner = getattr(upscale, "__self__", None)
    if isinstance(owner, StereoUpscaler) and upscale == owner.packed:
        return owner.sequence().packed
    return upscale.sequence() if hasattr(upscale, "sequence") else upscale
