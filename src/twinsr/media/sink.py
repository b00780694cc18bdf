"""Frames into a GStreamer pipeline, through OpenCV."""

import time

import cv2
import numpy as np

from twinsr.errors import TwinsrError


class Sink:
    def __init__(self, pipeline: str) -> None:
        """A pipeline that does not start with `appsrc` gets it, and a `videoconvert`, put in front."""
        if not cv2.videoio_registry.hasBackend(cv2.CAP_GSTREAMER):
            raise TwinsrError(
                "--sink needs an OpenCV with GStreamer, which pip's lacks: use JetPack's, or apt's python3-opencv"
            )
        self._pipeline = pipeline if pipeline.lstrip().startswith("appsrc") else f"appsrc ! videoconvert ! {pipeline}"
        self._writer: cv2.VideoWriter | None = None
        self._sent, self._started, self._last_write = 0, 0.0, 0.0

    def write(self, rgb: np.ndarray, rate: float, live: bool = False) -> None:
        """OpenCV stamps frames by counting them, so a `live` one is repeated in place of those that were dropped.

        Otherwise a display would discard every frame as late, and a recording would play fast.
        """
        bgr = cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR if rgb.ndim == 3 else cv2.COLOR_GRAY2BGR)
        if missing := -bgr.shape[1] % 4:  # GStreamer takes rows to be whole words
            bgr = cv2.copyMakeBorder(bgr, 0, 0, 0, missing, cv2.BORDER_REPLICATE)
        if self._writer is None:
            self._writer = cv2.VideoWriter(self._pipeline, cv2.CAP_GSTREAMER, 0, rate, bgr.shape[1::-1])
            if not self._writer.isOpened():
                raise TwinsrError(f"GStreamer cannot start '{self._pipeline}': try its elements with gst-launch-1.0")
            self._started = self._last_write = time.monotonic()
        now = time.monotonic()
        due = int((now - self._started) * rate) + 1 if live else 0
        deadline = now + (now - self._last_write)  # a pipeline too slow for the rate gets half the time, and no more
        while True:
            self._writer.write(bgr)
            self._sent, self._last_write = self._sent + 1, time.monotonic()
            if self._sent > due or self._last_write >= deadline:
                return

    def close(self) -> None:
        """Ends the stream, so that a muxer in the pipeline can finish its file."""
        if self._writer:
            self._writer.release()
