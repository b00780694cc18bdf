"""A run's folder: its checkpoints, its weights, and the care that none is lost or overwritten by accident."""

import fcntl
import io
import json
import logging
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch

from twinsr.description import check_format
from twinsr.errors import TwinsrError, first_line
from twinsr.files import atomic_write

log = logging.getLogger(__name__)

CHECKPOINT_FORMAT = 1
_IN_ALL_SETTINGS = {"data", "patch", "degradation", "learning_rate"}
_HEX = "[0-9a-f]"
_CACHE_FILES = ("pictures.bin", "pictures.npz", "pictures.lock", f"{_HEX * 16}.npy")  # the last is release 0.1's
_UNFINISHED_FILES = f".{_HEX * 12}.*"  # what `atomic_write` leaves when it is killed


class _Damaged(Exception):
    """Its message is the cause."""


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.settings = path / "settings.json"
        self.checkpoint = path / "checkpoint.pt"
        self.previous_checkpoint = path / "checkpoint.previous.pt"
        self.weights = path / "model.safetensors"
        self.best_weights = path / "best.safetensors"
        self.cache = path / "cache"
        self.curves = path / "curves"
        self._lock = path / ".lock"
        self._results = (self.checkpoint, self.previous_checkpoint, self.weights, self.best_weights)

    @contextmanager
    def claimed(self, settings: dict[str, Any]) -> Iterator[None]:
        """Hold the folder, if it is new or holds an earlier part of the same run."""
        if not self.settings.exists():
            if self.path.exists() and (not self.path.is_dir() or any(self.path.glob("[!.]*"))):
                raise TwinsrError(f"{self.path} is not empty and is not a run's folder: choose another --out")
            self._record(settings)
        self._refuse_what_is_in_the_way()
        earlier = self._earlier_settings()
        with self._lock.open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise TwinsrError(f"another run is writing to {self.path}: stop it, or choose another --out") from None
            if any(path.exists() for path in self._results):
                self._refuse_changes(earlier, settings)
            else:  # nothing was saved, so nothing is lost
                self._record(settings)
                self.clear_cache()
            for file in (*self.path.glob(_UNFINISHED_FILES), *self.cache.glob(_UNFINISHED_FILES)):
                file.unlink()
            yield

    def save(self, state: dict[str, Any]) -> None:
        """The checkpoint that it replaces is kept, and at every moment one of the two is whole."""
        contents = io.BytesIO()  # PyTorch's own writer turns a full disk into an error that does not name it
        torch.save({"format_version": CHECKPOINT_FORMAT, **state}, contents)
        replaces = self.checkpoint.exists()
        if replaces:
            self.previous_checkpoint.unlink(missing_ok=True)  # first, so that the disk never holds three
        with atomic_write(self.checkpoint) as aside:
            aside.write_bytes(contents.getvalue())
            if replaces:
                self.checkpoint.replace(self.previous_checkpoint)

    def load(self) -> dict[str, Any] | None:
        """The newest checkpoint that is whole, or None for a run that has saved nothing."""
        if not self.checkpoint.exists():
            if self.previous_checkpoint.exists():
                return self._fall_back("is missing")
            if self.weights.exists():
                raise TwinsrError(f"{self.path} holds weights but no checkpoint to resume: choose another --out")
            return None
        try:
            return _read_checkpoint(self.checkpoint)
        except _Damaged as error:
            return self._fall_back(f"is damaged ({error})")

    def clear_cache(self) -> None:
        for pattern in _CACHE_FILES:
            for file in self.cache.glob(pattern):
                file.unlink(missing_ok=True)

    def discard_damaged_cache(self) -> bool:
        """Whether the decoded pictures were there but not whole. Without their index, `Store` makes them again."""
        index, pixels = self.cache / "pictures.npz", self.cache / "pictures.bin"
        if not index.exists():
            return False
        try:
            with np.load(io.BytesIO(index.read_bytes())) as table:
                columns = dict(table)  # reading a column checks its CRC
            is_whole = columns["shape"].prod(1).sum() == pixels.stat().st_size
        except Exception:  # on damaged bytes, zipfile and NumPy raise errors of every kind
            is_whole = False
        if not is_whole:
            index.unlink(missing_ok=True)
        return not is_whole

    def _fall_back(self, fault: str) -> dict[str, Any]:
        try:
            state = _read_checkpoint(self.previous_checkpoint)
        except (FileNotFoundError, _Damaged):
            start = f"use --init {self.weights} and" if self.weights.exists() else "choose"
            raise TwinsrError(
                f"{self.checkpoint} {fault}, and no earlier one is whole: restore it, or {start} another --out"
            ) from None
        log.warning("%s %s: going on from the one before, of step %d", self.checkpoint, fault, state["learner"]["step"])
        if self.checkpoint.exists():  # or the next save would keep it in place of the good one
            self.checkpoint.replace(self.path / "checkpoint.damaged.pt")
        return state

    def _record(self, settings: dict[str, Any]) -> None:
        with atomic_write(self.settings) as aside:
            aside.write_text(json.dumps(settings, indent=1))

    def _refuse_what_is_in_the_way(self) -> None:
        for path in (self.settings, self._lock, *self._results, self.cache, self.curves):
            kind = "folder" if path in (self.cache, self.curves) else "file"
            if path.exists() and path.is_dir() != (kind == "folder"):
                raise TwinsrError(f"{path} is not a {kind}, and the run needs that name: move it away")

    def _earlier_settings(self) -> dict[str, Any]:
        try:
            earlier = json.loads(self.settings.read_bytes())
        except ValueError as error:
            raise TwinsrError(f"{self.settings} is damaged ({error}): restore it, or choose another --out") from error
        if not (isinstance(earlier, dict) and earlier.keys() >= _IN_ALL_SETTINGS):
            raise TwinsrError(f"{self.settings} is not a run's settings: choose another --out")
        return earlier

    def _refuse_changes(self, earlier: dict[str, Any], settings: dict[str, Any]) -> None:
        changes = [
            f"{key} was {was}, now {settings.get(key)}" for key, was in earlier.items() if was != settings.get(key)
        ]
        if changes:
            raise TwinsrError(f"{self.path} holds a different run ({'; '.join(changes[:3])}): choose another --out")


def _read_checkpoint(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        try:
            state = torch.load(_verified(zipfile.ZipFile(file)), map_location="cpu", weights_only=True)
        except MemoryError:
            raise
        except Exception as error:  # on damaged bytes, zipfile and PyTorch raise errors of every kind
            raise _Damaged(first_line(error)) from error
    if not (isinstance(state, dict) and isinstance(state.get("format_version"), int)):
        raise TwinsrError(f"{path} is not a checkpoint that twinsr wrote: move it away")
    check_format(state["format_version"], CHECKPOINT_FORMAT, path)
    return state


def _verified(archive: zipfile.ZipFile) -> io.BytesIO:
    """A copy made of records that passed their CRC. PyTorch checks none, and trusts fields that no CRC covers."""
    contents = io.BytesIO()
    with zipfile.ZipFile(contents, "w") as copy:
        for name in archive.namelist():
            copy.writestr(name, archive.read(name))
    contents.seek(0)
    return contents
