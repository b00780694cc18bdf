"""Calibrate: python calibration/run.py int8 --model M --data DIR -o out.onnx, or rig --data DIR."""

import math
import sys
from dataclasses import asdict
from pathlib import Path

from twinsr.calibration.chessboard import calibrate_rig
from twinsr.calibration.int8 import DEFAULT_BUDGET_DB, DEFAULT_PAIRS, calibrate
from twinsr.console import Output, command_line, run_subcommand, table
from twinsr.description import Size
from twinsr.errors import TwinsrError
from twinsr.export.exporter import graph_for
from twinsr.files import atomic_write, check_output, refuse_overwriting
from twinsr.runtime.catalogue import DEFAULT_MODEL, model_path
from twinsr.runtime.graphs.graph import at_size, write_graph
from twinsr.runtime.rigs.stated import Lens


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
        data: A folder of stereo pairs from your camera, or of sharp pictures for a dual-lens rig. They need no labels.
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
    with atomic_write(report_path) as aside:
        aside.write_text(str(report), encoding="utf-8")
        write_graph(calibrated, output)
    print(report.summary(), output, report_path, sep="\n")


def rig(
    data: Path,
    square: float | None = None,
    board: str | None = None,
    lens: Lens | None = None,
    output: Output = Path("rig.json"),
) -> None:
    """Calibrate a stereo camera from pairs of chessboard pictures, and report its error.

    Args:
        data: A folder of pairs, ten or more with the board at varied places and tilts.
        square: The side of one square, in the unit that depth should have. Without it, depth is in squares.
        board: Inner corners, such as 9x6. By default they are counted from the pictures.
        lens: The lens model. By default both are fitted, and the pinhole is kept unless the fisheye fits better.
        output: The file to write, for --rig.
    """
    corners = Size.parse(board) if board else None
    if (corners and min(corners) < 3) or not (square is None or 0 < square < math.inf):
        raise TwinsrError("--board needs at least 3 inner corners each way, and --square must be positive")
    check_output(output, ".json")
    found, errors = calibrate_rig(data, corners, square or 1.0, lens)
    found.save(output, errors=asdict(errors))
    baseline = f"{found.baseline:.5g}" + ("" if square else " squares (give --square for metric depth)")
    print(table([*asdict(errors).items(), ("baseline", baseline)]), output, sep="\n")


def main(arguments: list[str]) -> None:
    run_subcommand({"int8": int8, "rig": rig}, arguments)


if __name__ == "__main__":
    with command_line():
        main(sys.argv[1:])
