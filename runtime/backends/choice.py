"""Choosing a backend for a model. Each library is imported only once it is chosen."""

from pathlib import Path
from typing import Literal, get_args

from twinsr.errors import TwinsrError, require
from twinsr.host import gpu_index
from twinsr.runtime.backends.backend import Backend
from twinsr.runtime.backends.tensorrt import cuda, library
from twinsr.runtime.catalogue import is_engine, is_weights, model_path

BackendName = Literal["auto", "onnxruntime", "torch", "tensorrt"]


def open_backend(
    model: str | Path, backend: BackendName = "auto", device: str = "auto", half: bool | None = None
) -> Backend:
    if backend not in get_args(BackendName):
        raise TwinsrError(f"no backend '{backend}': choose from {', '.join(get_args(BackendName))}")
    gpu = gpu_index(device)
    path = model_path(model, ".safetensors" if backend == "torch" else ".onnx")
    able = ["torch"] if is_weights(path) else ["tensorrt"] if is_engine(path) else ["onnxruntime", "tensorrt"]
    if backend not in ("auto", *able):
        raise TwinsrError(f"{path} cannot run on {backend}: use {' or '.join(able)}, or another form of the model")
    if backend == "auto":
        engines_run = len(able) > 1 and device != "cpu" and library.installed() and cuda.gpu_count()
        backend = "tensorrt" if engines_run else able[0]  # type: ignore[assignment]

    if backend == "torch":
        require("torch", "torch", f"running {path.name}")
        from twinsr.models.weights import load_weights
        from twinsr.runtime.backends.pytorch import TorchBackend

        return TorchBackend(*load_weights(path), device, bool(half))

    from twinsr.runtime.graphs.graph import read_graph

    if backend == "onnxruntime":
        from twinsr.runtime.backends.onnx_runtime import OnnxBackend

        return OnnxBackend(read_graph(path), device, bool(half))

    from twinsr.runtime.backends.tensorrt.backend import BuildingBackend, EngineBackend
    from twinsr.runtime.backends.tensorrt.engine_file import read_engine

    if device == "cpu":
        raise TwinsrError("TensorRT runs only on a GPU: use device 'cuda', or an .onnx model on onnxruntime")
    if not is_engine(path):
        return BuildingBackend(read_graph(path), cuda.Gpu(gpu or 0), half is not False)
    engine = read_engine(path)
    if half is not None and half == (engine.description.precision == "fp32"):
        raise TwinsrError(f"{path} was built in {engine.description.precision}, which cannot change: leave `half` out")
    return EngineBackend(engine, cuda.Gpu(gpu or 0))
