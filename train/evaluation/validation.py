"""Scoring a network on held-out scenes during a run, with the scenes shared among the ranks."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from twinsr.description import Size, size_of
from twinsr.metrics import psnr
from twinsr.models.network import Network
from twinsr.models.weights import build_network
from twinsr.optics import quantised
from twinsr.resize import enlarge_bicubic
from twinsr.runtime.tiling import run_tiled, tile_for
from twinsr.train.data.sources import Sources
from twinsr.train.evaluation.stereo import degraded, is_blank
from twinsr.train.ranks import Ranks

_CROP = Size(320, 180)
_PANS = ((1.3, 0.7), (0, 0), (-4.6, 2.3), (14.5, -5.2))
"""Full-size pixels across and down in each frame."""


class Validation(NamedTuple):
    psnr: float
    bicubic_psnr: float
    sample: np.ndarray | None
    """Bicubic, output and truth side by side, for this rank's first scene."""


@torch.no_grad()
def validate(trained: Network, sources: Sources, ranks: Ranks) -> Validation:
    # A plain copy, since a compiled network would compile anew for each scene's size.
    network = build_network(trained.config).to(ranks.device).eval()
    network.load_state_dict(trained.state_dict())
    description = network.describe("validation")

    def run(views: list[np.ndarray]) -> list[np.ndarray]:
        return _pixels(network.enlarge(_tensors(views, ranks.device)))

    totals, sample = np.zeros((2, 3)), None  # of scenes with detail, and of blank ones
    for lows, truths in _scenes(sources, network, ranks):
        low, truth = lows[-1], truths[-1]
        if network.state_shape:
            outputs = _last_of_sequence(network, lows, ranks.device)
        else:
            outputs = run_tiled(run, list(low), tile_for(size_of(low[0]), description), description)
        for small, enlarged, true in zip(low, outputs, truth, strict=True):
            bicubic = enlarge_bicubic(small, sources.scale)
            totals[int(is_blank(true, bicubic))] += psnr(enlarged, true), psnr(bicubic, true), 1
            if sample is None:
                sample = np.hstack([picture[:256, :256] for picture in (bicubic, enlarged, true)])
    detailed, blank = ranks.summed(torch.tensor(totals, device=ranks.device)).tolist()
    own, baseline, count = detailed if any(detailed) else blank
    return Validation(own / count, baseline / count, sample)


def _last_of_sequence(network: Network, frames: np.ndarray, device: torch.device) -> list[np.ndarray]:
    states = network.first_states(_tensors(frames[0], device))
    for views in frames:
        outputs, states = network.advance(_tensors(views, device), states)
    return _pixels(outputs)


def _tensors(views: Iterable[np.ndarray], device: torch.device) -> list[Tensor]:
    return [torch.tensor(view, device=device)[None] / 255 for view in views]


def _pixels(outputs: list[Tensor]) -> list[np.ndarray]:
    return [quantised(255 * output[0].nan_to_num().cpu().numpy()) for output in outputs]


def _scenes(sources: Sources, network: Network, ranks: Ranks) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """This rank's (input, truth), each (frames, views, H, W, 3): cut to the middle, and the same in every run.

    Where a run has several frames, each scene pans at a speed of its own.
    """
    scale, kind, multiple = sources.scale, sources.data.degradation, network.size_multiple
    for index in range(ranks.rank, sources.validation_count, ranks.count):
        if kind == "given" and sources.held_out:
            low, truth = (part[None] for part in sources.held_out[index].read(scale))
        else:
            scene, speed = sources.validation_truth(index), np.array(_PANS[index % len(_PANS)])
            moves = (np.round(speed * age).astype(int) for age in reversed(range(sources.data.frames)))
            low, truth = degraded(np.stack([np.roll(scene, move, (2, 1)) for move in moves]), scale, kind, index)
        size = size_of(low[0, 0])
        width, height = (min(side, most) // multiple * multiple or side for side, most in zip(size, _CROP, strict=True))
        top, left = (size.height - height) // 2, (size.width - width) // 2
        low, truth = (
            part[:, : network.views, top * zoom : (top + height) * zoom, left * zoom : (left + width) * zoom]
            for part, zoom in ((low, 1), (truth, scale))
        )
        yield low, truth
