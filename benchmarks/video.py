"""A video model against the model that it started from: gains, cuts, trails, flicker, drift and time."""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, get_args

import cv2
import numpy as np
from common import heading, report, run_script

from twinsr.description import Size
from twinsr.host import peak_megabytes
from twinsr.images import Picture, read_rgb, write_pictures
from twinsr.metrics import psnr
from twinsr.optics import quantised
from twinsr.resize import enlarge_bicubic
from twinsr.runtime import StereoUpscaler
from twinsr.timing.roofline import estimate_boards

Part = Literal["gains", "trail", "flicker", "drift", "time"]
HELD_OUT = ("*_cones", "*_playroom", "*_hoops", "*_ccw_clear_day_002")
PANS = {"still": 0.0, "slow": 0.7, "brisk": 5.3, "fast": 17.0}
"""Input pixels in each frame."""
_VIEW = Size(320, 192)
_SETTLED = 6
_RANDOM = np.random.default_rng(0)


def main(
    data: Path,
    model: str = "video-x2",
    base: str = "camera-x2",
    parts: tuple[Part, ...] = get_args(Part),
    picture: Path = Path("trail.png"),
    frames: int = 2000,
) -> None:
    """Measure a video model on sequences made from held-out scenes.

    Args:
        data: The training pairs, of which only held-out scenes are read.
        model: The video model.
        base: The model that takes each frame alone.
        parts: Which to run.
        picture: Where the picture of thin objects goes.
        frames: The length of the drift test.
    """
    heading("Video")
    scenes = [held_out(data, pattern) for pattern in HELD_OUT]
    with StereoUpscaler(model, rectified=True) as video, StereoUpscaler(base, rectified=True) as single:
        if "gains" in parts:
            gains(scenes, video, single)
        if "trail" in parts:
            trail(scenes[1], video, single, picture)
        if "flicker" in parts:
            flicker(scenes, video, single)
        if "time" in parts:
            times(scenes[1], video, single)
            ours, theirs = (estimate_boards(name, Size(640, 360))["Orin Nano Super"] for name in (model, base))
            report("640x360, Orin Nano Super (an estimate)", f"{ours:.1f} ms: {ours / theirs:.2f} times {base}")
    if "drift" in parts:
        for half in (False, True):
            drift(scenes[1], model, half, frames)


def held_out(data: Path, pattern: str) -> list[np.ndarray]:
    folder = next(data.glob(pattern))
    return [read_rgb(folder / f"{side}.png") for side in ("left", "right")]


def seen(scene: list[np.ndarray], moved: float, size: Size = _VIEW) -> list[np.ndarray]:
    """The true views, after the camera has moved this many input pixels."""
    height, width = scene[0].shape[:2]
    shift = [[1, 0, (size.width - width) / 2 + 1.8 * moved], [0, 1, (size.height - height) / 2 + 0.87 * moved]]
    return [
        cv2.warpAffine(view, np.array(shift), size, flags=cv2.INTER_LANCZOS4, borderMode=cv2.BORDER_REFLECT)
        for view in scene
    ]


def sensed(truth: list[np.ndarray], noise: float = 3.0) -> list[np.ndarray]:
    blurred = (cv2.GaussianBlur(view.astype(np.float32), (0, 0), 0.6) for view in truth)
    reduced = (cv2.resize(view, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA) for view in blurred)
    return [quantised(view + _RANDOM.normal(0, noise, view.shape)) for view in reduced]


def frame_gains(truths: list[list[np.ndarray]], video: StereoUpscaler, single: StereoUpscaler) -> Iterator[float]:
    sequence = video.sequence()
    for truth in truths:
        low = sensed(truth)
        yield psnr(sequence(*low)[0], truth[0]) - psnr(single(*low)[0], truth[0])


