"""twinsr bench --model M"""

from dataclasses import asdict
from json import dumps

from twinsr.commands.options import DEFAULTS, ModelOptions
from twinsr.console import run_command, table
from twinsr.description import Size, check_size
from twinsr.errors import TwinsrError
from twinsr.export.exporter import description_for
from twinsr.runtime.stereo import StereoUpscaler
from twinsr.runtime.upscaler import Upscaler
from twinsr.timing.latency import measure_latency
from twinsr.timing.profiling import profile_layers
from twinsr.timing.roofline import estimate_boards

_LAYERS_SHOWN = 15


def bench(
    options: ModelOptions = DEFAULTS,
    size: str | None = None,
    runs: int = 20,
    warm_up: int = 2,
    profile: bool = False,
    estimate: bool = False,
    json: bool = False,
) -> None:
    """Time a model as an app calls it: NumPy frames in and out, with any tiling.

    Args:
        size: WIDTHxHEIGHT of one view. By default the model's own, or 320x180.
        runs: Calls that are timed.
        warm_up: Calls before those.
        profile: Also run one tile through Polygraphy, with the time of each layer.
        estimate: Also estimate each Jetson's time, from the kernels of a TensorRT-RTX build.
        json: Print JSON instead of tables.
    """
    if runs < 1 or warm_up < 0:
        raise TwinsrError("--runs must be at least 1, and --warm-up at least 0")
    kind = StereoUpscaler if description_for(options.model).views == 2 else Upscaler
    with kind([options.model, *options.average_with], **options.keywords()) as upscaler:
        frame = Size.parse(size) if size else upscaler.description.default_size
        check_size(frame, "--size")
        latency = measure_latency(upscaler, frame, runs, warm_up)
    tile = upscaler.description.size or frame
    layers = profile_layers(options.model, upscaler.backend, tile, runs) if profile else None
    boards = estimate_boards(options.model, tile) if estimate else None
    if json:
        extras = {"profile": layers and asdict(layers), "estimated_ms": boards}
        print(dumps({**asdict(latency), **{key: value for key, value in extras.items() if value}}, indent=1))
        return
    print(
        table([(key, round(value, 2) if isinstance(value, float) else value) for key, value in asdict(latency).items()])
    )
    if layers:
        print(f"\nPolygraphy's {layers.runner}, one {tile} tile: {layers.mean_ms:.2f} ms, with the profiler's overhead")
        slowest = list(layers.layers_ms.items())[:_LAYERS_SHOWN]
        print(table([("ms", "layer"), *((f"{ms:.2f}", layer) for layer, ms in slowest)]))
    if boards:
        print(f"\nEstimates, not measurements, for one {tile} tile: operations and bytes moved at 60% of peak")
        print(table([(board, f"{ms:.1f} ms") for board, ms in boards.items()]))


def main(arguments: list[str]) -> None:
    run_command(bench, arguments)
