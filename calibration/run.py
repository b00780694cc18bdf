"""Calibrate: python calibration/run.py int8 --model M --data DIR -o out.onnx."""

import sys
from pathlib import Path

from twinsr.calibration.int8 import DEFAULT_BUDGET_DB, DEFAULT_PAIRS, calibrate
from twinsr.console import Output, command_line, run_subcommand
from twinsr.description import Size
from twinsr.export.exporter import graph_for
from twinsr.files import check_output, refuse_overwriting, written_aside
from twinsr.runtime.catalogue import DEFAULT_MODEL, model_path
from twinsr.runtime.graphs.graph import at_size, write_graph


def int8(
    data: Path,
    model: str = DEFAULT_MODEL,
    size: str | None = None,
    budget: float = DEFAULT_BUDGET_DB,
    pairs: int = DEFAULT_PAIRS,
    output: Output = Path("model.int8.onnx"),
) -> None:
    """Write a Q/DQ graph with as much of its work in INT8 as the budget allows.

    Args:
        data: A folder of stereo pairs from your camera. They need no labels.
        model: A shipped name, an .onnx file, or weights (which need PyTorch).
        size: WIDTHxHEIGHT of one view, if not the graph's own.
        budget: The most PSNR to lose on the chosen pairs, in dB.
        pairs: How many representative pairs to choose.
        output: The graph to write. Its report goes beside it, with .txt added.
    """
    wanted = Size.parse(size) if size else None
    check_output(output, ".onnx")
    refuse_overwriting([model_path(model)], [output])
    graph = graph_for(model, wanted)
    calibrated, report = calibrate(at_size(graph, wanted) if wanted else graph, data, budget, pairs)
    report_path = output.with_name(f"{output.name}.txt")
    with written_aside(report_path) as aside:
        aside.write_text(str(report), encoding="utf-8")
        write_graph(calibrated, output)
    print(report.summary(), output, report_path, sep="\n")


def main(arguments: list[str]) -> None:
    run_subcommand({"int8": int8}, arguments)


if __name__ == "__main__":
    with command_line():
        main(sys.argv[1:])
