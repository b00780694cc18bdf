"""Profiling through Polygraphy's runners, with the time of each layer."""

import json
import os
import re
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from twinsr.description import Description, Size
from twinsr.errors import require
from twinsr.export.frame_options import FrameOptions, frame_graph
from twinsr.runtime.agreement import sample_feed
from twinsr.runtime.backends.onnx_runtime import OnnxSession, usable_gpu
from twinsr.runtime.backends.tensorrt import library as tensorrt_library
from twinsr.runtime.backends.tensorrt.builder import BuildOptions, build_engine
from twinsr.runtime.backends.tensorrt.cache import default_timing_cache
from twinsr.runtime.backends.tensorrt.cuda import Gpu
from twinsr.runtime.backends.tensorrt.engine_file import read_engine
from twinsr.runtime.catalogue import is_engine, model_path
from twinsr.runtime.geometry import Geometry
from twinsr.runtime.graphs.graph import description_of, without_defaults
from twinsr.runtime.spec import FrameSpec

_MOST_PROFILED_RUNS = 3  # ONNX Runtime keeps every event in memory, and stops at a million


@dataclass(frozen=True)
class Profile:
    runner: str
    mean_ms: float
    """Host time for one call, copies included."""
    layers_ms: dict[str, float]
    """Slowest first."""


def profile_layers(model: str, backend: str, size: Size, runs: int) -> Profile:
    """`backend` is an upscaler's report, such as 'tensorrt on cuda:0'. Weights are exported and profiled as ONNX."""
    library, _, device = backend.partition(" + ")[0].partition(" on ")
    if library == "tensorrt" and tensorrt_library.is_rtx(tensorrt_library.load()):
        os.environ["POLYGRAPHY_USE_TENSORRT_RTX"] = "1"  # Polygraphy reads it as it is imported
    require("polygraphy", "profile", "profiling")
    logger = require("polygraphy.logger", "profile", "profiling").G_LOGGER
    logger.module_severity = logger.ERROR
    runs = min(runs, _MOST_PROFILED_RUNS)
    if library == "tensorrt":
        runner, mean_ms, totals = _on_tensorrt(model, Gpu(int(device.partition(":")[2])), size, runs)
    else:
        runner, mean_ms, totals = _on_onnx_runtime(model, device if library == "onnxruntime" else "auto", size, runs)
    return Profile(runner, mean_ms, {layer: ms / runs for layer, ms in totals.most_common()})


def _on_onnx_runtime(model: str, device: str, size: Size, runs: int) -> tuple[str, float, Counter]:
    from polygraphy.backend.onnxrt import OnnxrtRunner

    graph = without_defaults(frame_graph(model, FrameOptions(size=str(size))))
    with tempfile.TemporaryDirectory() as folder:
        session = OnnxSession(graph, usable_gpu(device), profile=str(Path(folder) / "profile")).session
        with OnnxrtRunner(session) as runner:
            _mean_ms(runner, description_of(graph), 1)
            mean_ms = _mean_ms(runner, description_of(graph), runs)
        events = json.loads(Path(session.end_profiling()).read_bytes())
    warm = [event["ts"] for event in events if event["name"] == "model_run"][1]
    totals: Counter = Counter()
    for event in events:
        if event["cat"] == "Node" and event["ts"] >= warm:
            module = re.sub(r"^(rows/|fp32/)+|\.(by_rows|wide)|/?[^/]*$", "", event["name"])
            totals[f"{module} {event['args']['op_name']}".strip()] += event["dur"] / 1000
    return "OnnxrtRunner", mean_ms, totals


def _on_tensorrt(model: str, gpu: Gpu, size: Size, runs: int) -> tuple[str, float, Counter]:
    trt, path = tensorrt_library.load(), model_path(model)
    from polygraphy.backend.trt import EngineFromBytes, TrtRunner

    options = BuildOptions(timing_cache=default_timing_cache())
    if is_engine(path):
        engine = read_engine(path)
    else:
        engine, _ = build_engine(frame_graph(model, FrameOptions(size=str(size))), gpu, options)
    totals: Counter = Counter()

    class Profiler(trt.IProfiler):  # type: ignore[name-defined]
        def report_layer_time(self, layer_name: str, ms: float) -> None:
            totals[layer_name] += ms  # type: ignore[assignment]

    with gpu.current(), TrtRunner(EngineFromBytes(engine.plan)) as runner:
        _mean_ms(runner, engine.description, 1)
        runner.context.profiler = Profiler()
        return "TrtRunner", _mean_ms(runner, engine.description, runs), totals


def _mean_ms(runner: Any, description: Description, runs: int) -> float:
    feed, types = sample_feed(description), Geometry(FrameSpec.of(description), description).inputs()
    feed = {
        name: np.ascontiguousarray(feed.get(name, np.zeros(shape, dtype))) for name, (dtype, shape) in types.items()
    }

    def once() -> float:
        runner.infer(feed)
        return 1000 * runner.last_inference_time()

    return fmean(once() for _ in range(runs))
