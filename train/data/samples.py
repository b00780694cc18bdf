"""From crops to (input, truth), with tensor operations on the training device."""

import numpy as np
import torch
from torch import Tensor

from twinsr.train.data import augmentations
from twinsr.train.data.crops import Crops
from twinsr.train.data.degradations import degrade, unblurred
from twinsr.train.data.draws import Draws
from twinsr.train.data.filters import REACH, rounded
from twinsr.train.data.lenses import through_lenses
from twinsr.train.data.warps import with_depth_and_motion
from twinsr.train.recipe import Data

_ONE_VIEW_TWICE = 0.07  # users do pass that, and a network that never saw it takes it for a frame with no noise


def make_samples(crops: Crops, data: Data, scale: int, draws: Draws) -> tuple[Tensor, ...]:
    """Inputs and truths, each (samples, frames, views, H, W, 3) uint8; and for lenses, each sample's traits."""
    traits: list[Tensor] = []
    truth = draws.tensor(crops.pixels).movedim(-1, -3).to(torch.float32, memory_format=torch.contiguous_format)
    if data.degradation == "given":
        augmentations.flip_and_shuffle(truth, draws)
        low, truth = truth[:, 1:, ..., ::scale, ::scale], truth[:, :1]
    else:
        truth = _truth(truth, crops, data, scale, draws)
        if data.degradation == "lens":
            low, *traits = through_lenses(truth, scale, draws)
        else:
            low = degrade(data.degradation, truth, scale, draws)
        # Blurred stripes are only fainter ones. Shown those, a network would strengthen every smooth pattern.
        if data.degradation == "camera" and len(at := draws.tensor(np.flatnonzero(crops.is_smooth))):
            low[at] = unblurred(truth[at], scale, draws)
    low, truth = _without_border(low, REACH), _without_border(truth, REACH * scale)
    if data.is_broad and low.shape[2] == 2:
        at = draws.some(len(low), _ONE_VIEW_TWICE)
        low[at, :, 1], truth[at, :, 1] = low[at, :, 0], truth[at, :, 0]
    return low, truth, *traits


def _truth(pictures: Tensor, crops: Crops, data: Data, scale: int, draws: Draws) -> Tensor:
    frames, views = pictures.shape[1:3]
    warped = np.flatnonzero((crops.is_flat & (views == 2)) | (frames > 1))
    if len(warped):
        at, shifts, is_flat = (draws.tensor(part) for part in (warped, crops.shifts[warped], crops.is_flat[warped]))
        pictures[at] = with_depth_and_motion(pictures[at], shifts, is_flat, draws)
    if data.varied:
        smooth = pictures[at := draws.tensor(np.flatnonzero(crops.is_smooth))]
        augmentations.vary_scenes(pictures, draws)
        pictures[at] = smooth  # burnt highlights would give them edges
    if frames > 1:
        augmentations.interrupt_sequences(pictures, draws)
    if data.is_broad and views == 2:
        augmentations.mismatch_cameras(pictures, scale, draws, 0.7 if data.degradation == "camera" else 0.15)
        augmentations.spoil_second_views(pictures, scale, draws)
    if data.is_broad:
        augmentations.make_some_grey(pictures, draws)
    # With the other variations there is enough to learn from, and a camera's colours are not alike.
    augmentations.flip_and_shuffle(pictures, draws, 0.3 if data.varied else 1.0)
    return rounded(pictures)


def _without_border(pictures: Tensor, border: int) -> Tensor:
    return pictures[..., border:-border, border:-border].byte().movedim(-3, -1).contiguous()
