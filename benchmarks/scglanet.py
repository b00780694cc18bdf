"""SCGLANet: quality at each precision, speed against eager PyTorch, memory, and TensorRT builds."""

import tempfile
from pathlib import Path
from typing import Literal, get_args

from common import eager_seconds, heading, psnr_on, random_weights, report, run_script, times_as_fast, twinsr

from twinsr.runtime.backends.tensorrt.builder import BuildOptions, build_engine
from twinsr.runtime.catalogue import shipped_int8
from twinsr.runtime.graphs.graph import read_graph

LITE = "scglanet-lite-x4"
Part = Literal["quality", "speed", "large-frame", "paper-size"]


def main(kitti: Path | None = None, yardstick: Path | None = None, parts: tuple[Part, ...] = get_args(Part)) -> None:
    """Measure SCGLANet. Only quality needs anything from outside the repository.

    Args:
        kitti: The papers' 20 pairs of KITTI 2015. Without them, quality is left out.
        yardstick: A fixed script that times the papers' networks, as a second baseline.
        parts: Which to run.
    """
    heading("SCGLANet")
    with tempfile.TemporaryDirectory() as scratch:
        if "quality" in parts and kitti:
            quality(kitti)
        elif "quality" in parts:
            report("quality", "left out: give --kitti")
        if "speed" in parts:
            graph = exported("scglanet-t", Path(scratch))
            ours = twinsr("bench", "--model", graph, "--device", "cpu", "--runs", 3, "--warm-up", 1, "--json").json
            seconds, baselines = ours["p50_ms"] / 1000, eager_seconds("scglanet-t", yardstick)
            for name, theirs in baselines.items():
                report(f"{name}, 320x180", f"{theirs:.2f} s")
            figures = f"{seconds:.2f} s, {ours['peak_host_mb']:.0f} MB, {times_as_fast(seconds, baselines)}"
            report("scglanet-t, 320x180", figures)
        if "large-frame" in parts:
            large = twinsr("bench", "--model", LITE, "--size", "1920x1080", "--runs", 1, "--warm-up", 0, "--json").json
            report(f"{LITE}, 1920x1080", f"{large['p50_ms'] / 1000:.1f} s, {large['peak_host_mb']:.0f} MB")
        if "paper-size" in parts:
            exported("scglanet-l", Path(scratch))


def quality(kitti: Path) -> None:
    for scale in (4, 2):
        bicubic = twinsr("eval", kitti, "--model", "bicubic", "--scale", scale, "--json").json["bicubic"]["psnr"]
        report(f"bicubic, x{scale}", f"{bicubic:.3f} dB")
    on_torch = ("--backend", "torch")
    for what, arguments in {
        "ONNX Runtime": (LITE, "--backend", "onnxruntime"),
        "PyTorch, whole frames": (LITE, *on_torch),
        "PyTorch, 160x56 tiles": (LITE, *on_torch, "--tile", "160x56"),
        "PyTorch, half precision": (LITE, *on_torch, "--half", True),
        "ONNX Runtime, INT8": (shipped_int8(LITE), "--backend", "onnxruntime"),
    }.items():
        report(f"{LITE}, {what}", f"{psnr_on(kitti, *arguments):.3f} dB")


def exported(size: str, folder: Path) -> Path:
    """Export also runs the graph, to compare it with PyTorch."""
    path = folder / f"{size}.onnx"
    run = twinsr("to-onnx", "--model", random_weights(size, folder), "--size", "320x180", "-o", path)
    cost = f"{run.core_seconds:.0f} core-seconds, {run.peak_mb:.0f} MB"
    report(f"{size}: export at 320x180, run, and compare with PyTorch", cost)
    _, log = build_engine(read_graph(path), None, BuildOptions(half=True))
    fused = sum(kernel.is_fused_attention for kernel in log.kernels)
    activations = (log.activation_bytes or 0) / 1e6
    report(f"{size}: fp16 engine", f"{len(log.kernels)} kernels, {fused} fused attentions, {activations:.0f} MB")
    return path


if __name__ == "__main__":
    run_script(main)
