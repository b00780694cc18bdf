"""twinsr doctor: whether this machine can build and run a model, and how well."""

import platform
import re
import sys
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

import cv2

from twinsr.console import printable, run_command
from twinsr.errors import TwinsrError
from twinsr.export.exporter import description_for
from twinsr.export.frame_options import FrameOptions, frame_graph
from twinsr.metrics import psnr
from twinsr.resize import crop_to_multiple, enlarge_bicubic, reduce_bicubic
from twinsr.runtime.backends.backend import Backend
from twinsr.runtime.backends.onnx_library import onnx_runtime_problem
from twinsr.runtime.backends.onnx_runtime import OnnxBackend
from twinsr.runtime.backends.tensorrt import cuda, library
from twinsr.runtime.backends.tensorrt.backend import EngineBackend
from twinsr.runtime.backends.tensorrt.builder import BuildOptions, build_engine
from twinsr.runtime.backends.tensorrt.cache import default_timing_cache
from twinsr.runtime.catalogue import DEFAULT_MODEL
from twinsr.runtime.sample import motorcycle
from twinsr.runtime.upscaler import Upscaler
from twinsr.timing.latency import measure_latency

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
    on_jetson = _JETSON_RELEASE.exists()
    yield from _installation(on_jetson)
    missing = "FAIL" if on_jetson else "skip"  # a PC may be meant to run on its CPU
    graph = frame_graph(model, FrameOptions(size=str(description_for(model).default_size)))
    backend: Backend | None = None
    try:
        gpu = cuda.Gpu()
        yield "ok", "gpu", gpu.name
    except TwinsrError as error:
        gpu = None
        yield missing, "gpu", str(error)
    try:
        yield "ok", "tensorrt", library.version(library.load(bool(gpu)))
        engine, _ = build_engine(graph, gpu, BuildOptions(timing_cache=default_timing_cache()))
        yield "ok", "build", f"{engine.description.precision} engine for {engine.build['gpu']}"
        if engine.build["agreement_db"] is None:
            yield "skip", "parity", engine.build.get("unchecked") or "no GPU to run the engine on"
        else:
            yield "ok", "parity", f"{engine.build['agreement_db']:.1f} dB against ONNX Runtime"
        if gpu:
            backend = EngineBackend(engine, gpu)
    except TwinsrError as error:
        yield "FAIL" if library.installed() else missing, "build", str(error)

    if not backend and (problem := onnx_runtime_problem()):
        yield "FAIL", "quality", f"not checked, as there is no engine to run, and {problem}"
        return
    with Upscaler(backend or OnnxBackend(graph)) as upscaler:
        yield from _results(upscaler)


def _installation(on_jetson: bool) -> Iterator[Finding]:
    yield "ok", "system", f"{platform.platform()}, Python {sys.version.split()[0]}"
    yield "ok", "packages", ", ".join([*filter(None, map(_version, _PACKAGES)), f"OpenCV {cv2.__version__}"])
    if on_jetson:
        yield "ok", "jetson", _JETSON_RELEASE.read_text().partition("\n")[0]
        if re.search(r"GStreamer:\s+YES", cv2.getBuildInformation()):
            yield "ok", "gstreamer", "OpenCV can open pipelines"
        else:
            yield "skip", "gstreamer", "this OpenCV cannot open CSI cameras: install with ./setup.sh, to use JetPack's"


def _results(upscaler: Upscaler) -> Iterator[Finding]:
    scale = upscaler.scale
    truths = [crop_to_multiple(view, scale) for view in motorcycle()[: upscaler.description.views]]
    reduced = [reduce_bicubic(view, scale) for view in truths]
    gain = psnr(upscaler.upscale(reduced)[0], truths[0]) - psnr(enlarge_bicubic(reduced[0], scale), truths[0])
    yield "ok" if gain > 0 else "FAIL", "quality", f"{gain:+.2f} dB over bicubic on a real pair"
    latency = measure_latency(upscaler, upscaler.description.default_size, runs=5, warm_up=2)
    yield "ok", "latency", f"{latency.p50_ms:.1f} ms at {latency.size} with {latency.backend}"


def _version(package: str) -> str | None:
    try:
        return f"{package} {metadata.version(package)}"
    except metadata.PackageNotFoundError:
        return None


def main(arguments: list[str]) -> None:
    run_command(doctor, arguments)
