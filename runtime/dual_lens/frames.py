"""A caller's frames, in NumPy or on a GPU, and the stages that they go through."""

import ctypes
import os
import threading
import weakref
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np

from twinsr.description import Description, Size, check_size
from twinsr.runtime import device_arrays
from twinsr.runtime.dual_lens.graphs.frames import FrameType, levels_name
from twinsr.runtime.dual_lens.graphs.reading import rgb_graph
from twinsr.runtime.dual_lens.graphs.stage import Stage, StageGraph
from twinsr.runtime.formats import Colour, PixelFormat
from twinsr.runtime.frames import check_values
from twinsr.runtime.levels import measure_levels
from twinsr.runtime.spec import Region
from twinsr.runtime.tiling import tile_for

_MOST_STAGES = 8
_CPU_TILE, _GPU_TILE = 400_000, 2048 * 1088
_all_stages: "weakref.WeakSet[Stages]" = weakref.WeakSet()


class Frame(NamedTuple):
    array: Any
    kind: FrameType
    levels: np.ndarray

    @classmethod
    def of(cls, array: Any, colour: Colour, bits: int | None) -> "Frame":
        on_device = device_arrays.is_on_device(array)
        if on_device:
            shape, dtype, pitch = device_arrays.type_of(array)
        else:
            array = np.asarray(array)
            array = array.astype(array.dtype.newbyteorder("="), copy=False)
            shape, dtype, pitch = array.shape, array.dtype, None
        pixel_format = PixelFormat.of(shape, dtype, colour)
        size, levels = pixel_format.size_of(shape), np.zeros(2, np.float32)
        check_size(size, "a frame")
        if not on_device:
            check_values(array, bits)
            if pixel_format.pixels == "uint16":
                levels = measure_levels([array], [pixel_format], bits)
        return cls(array, FrameType(pixel_format, size, bits, pitch), levels)

    @property
    def on_device(self) -> bool:
        return device_arrays.is_on_device(self.array)

    def cut(self, box: Region) -> "Frame":
        size = Size(box.width, box.height)
        return Frame(self.kind.format.cut(self.array, box.x, box.y, size), self.kind.resized(size), self.levels)

    def feed(self, name: str) -> dict[str, Any]:
        tensor = self.array if self.on_device else self.kind.format.as_tensor(self.array)
        return {name: tensor, levels_name(name): self.levels}


class Stages:
    """The stages that were last used, each opened once."""

    def __init__(self, backend: str) -> None:
        self._backend, self._lock = backend, threading.Lock()
        self._open: dict[Hashable, Stage] = {}
        _all_stages.add(self)

    def get(self, key: Hashable, build: Callable[[], StageGraph]) -> Stage:
        with self._lock:
            stage = self._open.pop(key) if key in self._open else Stage(build(), self._backend)
            self._open[key] = stage  # the newest last
            if len(self._open) > _MOST_STAGES:
                del self._open[next(iter(self._open))]
            return stage

    def rgb(self, frame: Frame) -> np.ndarray:
        """The frame as the network sees it, in uint8 and on the host."""
        if frame.kind.format == PixelFormat.usual() and not frame.on_device:
            return frame.array
        stage = Stage(rgb_graph(frame.kind), self._backend)  # seldom needed, so not kept
        try:
            return stage.on_host(stage.run(frame.feed("frame"))["rgb"])
        finally:
            stage.close()

    def tiling(self, size: Size, scale: int, margin: int, multiple: int) -> tuple[Size, Description]:
        """What `run_tiles` needs to run a stage on a NumPy frame in bounded memory."""
        stage = Description("stage", "stage", {}, scale, 1, Size(margin, margin), local=True, size_multiple=multiple)
        pixels = _GPU_TILE if self._backend.startswith("tensorrt") else _CPU_TILE
        return tile_for(size, stage, pixels // max(scale // 2, 1) ** 2), stage

    def close(self) -> None:
        with self._lock:
            while self._open:
                self._open.popitem()[1].close()

    def _after_fork(self) -> None:
        """The child has the sessions but not their threads, so to use or even to free one would wait for ever."""
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._open))
        self._lock, self._open = threading.Lock(), {}


def _after_fork() -> None:
    for stages in _all_stages:
        stages._after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
