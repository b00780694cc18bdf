"""What the frame path costs and gains: python benchmarks/frame_path.py {rig,host,engines,cpu}"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from common import heading, report
from pytest import MonkeyPatch

from twinsr.console import command_line, run_subcommand
from twinsr.description import Size
from twinsr.export.frame_options import CAMERA_SIZE, FrameOptions, frame_graph
from twinsr.images import read_rgb
from twinsr.metrics import psnr
from twinsr.optics import quantised
from twinsr.resize import rescaling
from twinsr.runtime import StereoUpscaler
from twinsr.runtime.agreement import sample_frames
from twinsr.runtime.catalogue import DEFAULT_MODEL
from twinsr.runtime.rigs.options import RigOptions
from twinsr.runtime.rigs.stereo_rig import StereoRig, View, camera_matrix
from twinsr.timing.roofline import estimate_graph

ROOT = Path(__file__).parents[1]
CPU_CASES = (
    "edge-x2:320x180",
    *(f"edge-x4:{size}" for size in ("160x90", "320x180", "641x359", "1920x1080", "3840x2160")),
    *(f"scglanet-lite-x4:{size}" for size in ("320x180", "1920x1080")),
)
_TIMED_IMPORT = "import time; start = time.perf_counter(); import twinsr.runtime; print(time.perf_counter() - start)"
# The best call of those that fit in two seconds. A large frame's one call includes its set-up.
_TIMED_CALLS = """
import sys, time, cv2
from twinsr.runtime import StereoUpscaler
model, size, *pictures = sys.argv[1:]
views = [cv2.resize(cv2.imread(path), tuple(map(int, size.split("x")))) for path in pictures]
upscale, seconds = StereoUpscaler(model, device="cpu"), []
while sum(seconds) < 2 or (len(seconds) < 3 and sum(seconds) < 6):
    start = time.perf_counter()
    upscale(*views)
    seconds.append(time.perf_counter() - start)
print(min(seconds))
"""


def rolled_rig(size: Size, degrees: float = 1.0) -> StereoRig:
    """Two distorted cameras, rolled against each other by so much."""
    matrix = camera_matrix(size.width, size.width, (size.width - 1) / 2, (size.height - 1) / 2)
    left, right = (
        View(matrix, np.array([-0.03, 0, 0, 0, 0]), cv2.Rodrigues(np.radians([0, 0, roll]))[0], np.c_[matrix, shift])
        for roll, shift in ((0.6 * degrees, (0, 0, 0)), (-0.4 * degrees, (-0.1 * size.width, 0, 0)))
    )
    return StereoRig(left, right, size)


def rig(test: Path, model: str = DEFAULT_MODEL, degrees: float = 1.0) -> None:
    """PSNR through rolled, distorted cameras, which are simulated from the rectified pairs of TEST/Middlebury4."""
    heading(f"{model} with a rig, dB")
    plain, size = StereoUpscaler(model), Size(640, 480)
    scale = plain.scale
    small = rolled_rig(Size(size.width // scale, size.height // scale), degrees)
    enlarge = rescaling(scale, scale)
    views = [
        replace(v, matrix=enlarge @ v.matrix, projection=enlarge @ v.projection) for v in (small.left, small.right)
    ]
    large, with_rig = StereoRig(views[0], views[1], size), StereoUpscaler(model, rig=small)
    scores: dict[str, list[float]] = {}
    for scene in sorted((test / "Middlebury4/hr").iterdir()):
        truths = [read_rgb(scene / f"hr{index}.png")[: size.height, : size.width] for index in (0, 1)]
        if truths[0].shape[:2] != size[::-1]:
            continue
        raw = list(map(_seen_through, views, truths, [scale] * 2))
        outputs = {
            "rig=": with_rig(*raw),
            "upscale, then rectify": large.rectify(list(plain(*raw))),
            "one view given twice, then rectify": large.rectify([plain(view, view)[0] for view in raw]),
            "rectify, then upscale": plain(*small.rectify(raw)),
            "bicubic, then rectify": large.rectify([cv2.resize(v, size, interpolation=cv2.INTER_CUBIC) for v in raw]),
        }
        middle = np.s_[40:-40, 40:-40]
        for name, pair in outputs.items():
            scores.setdefault(name, []).extend(psnr(a[middle], b[middle]) for a, b in zip(pair, truths, strict=True))
    for name, own in scores.items():
        report(f"{name} ({len(own)} views)", f"{np.mean(own):.2f}")


def _seen_through(view: View, truth: np.ndarray, scale: int) -> np.ndarray:
    height, width = truth.shape[:2]
    where = view.rectify_points(np.indices((width, height)).T.reshape(-1, 2)).reshape(height, width, 2)
    seen = cv2.remap(truth, where.astype(np.float32), None, cv2.INTER_LANCZOS4, borderMode=cv2.BORDER_REFLECT)
    return quantised(cv2.resize(seen.astype(np.float32), None, None, 1 / scale, 1 / scale, cv2.INTER_AREA))


def host(model: str = DEFAULT_MODEL) -> None:
    """Host time and launches for 640x360 NV12 with a rig. The tests' stand-in GPU is told to compute nothing."""
    sys.path.append(str(ROOT / "tests"))
    from stand_in_gpu import StandIn

    heading("Around the backend, with the stand-in's own time")
    with tempfile.TemporaryDirectory() as cache, MonkeyPatch.context() as patch:
        patch.setenv("TWINSR_CACHE", cache)
        gpu = StandIn(patch).__enter__()
        with StereoUpscaler(model, colour="nv12", rig=rolled_rig(CAMERA_SIZE), size=CAMERA_SIZE) as upscale:
            frames = sample_frames(upscale.spec_for(CAMERA_SIZE), CAMERA_SIZE)
            out, gpu.computes = upscale(*frames), False
            sources, targets = [*frames, *map(np.copy, out)], [*map(np.copy, frames), *out]
            report("NumPy frames, with out=", _timed(lambda: upscale(*frames, out=out)))
            report("NumPy frames", _timed(lambda: upscale(*frames)))
            report("their copies in and out alone", _timed(lambda: list(map(np.copyto, targets, sources))))

            ring = [[list(map(gpu.array, arrays)) for arrays in (frames, out)] for _ in range(3)]

            def next_frame() -> None:
                ring.append(slot := ring.pop(0))
                upscale(*slot[0], out=slot[1])

            report("GPU arrays, in a ring of three", _timed(next_frame))
            gpu.replays = gpu.enqueues = gpu.copies = 0
            for _ in range(30):
                next_frame()
            report("in 30 more frames", f"{gpu.replays} replays, {gpu.enqueues} other launches, {gpu.copies} copies")


