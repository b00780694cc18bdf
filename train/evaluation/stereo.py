"""Scoring methods on stereo pairs by the papers' protocol. Only LPIPS and the random degradations need PyTorch."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import cv2
import numpy as np
from tqdm import tqdm

from twinsr.comparison import zoomed_comparison
from twinsr.datasets import Scene, find_scenes
from twinsr.description import size_of
from twinsr.errors import TwinsrError, require
from twinsr.files import refuse_overwriting
from twinsr.images import Picture, write_pictures
from twinsr.metrics import psnr, ssim
from twinsr.progress import progress_hidden
from twinsr.resize import reduce_bicubic
from twinsr.train.evaluation.disparity_error import disparity_error, sgbm_disparity
from twinsr.train.evaluation.given_outputs import read_output, stereo_outputs
from twinsr.train.evaluation.methods import Method, bicubic
from twinsr.train.evaluation.scores import BICUBIC, MODEL, Metrics, Scores
from twinsr.train.recipe import Degradation

_SMALLEST_SIDE = 16
_USUAL_SCALE = 4
_FLAT_LEVELS = 2.0
_EXACT_PSNR = 48.0  # an error of one grey level
_DISPARITY_NOTE = "disparity_px: mean absolute difference between OpenCV's SGBM on the output and on the true pair."
_LPIPS_NOTES = (
    "lpips: on VGG-16. SCGLANet's repository validates with AlexNet, so this is not comparable with its paper's table.",
    "score: 1 - LPIPS - 0.1 x disparity_px / width, with VGG-16 LPIPS and SGBM. It is not NTIRE's official score.",
)


@dataclass(frozen=True)
class Protocol:
    scale: int | None = None
    degradation: Degradation = "given"
    one_view: bool = False
    lpips: bool = False
    disparity: bool = False
    vgg: Path | None = None
    crops: Path | None = None


def evaluate_stereo(dataset: Path, methods: list[Method], protocol: Protocol) -> Scores:
    """Bicubic is always scored too."""
    scale = _common_scale(methods, protocol)
    scenes = find_scenes(dataset, scale)
    given = _given_outputs(methods, scenes, protocol)
    distance = _lpips(protocol.vgg) if protocol.lpips else None
    scores = Scores(", ".join(method.name for method in methods) or BICUBIC, scale)
    keyed = {BICUBIC: bicubic(scale)} | {MODEL if len(methods) == 1 else method.name: method for method in methods}
    for index, scene in enumerate(tqdm(scenes, "scenes", leave=False, disable=progress_hidden())):
        low, truth = _inputs_and_truth(scene, scale, protocol.degradation, index)
        outputs = {}
        for key, method in keyed.items():
            if method.folder:
                views = [read_output(path, size_of(truth[0]), scale) for path in given[method.name][scene.name]]
            else:
                views = _enlarged(method, low, protocol.one_view)
            outputs[key] = np.stack(views)
        if index == 0:
            scores.milliseconds = {key: each.milliseconds(list(low)) for key, each in keyed.items() if each.enlarge}
            scores.notes.append(f"ms: one {size_of(low[0])} pair, uint8 to uint8, after a first call.")
        depth = sgbm_disparity(truth) if protocol.disparity else None
        scores.scenes[scene.name] = {key: _metrics(pair, truth, depth, distance) for key, pair in outputs.items()}
        if any(is_blank(view, plain) for view, plain in zip(truth, outputs[BICUBIC], strict=True)):
            scores.blank.append(scene.name)
        if protocol.crops:
            lefts = {keyed[key].name: pair[0] for key, pair in outputs.items()}
            sheet = zoomed_comparison({**lefts, "truth": truth[0]})
            write_pictures({protocol.crops / f"{scene.name}.png": Picture(sheet)})
    if len(scores.blank) == len(scenes):
        scores.blank = []
    scores.notes += _notes(methods, scores.blank, protocol)
    return scores


def is_blank(truth: np.ndarray, plain: np.ndarray) -> bool:
    """Whether a view has no detail to restore. There one grey level moves PSNR by tens of dB, and so decides a mean.

    `plain` is bicubic's result. No other method has a say, so every comparison leaves out the same scenes.
    """
    return float(cv2.meanStdDev(truth)[1].max()) < _FLAT_LEVELS or psnr(plain, truth) > _EXACT_PSNR


def degraded(truth: np.ndarray, scale: int, degradation: Degradation, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """(input, truth), the same on every call."""
    if degradation in ("given", "bicubic"):
        low = np.stack([reduce_bicubic(view, scale) for view in truth.reshape(-1, *truth.shape[-3:])])
        return low.reshape(*truth.shape[:-3], *low.shape[1:]), truth
    require("torch", "torch", f"--degradation {degradation}")
    from twinsr.train.data.degradations import degrade_scene

    return degrade_scene(degradation, truth, scale, seed)


def _common_scale(methods: list[Method], protocol: Protocol) -> int:
    scales = {method.name: method.scale for method in methods if method.scale}
    if protocol.scale is not None:
        scales["--scale"] = protocol.scale
    if len(set(scales.values())) > 1:
        listing = ", ".join(f"{name} is x{scale}" for name, scale in scales.items())
        raise TwinsrError(f"one table has one scale, and {listing}: score each scale by itself")
    scale = next(iter(scales.values()), _USUAL_SCALE)
    if scale not in (2, 3, 4):
        raise TwinsrError(f"cannot score at x{scale}: use x2, x3 or x4")
    return scale


def _given_outputs(
    methods: list[Method], scenes: list[Scene], protocol: Protocol
) -> dict[str, dict[str, tuple[Path, Path]]]:
    """By method, then by scene. Whatever is missing, or would be overwritten, is refused before any work."""
    names = [scene.name for scene in scenes]
    given = {method.name: stereo_outputs(method.folder, names) for method in methods if method.folder}
    if given and protocol.degradation not in ("given", "bicubic"):
        raise TwinsrError("a folder's outputs were not made from what --degradation makes: put their inputs in lr_x4/")
    if protocol.crops:
        sources = [path for scene in scenes for path in (*scene.high, *(scene.low or ()))]
        sources += [path for outputs in given.values() for pair in outputs.values() for path in pair]
        refuse_overwriting(sources, [protocol.crops / f"{name}.png" for name in names])
    return given


def _inputs_and_truth(scene: Scene, scale: int, degradation: Degradation, seed: int) -> tuple[np.ndarray, np.ndarray]:
    if degradation == "given":
        low, truth = scene.read(scale)
    else:
        low, truth = degraded(scene.read_truth(scale), scale, degradation, seed)
    if min(truth.shape[1:3]) < _SMALLEST_SIDE:
        raise TwinsrError(f"{scene.high[0]} has a side under {_SMALLEST_SIDE} pixels, too few to score: remove it")
    return low, truth


def _enlarged(method: Method, low: np.ndarray, one_view: bool) -> list[np.ndarray]:
    assert method.enlarge
    if one_view and method.is_stereo:
        return [method.enlarge([view, view])[side] for side, view in enumerate(low)]
    return list(method.enlarge(list(low)))


def _notes(methods: list[Method], blank: list[str], protocol: Protocol) -> list[str]:
    notes = [f"{method.name}: {method.runs_on}." for method in methods if method.runs_on]
    if methods and not (protocol.scale or any(method.scale for method in methods)):
        notes.append(f"A folder does not say its scale, so bicubic is at x{_USUAL_SCALE}: give --scale for another.")
    if blank:
        names = ", ".join(blank[:5]) + (f" and {len(blank) - 5} more" if len(blank) > 5 else "")
        notes.append(f"Left out of the means, as a view has no detail to restore: {names}.")
    if protocol.disparity:
        notes.append(_DISPARITY_NOTE)
    return [*notes, *_LPIPS_NOTES] if protocol.lpips else notes


def _metrics(
    pair: np.ndarray, truth: np.ndarray, depth: np.ndarray | None, lpips: Callable[..., float] | None
) -> Metrics:
    metrics = {"psnr": fmean(map(psnr, pair, truth)), "ssim": fmean(map(ssim, pair, truth))}
    if depth is not None:
        metrics["disparity_px"] = disparity_error(pair, depth)
    if lpips:
        metrics["lpips"] = fmean(map(lpips, pair, truth))
        metrics["score"] = 1 - metrics["lpips"] - 0.1 * metrics["disparity_px"] / truth.shape[2]
    return metrics


def _lpips(vgg: Path | None) -> Callable[..., float]:
    torch = require("torch", "train", "LPIPS")
    from twinsr.models.devices import torch_device
    from twinsr.train.lpips import Lpips

    device = torch_device("auto")
    network = Lpips(vgg).to(device)
    return lambda *pictures: network(*(torch.tensor(picture, device=device) / 255 for picture in pictures)).item()
