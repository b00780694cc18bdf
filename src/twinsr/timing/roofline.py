"""An estimate, not a measurement, of an engine's time on each Jetson, from its kernels' operations and bytes."""

import math
from typing import NamedTuple

from onnx import ModelProto

from twinsr.description import Size
from twinsr.errors import TwinsrError
from twinsr.export.frame_options import FrameOptions, frame_graph
from twinsr.runtime.backends.tensorrt.build_log import Kernel
from twinsr.runtime.backends.tensorrt.builder import BuildOptions, build_engine

SHARE_OF_PEAK = 0.6


class Board(NamedTuple):
    """NVIDIA's dense peaks."""

    fp16_teraflops: float
    int8_teraops: float
    gigabytes_per_second: float


BOARDS = {
    "Orin Nano Super": Board(17, 33, 102),
    "Orin NX Super": Board(19, 38, 102),
    "AGX Orin": Board(43, 85, 205),
    "AGX Thor": Board(258, 517, 273),
}


def estimate_boards(model: str, size: Size) -> dict[str, float]:
    """Milliseconds for the model's fp16 engine, or its INT8 one if it is calibrated."""
    return estimate_graph(frame_graph(model, FrameOptions(size=str(size))))


def estimate_graph(graph: ModelProto) -> dict[str, float]:
    _, build_log = build_engine(graph, None, BuildOptions())
    if not build_log.kernels:
        raise TwinsrError("this TensorRT-RTX does not list its kernels: pip install '.[rtx]' for the one that does")
    return {name: estimated_ms(build_log.kernels, board) for name, board in BOARDS.items()}


def estimated_ms(kernels: list[Kernel], board: Board) -> float:
    """Each kernel takes the longer of its arithmetic and its memory traffic. Launch overheads are left out."""
    seconds = 0.0
    for kernel in kernels:
        datatype = kernel.inputs[0].datatype if kernel.inputs else "Half"
        peak = {"Int8": board.int8_teraops, "Half": board.fp16_teraflops}.get(datatype, board.fp16_teraflops / 2)
        moved = sum(operand.bytes for operand in (*kernel.inputs, *kernel.constants, *kernel.outputs))
        seconds += max(2 * multiplications(kernel) / (peak * 1e12), moved / (board.gigabytes_per_second * 1e9))
    return 1000 * seconds / SHARE_OF_PEAK


def multiplications(kernel: Kernel) -> int:
    """Those of convolutions and matrix products. Other kernels are bound by memory."""
    if not (kernel.inputs and kernel.outputs):
        return 0
    first, made = kernel.inputs[0].shape, math.prod(kernel.outputs[0].shape)
    if kernel.is_fused_attention:
        return 2 * made * kernel.inputs[1].shape[-1]
    if kernel.kind == "correlation" or "Corr" in kernel.name:
        weights = max(
            (operand.shape for operand in kernel.constants if len(operand.shape) >= 4), key=math.prod, default=()
        )
        return made * math.prod(weights[-3:])
    if kernel.kind == "gemm" or "Fc" in kernel.name:
        # The summed side is the input's last, unless a constant stands on the left and the last side passes through.
        constant_on_left = len(kernel.inputs) == 1 and first[-2:-1] != kernel.outputs[0].shape[-2:-1]
        return made * first[-2 if constant_on_left else -1]
    return 0