def _timed(call: Callable[[], object]) -> str:
    seconds = []
    for _ in range(300):
        start = time.perf_counter()
        call()
        seconds.append(time.perf_counter() - start)
    return f"{1000 * np.median(seconds):.3f} ms"


def engines(model: str = DEFAULT_MODEL) -> None:
    """Whole fp16 engines, built with TensorRT-RTX."""
    print(f"# {model} on an Orin Nano Super: estimates, not measurements")
    with tempfile.TemporaryDirectory() as folder:
        rolled_rig(CAMERA_SIZE).save(path := Path(folder, "rig.json"))
        cases = {
            "640x360 RGB": FrameOptions(size="640x360"),
            "640x360 NV12 to rectified NV12": FrameOptions(colour="nv12", calibration=RigOptions((path,))),
            "a 640x360 region of 1080p NV12": FrameOptions("1920x1080", "nv12", region=(640, 360, 640, 360)),
        }
        for name, options in cases.items():
            report(name, f"{estimate_graph(frame_graph(model, options))['Orin Nano Super']:.2f} ms")


def cpu(release: Path, cases: tuple[str, ...] = CPU_CASES) -> None:
    """This checkout against another, on uint8 RGB. Both run the other's graphs, so only the runtime differs."""
    heading(f"Seconds in {release}, and here")
    pictures = [ROOT / f"runtime/pictures/motorcycle_{side}.webp" for side in ("left", "right")]

    def compare(name: str, *arguments: object, repeats: int = 1) -> None:
        before, now = np.min([[_printed(tree, *arguments) for tree in (release, ROOT)] for _ in range(repeats)], 0)
        report(name, f"{before:.3f}, {now:.3f}: {now / before:.2f} times")

    compare("import twinsr.runtime", _TIMED_IMPORT, repeats=3)
    for case in cases:
        model, size = case.split(":")
        compare(case, _TIMED_CALLS, release / f"runtime/shipped/{model}.onnx", size, *pictures)


def _printed(tree: Path, *arguments: object) -> float:
    variables = os.environ | {"PYTHONPATH": str(tree / "src")}
    return float(subprocess.check_output([sys.executable, "-c", *map(str, arguments)], env=variables))


if __name__ == "__main__":
    with command_line():
        run_subcommand({"rig": rig, "host": host, "engines": engines, "cpu": cpu}, sys.argv[1:])
