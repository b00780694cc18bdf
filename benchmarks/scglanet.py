"""SCGLANet: quality at each precision, speed against the yardstick, memory, and TensorRT builds."""

import tempfile
from pathlib import Path
from typing import Literal

import tyro
from common import heading, psnr_on, random_weights, report, twinsr, yardstick_seconds

from twinsr.runtime.backends.tensorrt.builder import BuildOptions, build_engine
from twinsr.runtime.catalogue import shipped_int8
from twinsr.runtime.graphs.graph import read_graph

LITE = "scglanet-lite-x4"
Part = Literal["quality", "speed", "paper-size"]


def main(kitti: Path, yardstick: Path, parts: tuple[Part, ...] = ("quality", "speed", "paper-size")) -> None:
    heading("SCGLANet")
    with tempfile.TemporaryDirectory() as scratch:
        if "quality" in parts:
            quality(kitti)
        if "speed" in parts:
            graph = exported("scglanet-t", Path(scratch))
            ours = twinsr("bench", "--model", graph, "--device", "cpu", "--runs", 3, "--warm-up", 1, "--json").json
            seconds, theirs = ours["p50_ms"] / 1000, yardstick_seconds(yardstick, "scglanet-t")
            report("scglanet-t, 320x180", f"{seconds:.2f} s, {ours['peak_host_mb']:.0f} MB")
            report("the yardstick's", f"{theirs:.2f} s: {theirs / seconds:.2f} times as long")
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
    report(f"{size}: export at 320x180, run, and compare with PyTorch", f"{run.seconds:.0f} s, {run.peak_mb:.0f} MB")
    _, log = build_engine(read_graph(path), None, BuildOptions(half=True))
    fused = sum(kernel.is_fused_attention for kernel in log.kernels)
    activations = (log.activation_bytes or 0) / 1e6
    report(f"{size}: fp16 engine", f"{len(log.kernels)} kernels, {fused} fused attentions, {activations:.0f} MB")
    return path


if __name__ == "__main__":
    tyro.cli(main)
