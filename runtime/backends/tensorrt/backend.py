"""TensorRT's two backends: one for an engine file, and one that builds engines from a graph as they are needed."""

import logging
import math
from dataclasses import replace

from onnx import ModelProto

from twinsr.description import Size
from twinsr.errors import TwinsrError
from twinsr.runtime.backends.backend import Session
from twinsr.runtime.backends.graph_backend import FinishedBackend, GraphBackend
from twinsr.runtime.backends.tensorrt import library
from twinsr.runtime.backends.tensorrt.cache import cached_session
from twinsr.runtime.backends.tensorrt.cuda import Gpu
from twinsr.runtime.backends.tensorrt.engine_file import Engine
from twinsr.runtime.backends.tensorrt.session import EngineSession
from twinsr.runtime.geometry import Geometry
from twinsr.runtime.spec import FrameSpec
from twinsr.runtime.tiling import tile_count, tile_for

log = logging.getLogger(__name__)

EXACT_SIZES = 3
"""How many frame sizes get an engine of their own. Later ones share the best of those, or one of `_GENERAL_TILE`."""
MOST_SIZES = 8  # GPU arrays cannot share
_GENERAL_TILE = Size(960, 544)
_LAUNCH_COST = 60_000  # in pixels: a guess at what hundreds of kernels and two copies cost, however small the tile
_WHOLE_FRAME = 2048 * 1088  # pixels: a GPU holds far more of a local network than is fast on a CPU


class EngineBackend(FinishedBackend):
    takes_gpu_arrays = True

    def __init__(self, engine: Engine, gpu: Gpu) -> None:
        self.description, self.name = engine.description, f"tensorrt on cuda:{gpu.index}"
        self._gpu, self._own = gpu, EngineSession(engine, gpu)
        self._sessions: dict[FrameSpec, Session] = {}

    def session(self, spec: FrameSpec) -> Session:
        if spec not in self._sessions:
            self._sessions[spec] = self._finished_session(spec)
        return self._sessions[spec]

    def device_session(self, spec: FrameSpec) -> Session:
        _check_device_arrays(FrameSpec.of(self.description), spec)
        return self._own

    def close(self) -> None:
        for session in (self._own, *self._sessions.values()):
            session.close()

    def _open_own(self, spec: FrameSpec) -> Session:
        return self._own

    def _open_stage(self, graph: ModelProto) -> Session:
        return cached_session(graph, self._gpu, half=False, checked=False)  # a check would import ONNX Runtime


class BuildingBackend(GraphBackend):
    takes_gpu_arrays = True

    def __init__(self, graph: ModelProto, gpu: Gpu, half: bool) -> None:
        super().__init__(graph)
        library.load()
        if half and self.description.precision == "fp32":
            self.description = replace(self.description, precision="fp16")
        self.name, self._gpu, self._half = f"tensorrt on cuda:{gpu.index}", gpu, half
        self._sessions: dict[FrameSpec, Session] = {}
        self._opened: list[Session] = []
        self._sizes: set[Size] = set()

    def tile_for(self, window: Size) -> Size:
        if self.description.size:
            return super().tile_for(window)
        wanted = super().tile_for(window)
        if self._network and self.description.local:
            tile = tile_for(window, self.description, _WHOLE_FRAME)
            wanted = window if tile == self.description.padded(window) else tile
        if wanted in self._sizes or len(self._sizes) < EXACT_SIZES:
            return wanted

        def cost(tile: Size) -> int:
            return tile_count(window, tile, self.description) * (math.prod(tile) + _LAUNCH_COST)

        tile = min((*self._sizes, _GENERAL_TILE), key=cost)
        log.info(
            "engines have been built for %d sizes, so %s frames use the one for %s", len(self._sizes), window, tile
        )
        return tile

    def session(self, spec: FrameSpec) -> Session:
        if spec not in self._sessions:
            size = Geometry(spec, self.description).window
            if size not in self._sizes and len(self._sizes) >= MOST_SIZES:
                raise TwinsrError(f"engines have been built for {MOST_SIZES} sizes: for {size}, make a new upscaler")
            self._sessions[spec] = self._new_session(spec)
            self._sizes.add(size)
        return self._sessions[spec]

    def device_session(self, spec: FrameSpec) -> Session:
        if not self._network:
            own = FrameSpec.of(self.description)
            _check_device_arrays(replace(own, size=own.size or spec.size), spec)
            return self.session(self.own_spec(spec) or spec)
        window = Geometry(spec, self.description).window
        if self.description.size not in (None, self.description.padded(window)):
            _check_device_arrays(replace(spec, size=self.description.size, region=None), spec)
        return self.session(spec)

    def close(self) -> None:
        for session in self._opened:
            session.close()

    def _open(self, graph: ModelProto) -> Session:
        self._opened.append(cached_session(graph, self._gpu, self._half))
        return self._opened[-1]


def _check_device_arrays(own: FrameSpec, given: FrameSpec) -> None:
    if replace(own, alignment=given.alignment) != given:
        raise TwinsrError(
            f"GPU arrays are not copied or tiled, and these are {given.summary()} where the engine takes "
            f"{own.summary()}: build it for your frames, or pass NumPy arrays"
        )
