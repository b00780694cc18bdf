"""A run's TensorBoard curves. `SummaryWriter` would write them from a thread, which a full disk ends in a traceback."""

import logging
import os
import time
from pathlib import Path
from typing import Any

import numpy as np
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.summary.writer.record_writer import RecordWriter
from torch.utils.tensorboard import summary

log = logging.getLogger(__name__)


class Curves:
    def __init__(self, folder: Path, first_step: int) -> None:
        """What an earlier part of the run drew from `first_step` on is hidden."""
        folder.mkdir(exist_ok=True)
        self._path: Path | None = folder / f"events.out.tfevents.{time.time_ns()}.{os.getpid()}"
        self._write(file_version="brain.Event:2")
        self._write(step=first_step, session_log=SessionLog(status=SessionLog.START))

    def add_scalar(self, name: str, value: float, step: int) -> None:
        self._write(step=step, summary=summary.scalar(name, value))

    def add_picture(self, name: str, pixels: np.ndarray, step: int) -> None:
        self._write(step=step, summary=summary.image(name, pixels, dataformats="HWC"))

    def _write(self, **fields: Any) -> None:
        """Curves are not worth the steps since the last checkpoint, so a failure ends only the curves."""
        if self._path is None:
            return
        try:
            with self._path.open("ab") as file:
                RecordWriter(file).write(Event(wall_time=time.time(), **fields).SerializeToString())
        except OSError as error:
            log.warning("cannot write %s (%s): going on without curves", self._path, error.strerror)
            self._path = None
