"""Export a model as one self-describing ONNX file: python export/to_onnx.py [--model M] [--size 640x360]."""

import sys
from pathlib import Path

from twinsr.console import Output, command_line, run_command
from twinsr.export.frame_options import NO_OPTIONS, FrameOptions, frame_graph
from twinsr.files import check_output, refuse_overwriting
from twinsr.runtime.catalogue import DEFAULT_MODEL, model_path
from twinsr.runtime.graphs.fusing import in_fusable_form
from twinsr.runtime.graphs.graph import write_graph
from twinsr.runtime.graphs.half import in_half


def to_onnx(
    model: str = DEFAULT_MODEL,
    frames: FrameOptions = NO_OPTIONS,
    fp16: bool = False,
    output: Output = Path("model.onnx"),
) -> None:
    """Export a model to ONNX, from a camera's frames to the finished ones. Where it can, the graph takes any size.

    Args:
        model: A shipped name, an .onnx file, or weights (which need PyTorch, and must agree with it).
        fp16: Compute in half precision. The inputs and outputs keep their types.
        output: The .onnx file to write.
    """
    check_output(output, ".onnx")
    refuse_overwriting([model_path(model)], [output])
    graph = frame_graph(model, frames)
    write_graph(in_half(in_fusable_form(graph)) if fp16 else graph, output)
    print(output)


def main(arguments: list[str]) -> None:
    run_command(to_onnx, arguments)


if __name__ == "__main__":
    with command_line():
        main(sys.argv[1:])
