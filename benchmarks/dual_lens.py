"""Dual lens: quality, noise, steadiness and speed."""

import time
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal, get_args
from unittest.mock import patch

import cv2
import numpy as np
from common import heading, report, run_script, twinsr

from twinsr.datasets import find_dual_lens_shots
from twinsr.description import size_of
from twinsr.export.exporter import export_graph
from twinsr.host import keep_freed_memory
from twinsr.images import read_rgb
from twinsr.metrics import luma_scores, psnr
from twinsr.optics import quantised
from twinsr.runtime import DualLensUpscaler
from twinsr.runtime.dual_lens import fusing
from twinsr.runtime.graphs.graph import write_graph
from twinsr.train.evaluation.dual_lens_cases import Case, stored_cases

Part = Literal["quality", "noise", "speed", "1080p", "real"]
_BRIGHTNESSES = (1.0, 0.25)
_WIDE_NOISES = (1, 2, 3, 6, 12)
_BOTH_NOISES = ((0, 3), (0, 12), (0, 30), (3, 3), (3, 8), (12, 0), (12, 12))
_EDGE_REACH = 8


def main(data: Path, parts: tuple[Part, ...] = get_args(Part), paper: bool = False, keep: Path | None = None) -> None:
    """Measure dual lens on cases with a truth, and on real pairs.

    Args:
        data: A folder that holds synthetic/ and real/.
        parts: What to measure.
        paper: Run the paper recipe in full on bedroom_ag_x2 instead: a quarter of an hour on one core.
        keep: A folder for the profiles and results. Profiles that are already there are used as they are.
    """
    heading("Dual lens")
    if paper:
        run = twinsr("eval", data / "synthetic/bedroom_ag_x2", "--recipe", "paper", "--json")
        (methods,) = run.json["scenes"].values()
        report("bicubic, no fusion, fusion", ", ".join(f"{own['psnr']:.2f}" for own in methods.values()) + " dB")
        report("the paper recipe", f"{run.core_seconds:.0f} core-seconds")
        return
    keep_freed_memory()
    with TemporaryDirectory() as scratch:
        folder, pairs = keep or Path(scratch), find_dual_lens_shots(data / "synthetic")
        for case in stored_cases(data / "synthetic"):
            saved = adapted(case.name, pairs[case.name], case.scale, folder)
            for part, measure in (("quality", quality), ("noise", noise), ("speed", speed)):
                if part in parts:
                    measure(case, saved)
        real = find_dual_lens_shots(data / "real")
        if "1080p" in parts:
            full_hd(real["iphone11_city"], folder / "bedroom_ag_x2.safetensors")
        if "real" in parts:
            for name, pair in real.items():
                adapted(name, pair, 4 if "4x" in name else 2, folder)


def adapted(name: str, pair: tuple[Path, Path], scale: int, folder: Path) -> Path:
    saved = folder / f"{name}.safetensors"
    if not saved.exists():
        run = twinsr("dual-lens", *pair, "--scale", scale, "-o", folder / f"{name}.png", "--save-rig", saved)
        report(f"{name}: the whole command", f"{run.core_seconds:.1f} core-seconds, {run.peak_mb:.0f} MB")
    return saved


def exported(saved: Path) -> Path:
    if not (graph := saved.with_suffix(".onnx")).exists():
        write_graph(export_graph(saved), graph)
    return graph


def bicubic(wide: np.ndarray, truth: np.ndarray) -> np.ndarray:
    return cv2.resize(wide, size_of(truth), interpolation=cv2.INTER_CUBIC)


def noisy(picture: np.ndarray, sigma: float, brightness: float, seed: int) -> np.ndarray:
    return quantised(picture * brightness + np.random.default_rng(seed).normal(0, sigma, picture.shape))


def gain(picture: np.ndarray, over: np.ndarray, truth: np.ndarray) -> float:
    """In dB: in luma or in RGB, whichever is less."""
    rgb = [each.astype(np.float32) for each in (picture, over, truth)]
    luma = [cv2.cvtColor(each, cv2.COLOR_RGB2GRAY) for each in rgb]
    return min(psnr(first, last) - psnr(second, last) for first, second, last in (rgb, luma))


