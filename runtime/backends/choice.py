"""Choosing a backend for a model. Each library is imported only once it is chosen."""

from pathlib import Path
from typing import Literal, get_args

from twinsr.description import Pixels
from twinsr.errors import TwinsrError, require
from twinsr.host import gpu_index
from twinsr.runtime.backends import cuda, tensorrt_library
from twinsr.runtime.backends.backend import Backend
from twinsr.runtime.catalogue import is_engine, is_weights, model_path
from twinsr.runtime.graphs.graph import read_graph
from twinsr.runtime.graphs.pixels import with_pixels

BackendName = Literal["auto", "onnxruntime", "torch", "tensorrt"]


def open_backend(
    model: str | Path, pixels: Pixels, backend: BackendName = "auto", device: str = "auto", half: bool | None = None
) -> Backend:
    """The backend takes `pixels` or floats, as its description says."""
    if backend not in get_args(BackendName):
        raise TwinsrError(f"no backend '{backend}': choose from {', '.join(get_args(BackendName))}")
    gpu = gpu_index(device)
    path = model_path(model, ".safetensors" if backend == "torch" else ".onnx")
    able = ["torch"] if is_weights(path) else ["tensorrt"] if is_engine(path) else ["onnxruntime", "tensorrt"]
    if backend not in ("auto", *able):
        raise TwinsrError(f"{path} cannot run on {backend}: use {' or '.join(able)}, or another form of the model")
    if backend == "auto":
        engines_run = len(able) > 1 and device != "cpu" and tensorrt_library.installed() and cuda.gpu_count()
        backend = "tensorrt" if engines_run else able[0]  # type: ignore[assignment]

    if backend == "torch":
        require("torch", "torch", f"running {path.name}")
        from twinsr.models.weights import load_weights
        from twinsr.runtime.backends.pytorch import TorchBackend

        return TorchBackend(*load_weights(path), device, bool(half))
    if backend == "onnxruntime":
        from twinsr.runtime.backends.onnx_runtime import OnnxBackend

        return OnnxBackend(with_pixels(read_graph(path), pixels), device, bool(half))

    from twinsr.runtime.backends.engine_cache import CachedEngine
    from twinsr.runtime.backends.engine_file import read_engine
    from twinsr.runtime.backends.engine_runner import EngineRunner

    if device == "cpu":
        raise TwinsrError("TensorRT runs only on a GPU: use device 'cuda', or an .onnx model on onnxruntime")
    if not is_engine(path):
        return CachedEngine(with_pixels(read_graph(path), pixels), cuda.Gpu(gpu or 0), half is not False)
    engine = read_engine(path)
    if pixels != "uint8" and engine.description.pixels == "uint8":
        raise TwinsrError(f"{path} takes 8-bit frames: for 16 bits or ensembles, build it with --pixels float32")
    return EngineRunner(engine, cuda.Gpu(gpu or 0))
