"""Build a TensorRT engine: python export/to_trt.py --fp16 [--model M] [--size 640x360] [-o model.engine]."""

import sys
from functools import partial
from pathlib import Path

from onnx import ModelProto

from twinsr.calibration.int8 import calibrate
from twinsr.console import Output, command_line, run_command, table
from twinsr.description import Size
from twinsr.errors import TwinsrError
from twinsr.export.exporter import graph_for
from twinsr.export.frame_options import NO_OPTIONS, FrameOptions, frame_graph
from twinsr.files import check_output, refuse_overwriting
from twinsr.runtime.backends.tensorrt import cuda, library
from twinsr.runtime.backends.tensorrt.builder import BuildOptions, build_engine
from twinsr.runtime.backends.tensorrt.cache import default_timing_cache
from twinsr.runtime.backends.tensorrt.engine_file import sidecar, write_engine
from twinsr.runtime.catalogue import DEFAULT_MODEL, ENGINE_SUFFIXES, model_path, shipped_int8
from twinsr.runtime.graphs.graph import description_of, read_graph
from twinsr.runtime.spec import FrameSpec

_NO_GPU_NOTE = (
    "No GPU was found, so this engine has not been run. It shows that the model builds, and only TensorRT-RTX on an "
    "SM86 card (GeForce RTX 30 series) can load it. For a Jetson, run this command on the board."
)


def to_trt(
    model: str = DEFAULT_MODEL,
    fp16: bool = False,
    int8: bool = False,
    data: Path | None = None,
    frames: FrameOptions = NO_OPTIONS,
    workspace: int | None = None,
    timing_cache: Path | None = None,
    output: Output = Path("model.engine"),
) -> None:
    """Build a TensorRT engine, in fp32 unless told otherwise. On a GPU it is kept only if it agrees with ONNX Runtime.

    A model that takes any size is built at 640x360 by default.

    Args:
        model: A shipped name, an .onnx file, or weights (which need PyTorch).
        fp16: Half precision.
        int8: INT8 where calibration allows it, and fp16 elsewhere.
        data: Stereo pairs from your camera to calibrate INT8 on. Shipped models have a calibration of their own.
        workspace: The most scratch memory one layer may use, in MB.
        timing_cache: A file that speeds up later builds. By default one in your cache folder.
        output: The engine to write. Its description goes beside it, with .json added.
    """
    check_output(output, *ENGINE_SUFFIXES)
    refuse_overwriting([model_path(model)], [timing_cache] if timing_cache else [])
    if (data and not int8) or (workspace is not None and workspace < 1):
        raise TwinsrError("--data is for --int8, and --workspace must be at least 1: change the options")
    gpu = cuda.Gpu() if cuda.gpu_count() else None
    library.load(bool(gpu))  # refuse before a long export
    graph = frame_graph(model, frames, needs_size=True, source=partial(_int8_graph, data=data) if int8 else graph_for)
    half = fp16 or description_of(graph).precision != "fp32"
    engine, _ = build_engine(graph, gpu, BuildOptions(half, workspace, timing_cache or default_timing_cache()))
    write_engine(engine, output)
    facts: dict[str, object] = {"engine": output, "description": sidecar(output)}
    facts |= {
        "precision": engine.description.precision,
        "frames": FrameSpec.of(engine.description).summary(),
        **engine.build,
    }
    print(table([fact for fact in facts.items() if fact[1]]))
    if not gpu:
        print(_NO_GPU_NOTE)


def _int8_graph(model: str, size: Size | None, data: Path | None) -> ModelProto:
    if data:
        return calibrate(graph_for(model, size), data)[0]
    graph = read_graph(shipped_int8(model) or model_path(model)) if model_path(model).suffix == ".onnx" else None
    if graph and description_of(graph).precision == "int8" and (not size or description_of(graph).size in (None, size)):
        return graph
    raise TwinsrError(f"{model} has no INT8 calibration at this size: add --data FOLDER, with pairs from your camera")


def main(arguments: list[str]) -> None:
    run_command(to_trt, arguments)


if __name__ == "__main__":
    with command_line():
        main(sys.argv[1:])