def quality(case: Case, saved: Path) -> None:
    with DualLensUpscaler.load(saved) as profile:
        pictures = bicubic(case.wide, case.truth), profile(case.wide), profile(case.wide, case.tele)
    luma = ", ".join(f"{luma_scores(picture, case.truth)['psnr']:.2f}" for picture in pictures)
    report(f"{case.name}: bicubic, no fusion, fusion", f"{luma} dB ({psnr(pictures[2], case.truth):.2f} in RGB)")


def noise(case: Case, saved: Path) -> None:
    over_bicubic: dict[tuple[float, ...], float] = {}
    over_unfused: dict[tuple[float, ...], float] = {}
    with DualLensUpscaler.load(saved) as profile:
        for brightness, sigma in product(_BRIGHTNESSES, _WIDE_NOISES):
            wide, truth = noisy(case.wide, sigma, brightness, 0), case.truth * brightness
            over_bicubic[brightness, sigma] = gain(profile(wide), bicubic(wide, truth), truth)
        for brightness, sigmas in product(_BRIGHTNESSES, _BOTH_NOISES):
            wide, tele = noisy(case.wide, sigmas[0], brightness, 0), noisy(case.tele, sigmas[1], brightness, 1)
            over_unfused[(brightness, *sigmas)] = gain(profile(wide, tele), profile(wide), case.truth * brightness)
        pairs = [(noisy(case.wide, 3, 1, seed), noisy(case.tele, 3, 1, 9 + seed)) for seed in range(3)]
        plain, fused = (np.array([profile(*pair[:count]) for pair in pairs], np.float32) for count in (1, 2))
    for what, gains in (("over bicubic", over_bicubic), ("from fusion", over_unfused)):
        worst = min(gains, key=gains.__getitem__)
        report(f"{case.name}: least gain {what}", f"{gains[worst]:+.2f} dB, at brightness and noise {worst}")
    overlap = cv2.morphologyEx((fused != plain).any((0, 3)).astype(np.uint8), cv2.MORPH_CLOSE, np.ones((31, 31)))
    edge = cv2.morphologyEx(overlap, cv2.MORPH_GRADIENT, np.ones((2 * _EDGE_REACH + 1,) * 2))
    changes = [np.abs(np.diff(video, axis=0)).mean((0, 3)) for video in (fused, plain)]
    ratios = (changes[0][where > 0].mean() / changes[1][where > 0].mean() for where in (edge, overlap))
    report(
        f"{case.name}: change between frames, fused over unfused", "{:.2f} at the edge, {:.2f} inside".format(*ratios)
    )


def least_seconds(calls: list[Callable[[], object]], rounds: int) -> np.ndarray:
    """Of each call. They take turns, so that a slow moment counts against all."""
    seconds = np.empty((rounds, len(calls)))
    for turn, index in np.ndindex(seconds.shape):
        start = time.perf_counter()
        calls[index]()
        seconds[turn, index] = time.perf_counter() - start
    return seconds.min(0)


def speed(case: Case, saved: Path) -> None:
    for file in (saved, exported(saved)):
        with DualLensUpscaler.load(file) as profile:
            plain, fused = least_seconds([partial(profile, case.wide), partial(profile, case.wide, case.tele)], 8)
            figures = f"{1000 * plain:.0f} ms, {1000 * fused:.0f} ms: {fused / plain:.2f} times"
            report(f"{case.name}: plain, fused, {profile.backend}", figures)


def full_hd(pair: tuple[Path, Path], saved: Path) -> None:
    """Two 1920x1080 cameras, cut from a real pair. Time does not depend on whose profile it is."""
    wide, tele = (cv2.resize(read_rgb(path), (1920, 1440), interpolation=cv2.INTER_AREA)[180:-180] for path in pair)
    with patch.object(fusing, "track", wraps=fusing.track) as spy, DualLensUpscaler.load(exported(saved)) as profile:
        plain, fused = least_seconds([partial(profile, wide), partial(profile, wide, tele)], 3)
    report(f"1080p: plain, fused, {profile.backend}", f"{plain:.2f} s, {fused:.2f} s: {fused / plain:.2f} times")
    report(
        "1080p: tracking, which stays on the CPU",
        f"{1000 * least_seconds([partial(fusing.track, *spy.call_args.args)], 9)[0]:.1f} ms",
    )
    report("1080p: a search, likewise", f"{least_seconds([partial(fusing.Shot.of, wide, tele)], 2)[0]:.2f} s")


if __name__ == "__main__":
    run_script(main)
