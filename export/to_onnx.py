"""Export a model as one self-describing ONNX file: python export/to_onnx.py [--model M] [--size 320x180]."""

import sys
from pathlib import Path

from twinsr.console import Output, command_line, run_command
from twinsr.description import Pixels, Size
from twinsr.export.exporter import export_graph
from twinsr.files import check_output
from twinsr.runtime.catalogue import DEFAULT_MODEL, weights_path
from twinsr.runtime.graphs.graph import write_graph


def to_onnx(
    model: str = DEFAULT_MODEL, size: str | None = None, pixels: Pixels = "uint8", output: Output = Path("model.onnx")
) -> None:
    """Export a model to ONNX. The file appears once it keeps TensorRT's rules and agrees with PyTorch.

    Args:
        model: A shipped name, our weights or a published .pth.
        size: WIDTHxHEIGHT of one view. By default any size where the network allows it, or else 320x180.
        pixels: uint8, or float32 from 0 to 1 and unclipped.
        output: The .onnx file to write.
    """
    weights = weights_path(model)
    check_output(output, ".onnx")
    write_graph(export_graph(weights, Size.parse(size) if size else None, pixels), output)
    print(output)


def main(arguments: list[str]) -> None:
    run_command(to_onnx, arguments)


if __name__ == "__main__":
    with command_line():
        main(sys.argv[1:])
