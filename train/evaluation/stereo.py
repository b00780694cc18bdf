"""Scoring a stereo model by the papers' protocol. Only LPIPS and the random degradations need PyTorch."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import numpy as np
from tqdm import tqdm

from twinsr.comparison import zoomed_comparison
from twinsr.datasets import find_scenes
from twinsr.errors import TwinsrError, require
from twinsr.files import refuse_overwriting
from twinsr.images import Picture, write_pictures
from twinsr.metrics import psnr, ssim
from twinsr.progress import progress_hidden
from twinsr.resize import enlarge_bicubic, reduce_bicubic
from twinsr.runtime.stereo import StereoUpscaler
from twinsr.train.evaluation.disparity_error import disparity_error, sgbm_disparity
from twinsr.train.evaluation.scores import BICUBIC, MODEL, Metrics, Scores
from twinsr.train.recipe import Degradation

_SMALLEST_SIDE = 16
_DISPARITY_NOTE = "disparity_px: mean absolute difference between OpenCV's SGBM on the output and on the true pair."
_SCORE_NOTE = (
    "score: 1 - LPIPS - 0.1 x disparity_px / width, with VGG-16 LPIPS and SGBM. It is not NTIRE's official score."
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


def evaluate_stereo(dataset: Path, upscale: StereoUpscaler | None, protocol: Protocol) -> Scores:
    """With no `upscale`, bicubic alone."""
    scale = upscale.scale if upscale else 4 if protocol.scale is None else protocol.scale
    if protocol.scale not in (None, scale) or scale not in (2, 3, 4):
        raise TwinsrError(f"cannot score at x{protocol.scale}: a model has its own scale, and bicubic takes 2, 3 or 4")
    scenes = find_scenes(dataset, scale)
    if protocol.crops:
        sources = [path for scene in scenes for path in (*scene.high, *(scene.low or ()))]
        refuse_overwriting(sources, [protocol.crops / f"{scene.name}.png" for scene in scenes])
    distance = _lpips(protocol.vgg) if protocol.lpips else None
    scores = Scores(upscale.description.name if upscale else BICUBIC, scale)
    scores.notes = [_DISPARITY_NOTE] * protocol.disparity + [_SCORE_NOTE] * protocol.lpips
    for index, scene in enumerate(tqdm(scenes, "scenes", leave=False, disable=progress_hidden())):
        if protocol.degradation == "given":
            low, truth = scene.read(scale)
        else:
            low, truth = degraded(scene.read_truth(scale), scale, protocol.degradation, index)
        if min(truth.shape[1:3]) < _SMALLEST_SIDE:
            raise TwinsrError(f"{scene.high[0]} has a side under {_SMALLEST_SIDE} pixels, too few to score: remove it")
        outputs = {BICUBIC: np.stack([enlarge_bicubic(view, scale) for view in low])}
        if upscale and protocol.one_view:
            outputs[MODEL] = np.stack([upscale(view, view)[side] for side, view in enumerate(low)])
        elif upscale:
            outputs[MODEL] = np.stack(upscale(*low))
        depth = sgbm_disparity(truth) if protocol.disparity else None
        scores.scenes[scene.name] = {name: _metrics(pair, truth, depth, distance) for name, pair in outputs.items()}
        if protocol.crops:
            target = protocol.crops / f"{scene.name}.png"
            lefts = {scores.model if name == MODEL else name: pair[0] for name, pair in outputs.items()}
            write_pictures({target: Picture(zoomed_comparison({**lefts, "truth": truth[0]}))})
    return scores


def degraded(truth: np.ndarray, scale: int, degradation: Degradation, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """(input, truth), the same on every call."""
    if degradation in ("given", "bicubic"):
        low = np.stack([reduce_bicubic(view, scale) for view in truth.reshape(-1, *truth.shape[-3:])])
        return low.reshape(*truth.shape[:-3], *low.shape[1:]), truth
    require("torch", "torch", f"--degradation {degradation}")
    from twinsr.train.data.degradations import degrade_scene

    return degrade_scene(degradation, truth, scale, seed)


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
