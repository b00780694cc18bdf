"""A run's folder: its checkpoint, its weights, and the care that neither is overwritten by accident."""

import fcntl
import json
import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from twinsr.description import check_format
from twinsr.errors import TwinsrError, first_line
from twinsr.files import atomic_write

CHECKPOINT_FORMAT = 1


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.settings = path / "settings.json"
        self.checkpoint = path / "checkpoint.pt"
        self.weights = path / "model.safetensors"
        self.best_weights = path / "best.safetensors"
        self.cache = path / "cache"

    @contextmanager
    def claimed(self, settings: dict[str, Any]) -> Iterator[None]:
        """Hold the folder, if it is new or holds an earlier part of the same run."""
        if not self.settings.exists():
            if self.path.exists() and (not self.path.is_dir() or any(self.path.glob("[!.]*"))):
                raise TwinsrError(f"{self.path} is not empty and is not a run's folder: choose another --out")
            self._record(settings)
        with (self.path / ".lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise TwinsrError(f"another run is writing to {self.path}: stop it, or choose another --out") from None
            if self.checkpoint.exists() or self.weights.exists() or self.best_weights.exists():
                self._refuse_changes(settings)
            else:  # nothing was saved, so nothing is lost
                self._record(settings)
                self.clear_cache()
            yield

    def save(self, state: dict[str, Any]) -> None:
        with atomic_write(self.checkpoint) as aside:
            torch.save({"format_version": CHECKPOINT_FORMAT, **state}, aside)

    def load(self) -> dict[str, Any] | None:
        if not self.checkpoint.exists():
            if self.weights.exists():
                raise TwinsrError(f"{self.path} holds weights but no checkpoint to resume: choose another --out")
            return None
        try:
            state = torch.load(self.checkpoint, map_location="cpu", weights_only=True)
        except (OSError, EOFError, LookupError, RuntimeError, pickle.UnpicklingError) as error:
            raise TwinsrError(
                f"{self.checkpoint} is damaged ({first_line(error)}): use --init {self.weights} and another --out"
            ) from error
        check_format(state["format_version"], CHECKPOINT_FORMAT, self.checkpoint)
        return state

    def clear_cache(self) -> None:
        for pattern in ("pictures.*", "*.npy"):
            for file in self.cache.glob(pattern):
                file.unlink(missing_ok=True)

    def _record(self, settings: dict[str, Any]) -> None:
        with atomic_write(self.settings) as aside:
            aside.write_text(json.dumps(settings, indent=1))

    def _refuse_changes(self, settings: dict[str, Any]) -> None:
        try:
            earlier = json.loads(self.settings.read_bytes())
        except ValueError as error:
            raise TwinsrError(f"{self.settings} is damaged ({error}): restore it, or choose another --out") from error
        changes = [
            f"{key} was {was}, now {settings.get(key)}" for key, was in earlier.items() if was != settings.get(key)
        ]
        if changes:
            raise TwinsrError(f"{self.path} holds a different run ({'; '.join(changes[:3])}): choose another --out")
