"""Frames into a GStreamer pipeline, through OpenCV."""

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

    def write(self, rgb: np.ndarray, rate: float) -> None:
        bgr = cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR if rgb.ndim == 3 else cv2.COLOR_GRAY2BGR)
        if self._writer is None:
            self._writer = cv2.VideoWriter(self._pipeline, cv2.CAP_GSTREAMER, 0, rate, bgr.shape[1::-1])
            if not self._writer.isOpened():
                raise TwinsrError(f"GStreamer cannot start '{self._pipeline}': try its elements with gst-launch-1.0")
        self._writer.write(bgr)

    def close(self) -> None:
        """Ends the stream, so that a muxer in the pipeline can finish its file."""
        if self._writer:
            self._writer.release()
