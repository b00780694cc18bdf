"""Scoring a network on held-out scenes during a run, with the scenes shared among the ranks."""

from typing import NamedTuple

import numpy as np
import torch

from twinsr.description import size_of
from twinsr.metrics import psnr
from twinsr.models.network import Network
from twinsr.optics import quantised
from twinsr.resize import enlarge_bicubic
from twinsr.runtime.tiling import run_tiled, tile_for
from twinsr.train.ranks import Ranks
from twinsr.train.samples import Samples


class Validation(NamedTuple):
    psnr: float
    bicubic_psnr: float
    sample: np.ndarray | None
    """Bicubic, output and truth side by side, for this rank's first scene."""


@torch.no_grad()
def validate(network: Network, samples: Samples, ranks: Ranks) -> Validation:
    was_training = network.training
    network.eval()
    description = network.describe("validation")

    def run(views: list[np.ndarray]) -> list[np.ndarray]:
        with torch.compiler.set_stance("force_eager"):  # each scene's size would compile anew
            output = network(torch.tensor(np.stack(views), device=ranks.device)[None] / 255)[0]
        return list(quantised(255 * output.nan_to_num().cpu().numpy()))

    totals, sample = np.zeros(3), None
    for low, truth in samples.validation(ranks.rank, ranks.count):
        outputs = run_tiled(run, list(low), tile_for(size_of(low[0]), description), description)
        for small, enlarged, true in zip(low, outputs, truth, strict=True):
            bicubic = enlarge_bicubic(small, samples.scale)
            totals += psnr(enlarged, true), psnr(bicubic, true), 1
            if sample is None:
                sample = np.hstack([picture[:256, :256] for picture in (bicubic, enlarged, true)])
    network.train(was_training)
    own, baseline, count = ranks.summed(torch.tensor(totals, device=ranks.device)).tolist()
    return Validation(own / count, baseline / count, sample)