def gains(scenes: list[list[np.ndarray]], video: StereoUpscaler, single: StereoUpscaler) -> None:
    for name, speed in PANS.items():
        rows = []
        for scene, other in zip(scenes, scenes[1:] + scenes[:1], strict=True):
            steps = [*range(-_SETTLED, 2), 12]  # the last after ten dropped frames
            truths = [seen(scene, speed * step) for step in steps] + [seen(other, 0)]
            rows.append(list(frame_gains(truths, video, single)))
        found = np.array(rows)
        events = {"first": 0, "after a drop": -2, "after a cut": -1}
        worst = ", ".join(f"{event} {found[:, at].min():+.2f}" for event, at in events.items())
        report(f"{name}, {speed:g} px a frame", f"{found[:, _SETTLED - 1 : -2].mean():+.2f} dB; at worst {worst}")


def trail(scene: list[np.ndarray], video: StereoUpscaler, single: StereoUpscaler, picture: Path) -> None:
    """A dark wire and a pale one cross a still scene. The picture has the base model, the video model and the truth."""
    sequence, still, behind = video.sequence(), seen(scene, 0), np.zeros(_VIEW[::-1], np.uint8)
    for step in range(12):
        truth = [view.copy() for view in still]
        for start, colour in ((20 + 9 * step, (20, 20, 20)), (170 + 5 * step, (200, 200, 190))):
            for view in truth:
                cv2.line(view, (start, 0), (start + 30, _VIEW.height), colour, 2, cv2.LINE_AA)
        low = sensed(truth)
        output, covered = sequence(*low)[0], (truth[0] != still[0]).any(2)
        behind |= covered
    plain, crossed = single(*low)[0], (behind > 0) & ~covered
    ours, theirs = (psnr(each[crossed], truth[0][crossed]) for each in (output, plain))
    report("where thin objects have just passed", f"{ours - theirs:+.2f} dB")
    write_pictures({picture: Picture(np.hstack([plain, output, truth[0]]))})


def flicker(scenes: list[list[np.ndarray]], video: StereoUpscaler, single: StereoUpscaler) -> None:
    """Each pixel's standard deviation over twelve frames of a still scene, once the memory has filled."""
    for noise in (2, 6):
        spreads = []
        for scene in scenes:
            sequence, clip = video.sequence(), [sensed(seen(scene, 0), noise) for _ in range(_SETTLED + 12)]
            outputs = [(sequence(*low)[0], single(*low)[0], enlarge_bicubic(low[0], 2)) for low in clip]
            spreads.append(np.std(outputs[_SETTLED:], 0).mean((1, 2, 3)))
        ours, theirs, bicubic = np.mean(spreads, 0)
        report(f"flicker at noise {noise}, against bicubic", f"{ours / bicubic:.2f} (the base {theirs / bicubic:.2f})")


def drift(scene: list[np.ndarray], model: str, half: bool, frames: int) -> None:
    """The camera sways once in each hundred frames, so every hundred can be compared."""
    truths = [seen(scene, 12 * np.sin(2 * np.pi * step / 100), Size(192, 128)) for step in range(100)]
    with StereoUpscaler(model, rectified=True, half=half, backend="torch" if half else "auto") as video:
        sequence, rounds = video.sequence(), []
        for _ in range(frames // 100):
            outputs, true = np.array([sequence(*sensed(truth))[0] for truth in truths]), np.array(truths)[:, 0]
            tint = np.abs(outputs.mean((0, 1, 2)) - true.mean((0, 1, 2))).max()
            rounds.append(f"{psnr(outputs, true):.3f} dB, colour off by {tint:.2f}, {peak_megabytes():.0f} MB")
    report(f"{'fp16' if half else 'fp32'}, frames 101 to 200, and the last hundred", f"{rounds[1]}; {rounds[-1]}")


def times(scene: list[np.ndarray], video: StereoUpscaler, single: StereoUpscaler) -> None:
    for size in (Size(320, 180), Size(640, 360)):
        low, seconds = sensed(seen(scene, 0, Size(2 * size.width, 2 * size.height))), []
        for upscale in (video.sequence(), single.sequence()) * 9:  # in turns, since a machine's speed drifts
            start = time.perf_counter()
            upscale(*low)
            seconds.append(time.perf_counter() - start)
        ours, theirs = np.median(np.reshape(seconds, (-1, 2))[1:], 0)
        report(f"{size}, on the CPU", f"{1000 * ours:.0f} ms: {ours / theirs:.2f} times the base")


if __name__ == "__main__":
    run_script(main)
