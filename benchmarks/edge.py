"""The edge models: quality, speed against NAFSSR-T, scaling with frame size, streaming, and estimates."""

import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Literal, get_args

import cv2
import numpy as np
import torch
from common import eager_seconds, heading, psnr_on, python, report, run_script, times_as_fast, twinsr
from plot import plot

from twinsr.calibration.layers import find_layers
from twinsr.description import DEFAULT_SIZE, Size
from twinsr.errors import TwinsrError
from twinsr.export.exporter import graph_for
from twinsr.host import peak_megabytes
from twinsr.images import Picture, write_pictures
from twinsr.models.weights import load_weights
from twinsr.runtime import StereoUpscaler, Stream
from twinsr.runtime.catalogue import DEFAULT_MODEL, shipped_int8, weights_path
from twinsr.runtime.graphs.graph import at_size, description_of
from twinsr.runtime.sample import motorcycle
from twinsr.runtime.tiling import rounded_up
from twinsr.timing.roofline import estimate_boards

Part = Literal["quality", "ratio", "speed", "stream", "boards"]
_PLOTTED = ("edge-x4", "scglanet-lite-x4")
X4_MODELS, X2_MODELS = ("edge-x4", "camera-x4"), ("edge-x2", "camera-x2")


def main(
    test: Path | None = None,
    yardstick: Path | None = None,
    parts: tuple[Part, ...] = get_args(Part),
    picture: Path | None = None,
) -> None:
    """Measure the edge models. Only quality and the picture need anything from outside the repository.

    Args:
        test: A folder of KITTI2015/ and Middlebury4/. Without it, quality is left out.
        yardstick: A fixed script that times the papers' networks, as a second baseline.
        parts: Which to run. 'ratio' is the headline: each model against NAFSSR-T in eager PyTorch.
        picture: Plot quality against time to this file. The peers' times are relative to the yardstick's.
    """
    if picture and not (test and yardstick and "ratio" in parts):
        raise TwinsrError("--picture needs --test, --yardstick and the ratio part: give them")
    heading("Edge models")
    if "stream" in parts:  # first, while this process's peak memory is the stream's
        streaming()
    if "quality" in parts and test:
        quality(test / "KITTI2015", test / "Middlebury4")
    elif "quality" in parts:
        report("quality", "left out: give --test")
    if "ratio" in parts:
        shares = ratios(yardstick)
        if picture and test:
            plot(
                {model: (psnr_on(test / "KITTI2015", model), shares[model]) for model in shares if model in _PLOTTED},
                picture,
            )
    if "speed" in parts:
        speed()
    if "boards" in parts:
        for what, model in (("fp16", DEFAULT_MODEL), ("INT8", str(shipped_int8(DEFAULT_MODEL)))):
            estimate = estimate_boards(model, Size(640, 360))["Orin Nano Super"]
            report(f"{DEFAULT_MODEL}, 640x360, {what}, Orin Nano Super (an estimate)", f"{estimate:.1f} ms")
    if torch.cuda.is_available():
        ours, theirs = seconds_with_cuda_graph("edge-x4"), eager_seconds("nafssr-t", yardstick, "cuda")
        report(f"edge-x4 on {torch.cuda.get_device_name()}", f"{1000 * ours:.2f} ms: {times_as_fast(ours, theirs)}")


def quality(kitti: Path, middlebury: Path) -> None:
    for what, options in (("clean", ()), ("one view twice", ("--one-view",)), ("camera", ("--degradation", "camera"))):
        for models in (X4_MODELS, X2_MODELS):
            named = (part for model in models for part in ("--model", model))
            for method, scores in twinsr("eval", kitti, *named, *options, "--json").json["methods"].items():
                report(f"{method}, KITTI2015, {what}", f"{scores['psnr']:.3f} dB")
    report("edge-x4, KITTI2015, INT8", f"{psnr_on(kitti, shipped_int8('edge-x4')):.3f} dB")
    scores = twinsr("eval", middlebury, "--model", "edge-x4", "--disparity", "--json").json
    for method in ("bicubic", "model"):
        figures = f"{scores[method]['psnr']:.3f} dB, disparity error {scores[method]['disparity_px']:.3f} px"
        report(f"Middlebury4 at x4, {method.replace('model', 'edge-x4')}", figures)


