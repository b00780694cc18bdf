"""Running an ONNX graph on TensorRT: its engine is built once for each user, and again only when it must be."""

import hashlib
import logging
import threading
from pathlib import Path
from typing import Any

import numpy as np
from onnx import ModelProto

from twinsr.description import Size
from twinsr.errors import TwinsrError
from twinsr.files import cache_folder
from twinsr.runtime.backends import tensorrt_library
from twinsr.runtime.backends.backend import Backend
from twinsr.runtime.backends.cuda import Gpu
from twinsr.runtime.backends.engine_builder import BuildOptions, build_engine
from twinsr.runtime.backends.engine_file import read_engine, write_engine
from twinsr.runtime.backends.engine_runner import EngineRunner
from twinsr.runtime.graphs.graph import at_size, description_of

log = logging.getLogger(__name__)


def default_timing_cache() -> Path:
    return cache_folder() / "timing.cache"


class CachedEngine(Backend):
    """A graph that takes any size is built at the first size asked for; later frames are padded or tiled to it."""

    def __init__(self, graph: ModelProto, gpu: Gpu, half: bool) -> None:
        self.description, self.name = description_of(graph), f"tensorrt on cuda:{gpu.index}"
        self._graph, self._gpu, self._half = graph, gpu, half
        self._library = tensorrt_library.version(tensorrt_library.load())
        self._runner: EngineRunner | None = None
        self._lock = threading.Lock()
        if self.description.size:
            self.prepare(self.description.size)

    def prepare(self, wanted: Size) -> Size:
        return self._runner_for(wanted).prepare(wanted)

    def run(self, views: list[np.ndarray]) -> list[np.ndarray]:
        return self._runner_for(Size(*views[0].shape[1::-1])).run(views)

    def run_on_device(self, views: list[Any], out: list[Any] | None) -> list[Any]:
        height, width, *_ = getattr(views[0], "__cuda_array_interface__", {"shape": np.shape(views[0])})["shape"]
        return self._runner_for(Size(width, height)).run_on_device(views, out)

    def close(self) -> None:
        if self._runner:
            self._runner.close()

    def _runner_for(self, wanted: Size) -> EngineRunner:
        with self._lock:
            if self._runner is None:
                self._runner = self._load_or_build(at_size(self._graph, self.description.size or wanted))
                self.description = self._runner.description
            return self._runner

    def _load_or_build(self, graph: ModelProto) -> EngineRunner:
        # The graph's bytes cover the weights, the size, the pixel type and any INT8 scales.
        key = hashlib.sha256(graph.SerializeToString() + f"{self._half} {self._gpu.name} {self._library}".encode())
        path = cache_folder() / "engines" / f"{key.hexdigest()[:32]}.engine"
        if path.exists():
            try:
                return EngineRunner(read_engine(path), self._gpu)
            except TwinsrError as error:
                log.info("the cached engine is no use: %s", error)
        log.warning("building a TensorRT engine for this GPU. It can take minutes, once; it is kept as %s", path)
        engine, _ = build_engine(graph, self._gpu, BuildOptions(self._half, timing_cache=default_timing_cache()))
        write_engine(engine, path)
        return EngineRunner(engine, self._gpu)
