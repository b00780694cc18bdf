"""Each user's engines: one is built once, and again only when it must be."""

import hashlib
import logging
from pathlib import Path

from onnx import ModelProto

from twinsr.errors import TwinsrError
from twinsr.files import cache_folder
from twinsr.runtime.backends.tensorrt import library
from twinsr.runtime.backends.tensorrt.builder import BuildOptions, build_engine, warn_not_cached
from twinsr.runtime.backends.tensorrt.cuda import Gpu
from twinsr.runtime.backends.tensorrt.engine_file import read_engine, write_engine
from twinsr.runtime.backends.tensorrt.session import EngineSession

log = logging.getLogger(__name__)


def default_timing_cache() -> Path:
    return cache_folder() / "timing.cache"


def cached_session(graph: ModelProto, gpu: Gpu, half: bool, checked: bool = True) -> EngineSession:
    # The graph's bytes cover the weights, the frame path and any INT8 scales.
    key = graph.SerializeToString() + f"{half} {gpu.name} {library.version(library.load())}".encode()
    path = cache_folder() / "engines" / f"{hashlib.sha256(key).hexdigest()[:32]}.engine"
    try:
        return EngineSession(read_engine(path), gpu)
    except TwinsrError as error:
        log.debug("no cached engine: %s", error)
    log.warning("building a TensorRT engine for this GPU. It can take minutes, once; it is kept as %s", path)
    engine, _ = build_engine(graph, gpu, BuildOptions(half, timing_cache=default_timing_cache(), checked=checked))
    try:
        write_engine(engine, path)
    except (TwinsrError, OSError):
        warn_not_cached(cache_folder())
    return EngineSession(engine, gpu)