def bench(model: str, size: Size, runs: int) -> tuple[float, float]:
    """Milliseconds, and megabytes at the peak."""
    options = ("--size", size, "--runs", runs, "--warm-up", (runs + 3) // 5, "--json")
    found = twinsr("bench", "--model", model, *options).json
    return found["p50_ms"], found["peak_host_mb"]


def ratios(yardstick: Path | None) -> dict[str, float]:
    """Returns each model's time as a share of the yardstick's, or without one, of our own NAFSSR-T's."""
    small = {model: bench(model, DEFAULT_SIZE, 15)[0] for model in (*X4_MODELS, *X2_MODELS, "scglanet-lite-x4")}
    baselines, peak = eager_seconds("nafssr-t", yardstick), arithmetic_peak()
    for name, seconds in baselines.items():
        report(f"{name}, 320x180", f"{1000 * seconds:.0f} ms")
    report("the fp32 peak of this machine, by large convolutions", f"{peak / 1e9:.0f} GMAC/s")
    for model, ms in small.items():
        graph = graph_for(model)
        multiple = description_of(graph).size_multiple
        padded = Size(*(rounded_up(side, multiple) for side in DEFAULT_SIZE))
        macs = sum(layer.macs for layer in find_layers(at_size(graph, padded)))
        work = f"{macs / 1e9:.1f} GMAC, {1000 * macs / ms / peak:.0%} of peak"
        report(f"{model}, 320x180", f"{ms:.0f} ms, {times_as_fast(ms / 1000, baselines)}; {work}")
    return {model: ms / 1000 / list(baselines.values())[-1] for model, ms in small.items()}


def speed() -> None:
    usual_ms = bench("edge-x4", DEFAULT_SIZE, 15)[0]
    for size, runs in ((Size(160, 90), 15), (Size(641, 359), 3), (Size(1920, 1080), 2), (Size(3840, 2160), 1)):
        ms, megabytes = bench("edge-x4", size, runs)
        per_pixel = ms / (size.width * size.height) / (usual_ms / (320 * 180))
        report(f"edge-x4, {size}", f"{ms:.0f} ms, {per_pixel:.2f} times the cost a pixel, {megabytes:.0f} MB")
    with TemporaryDirectory() as scratch:
        files = {
            Path(scratch, f"{side}.png"): Picture(view) for side, view in zip("LR", pair_at(640, 360), strict=True)
        }
        write_pictures(files)
        for model in (DEFAULT_MODEL, "edge-x4"):
            starts = [twinsr("stereo", *files, "--model", model, "-o", Path(scratch, "out")).seconds for _ in range(3)]
            report(f"twinsr stereo, {model}, 640x360, from a cold start", f"{median(starts):.2f} s")
    timed = "import time; t = time.perf_counter(); import twinsr.runtime; print(time.perf_counter() - t)"
    report("import twinsr.runtime", f"{float(python('-c', timed)):.2f} s")


def streaming() -> None:
    pair = pair_at(160, 90)
    with StereoUpscaler() as upscale:
        plain, streamed, peaks = 0.0, 0.0, []
        with Stream(upscale) as stream:
            for _ in range(5):  # in turns, since this machine's speed drifts
                start = time.perf_counter()
                for _ in range(40):
                    upscale(*pair)
                plain += time.perf_counter() - start
                start = time.perf_counter()
                sum(1 for _ in stream.map([tuple(pair)] * 200))
                streamed += time.perf_counter() - start
                peaks.append(peak_megabytes())
    report("1,000 streamed 160x90 pairs, against plain calls' rate", f"{(1000 / streamed) / (200 / plain):.0%}")
    report("peak memory after 200 and after 1,000", f"{peaks[0]:.0f} MB, {peaks[-1]:.0f} MB")


def pair_at(width: int, height: int) -> list[np.ndarray]:
    return [cv2.resize(view, (width, height), interpolation=cv2.INTER_AREA) for view in motorcycle()]


def arithmetic_peak() -> float:
    """Multiply-adds a second, by the best of several large convolutions."""
    x = torch.rand(4, 256, 48, 48).contiguous(memory_format=torch.channels_last)
    kernel, seconds = torch.rand(256, 256, 3, 3).contiguous(memory_format=torch.channels_last), []
    for _ in range(12):
        start = time.perf_counter()
        torch.nn.functional.conv2d(x, kernel)
        seconds.append(time.perf_counter() - start)
    return 4 * 46 * 46 * kernel.numel() / min(seconds)


@torch.inference_mode()
def seconds_with_cuda_graph(model: str) -> float:
    """PyTorch in fp16 at 320x180. No GPU has run this function."""
    network, pair = load_weights(weights_path(model))[0].cuda().half(), torch.rand(1, 2, 180, 320, 3).cuda().half()
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(3):
            network(pair)
    torch.cuda.synchronize()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        network(pair)
    start = time.perf_counter()
    for _ in range(200):
        graph.replay()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) / 200


if __name__ == "__main__":
    run_script(main)
