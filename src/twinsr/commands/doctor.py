"""twinsr doctor: whether this machine can build and run a model, and how well."""

import platform
import sys
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

import cv2

from twinsr.console import printable, run_command
from twinsr.description import DEFAULT_SIZE
from twinsr.errors import TwinsrError
from twinsr.export.exporter import graph_for
from twinsr.export.latency import measure_latency
from twinsr.metrics import psnr
from twinsr.resize import crop_to_multiple, enlarge_bicubic, reduce_bicubic
from twinsr.runtime.backends import cuda, tensorrt_library
from twinsr.runtime.backends.backend import Backend
from twinsr.runtime.backends.engine_builder import BuildOptions, build_engine
from twinsr.runtime.backends.engine_cache import default_timing_cache
from twinsr.runtime.backends.engine_runner import EngineRunner
from twinsr.runtime.backends.onnx_runtime import OnnxBackend
from twinsr.runtime.catalogue import DEFAULT_MODEL
from twinsr.runtime.graphs.graph import at_size, description_of
from twinsr.runtime.sample import motorcycle
from twinsr.runtime.upscaler import Upscaler

_PACKAGES = ("twinsr", "numpy", "onnx", "onnxruntime", "onnxruntime-gpu", "torch", "pycuda", "cuda-bindings")
_JETSON_RELEASE = Path("/etc/nv_tegra_release")

Finding = tuple[str, str, str]
"""(ok, skip or FAIL; what was checked; what was found)."""


def doctor(model: str = DEFAULT_MODEL) -> None:
    """Check versions, an engine's build, its parity with ONNX Runtime, and latency. Exits 1 if a check fails.

    Args:
        model: A shipped name, weights or an .onnx file.
    """
    failed = False
    for state, check, found in _findings(model):
        print(f"{state:<5} {check:<10} {printable(found)}", flush=True)
        failed |= state == "FAIL"
    if failed:
        raise SystemExit(1)


def _findings(model: str) -> Iterator[Finding]:
    yield "ok", "system", f"{platform.platform()}, Python {sys.version.split()[0]}"
    yield "ok", "packages", ", ".join([*filter(None, map(_version, _PACKAGES)), f"OpenCV {cv2.__version__}"])
    on_jetson = _JETSON_RELEASE.exists()
    if on_jetson:
        yield "ok", "jetson", _JETSON_RELEASE.read_text().partition("\n")[0]
    missing = "FAIL" if on_jetson else "skip"  # a PC may be meant to run on its CPU
    graph = graph_for(model)
    graph = at_size(graph, description_of(graph).size or DEFAULT_SIZE)
    backend: Backend = OnnxBackend(graph)
    try:
        gpu = cuda.Gpu()
        yield "ok", "gpu", gpu.name
    except TwinsrError as error:
        gpu = None
        yield missing, "gpu", str(error)
    try:
        yield "ok", "tensorrt", tensorrt_library.version(tensorrt_library.load(bool(gpu)))
        engine, _ = build_engine(graph, gpu, BuildOptions(timing_cache=default_timing_cache()))
        yield "ok", "build", f"{engine.description.precision} engine for {engine.build['gpu']}"
        if gpu:
            yield "ok", "parity", f"{engine.build['agreement_db']:.1f} dB against ONNX Runtime"
            backend = EngineRunner(engine, gpu)
        else:
            yield "skip", "parity", "no GPU to run the engine on"
    except TwinsrError as error:
        yield "FAIL" if tensorrt_library.installed() else missing, "build", str(error)

    with Upscaler(backend) as upscaler:
        scale = upscaler.scale
        truths = [crop_to_multiple(view, scale) for view in motorcycle()[: upscaler.description.views]]
        reduced = [reduce_bicubic(view, scale) for view in truths]
        gain = psnr(upscaler.upscale(reduced)[0], truths[0]) - psnr(enlarge_bicubic(reduced[0], scale), truths[0])
        yield "ok" if gain > 0 else "FAIL", "quality", f"{gain:+.2f} dB over bicubic on a real pair"
        latency = measure_latency(upscaler, upscaler.description.size or DEFAULT_SIZE, runs=5, warm_up=2)
        yield "ok", "latency", f"{latency.p50_ms:.1f} ms at {latency.size} with {latency.backend}"


def _version(package: str) -> str | None:
    try:
        return f"{package} {metadata.version(package)}"
    except metadata.PackageNotFoundError:
        return None


def main(arguments: list[str]) -> None:
    run_command(doctor, arguments)
