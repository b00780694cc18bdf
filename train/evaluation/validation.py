"""Scoring a network on held-out scenes during a run, with the scenes shared among the ranks."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch

from twinsr.description import Size, size_of
from twinsr.metrics import psnr
from twinsr.models.network import Network
from twinsr.optics import quantised
from twinsr.resize import enlarge_bicubic
from twinsr.runtime.tiling import run_tiled, tile_for
from twinsr.train.data.sources import Sources
from twinsr.train.evaluation.stereo import degraded
from twinsr.train.ranks import Ranks

_CROP = Size(320, 180)


class Validation(NamedTuple):
    psnr: float
    bicubic_psnr: float
    sample: np.ndarray | None
    """Bicubic, output and truth side by side, for this rank's first scene."""


@torch.no_grad()
def validate(network: Network, sources: Sources, ranks: Ranks) -> Validation:
    was_training = network.training
    network.eval()
    description = network.describe("validation")

    def run(views: list[np.ndarray]) -> list[np.ndarray]:
        with torch.compiler.set_stance("force_eager"):  # each scene's size would compile anew
            output = network(torch.tensor(np.stack(views), device=ranks.device)[None] / 255)[0]
        return list(quantised(255 * output.nan_to_num().cpu().numpy()))

    totals, sample = np.zeros(3), None
    for low, truth in _scenes(sources, network.views, ranks):
        outputs = run_tiled(run, list(low), tile_for(size_of(low[0]), description), description)
        for small, enlarged, true in zip(low, outputs, truth, strict=True):
            bicubic = enlarge_bicubic(small, sources.scale)
            totals += psnr(enlarged, true), psnr(bicubic, true), 1
            if sample is None:
                sample = np.hstack([picture[:256, :256] for picture in (bicubic, enlarged, true)])
    network.train(was_training)
    own, baseline, count = ranks.summed(torch.tensor(totals, device=ranks.device)).tolist()
    return Validation(own / count, baseline / count, sample)


def _scenes(sources: Sources, views: int, ranks: Ranks) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """This rank's (input, truth), each cut to its middle, and degraded the same way in every run."""
    scale, kind = sources.scale, sources.data.degradation
    for index in range(ranks.rank, sources.validation_count, ranks.count):
        if kind == "given" and sources.held_out:
            low, truth = sources.held_out[index].read(scale)
        else:
            low, truth = degraded(sources.validation_truth(index), scale, kind, index)
        width, height = min(low.shape[2], _CROP.width), min(low.shape[1], _CROP.height)
        top, left = (low.shape[1] - height) // 2, (low.shape[2] - width) // 2
        low, truth = (
            part[:views, top * zoom : (top + height) * zoom, left * zoom : (left + width) * zoom]
            for part, zoom in ((low, 1), (truth, scale))
        )
        yield low, truth
