"""Changes, in place, to (samples, frames, views, 3, H, W) grey levels that leave each a stereo sample."""

import numpy as np
import torch
from torch import Tensor

from twinsr.train.data import filters
from twinsr.train.data.draws import Draws


def flip_and_shuffle(pictures: Tensor, draws: Draws, shuffled_share: float = 1.0) -> None:
    """The paper's three: colour order, mirror with the views swapped, and upside down."""
    count = len(pictures)
    at = draws.some(count, 0.5)
    pictures[at] = pictures[at].flip(2, -1)
    at = draws.some(count, 0.5)
    pictures[at] = pictures[at].flip(-2)
    orders = draws.host.permuted(np.tile(np.arange(3), (count, 1)), axis=1)
    orders[draws.host.random(count) >= shuffled_share] = np.arange(3)
    planes = np.arange(pictures.shape[:4].numel()).reshape(pictures.shape[:4])
    sources = draws.tensor(np.take_along_axis(planes, orders[:, None, None], 3).ravel())
    pictures.copy_(pictures.flatten(0, 3).index_select(0, sources).view_as(pictures))


def vary_scenes(pictures: Tensor, draws: Draws) -> None:
    """Focus, tone and a camera's development, so that a few hundred pictures stand in for many."""
    count = len(pictures)
    if len(at := draws.some(count, 0.25)):
        sigma = draws.uniform(len(at), 0.3, 0.9) * draws.uniform(len(at), 0.85, 1.15, views=pictures.shape[2])
        pictures[at] = filters.blurred(pictures[at], sigma)
    # Outdoor frames have harder contrast than studio scenes, and burnt highlights.
    if len(at := draws.some(count, 0.5)):
        curved = ((pictures[at].clamp(min=0.01) / 255).log() * draws.uniform(len(at), 0.75, 1.5)).exp()
        toned = curved * draws.uniform(len(at), 0.8, 1.9) - draws.uniform(len(at), 0, 0.06)
        pictures[at] = (255 * toned).clamp(0, 255)
    # Most of our pictures were reduced from larger ones. A camera's own are demosaiced, and often sharpened.
    if len(at := draws.some(count, 0.18)):
        pictures[at] = filters.demosaiced(pictures[at], draws.chance(len(at), 0.5))
    if len(at := draws.some(count, 0.22)):
        pictures[at] = filters.sharpened(
            pictures[at], draws.uniform(len(at), 0.2, 1.1), draws.uniform(len(at), 0.7, 1.3)
        )


def make_some_grey(pictures: Tensor, draws: Draws) -> None:
    at = draws.some(len(pictures), 0.07 if pictures.shape[1] == 1 else 0.2)  # robots' video is often grey
    pictures[at] = pictures[at].mean(-3, keepdim=True).expand(-1, -1, -1, 3, -1, -1)


def mismatch_cameras(pictures: Tensor, scale: int, draws: Draws, share: float = 1.0) -> None:
    """The last camera a little higher or lower than the first, with its own exposure and white balance."""
    at = draws.some(len(pictures), share)
    gains = draws.uniform(len(at), 0.93, 1.07) * draws.uniform(len(at), 0.97, 1.03, colours=3)
    rows = draws.host.normal(0, 0.3 * scale, len(at)).round()  # whole rows, so that the truth is not resampled
    pictures[at, :, -1:] = _lowered(pictures[at, :, -1:], rows, draws) * gains


def spoil_second_views(pictures: Tensor, scale: int, draws: Draws) -> None:
    """Unrelated, covered, darker, or on the wrong rows: the first view must be none the worse for it."""
    count, second = len(pictures), pictures[:, :, 1:]
    at = draws.some(count, 0.06)
    second[at] = second[(at + 1) % count].flip(-2)
    at = draws.some(count, 0.04)
    second[at] = draws.uniform(len(at), 0, 12) + draws.uniform(len(at), 0, 3) * draws.normal(*second[at].shape)
    at = draws.some(count, 0.025)
    second[at] = second[at] * draws.uniform(len(at), 0.3, 0.85)
    at = draws.some(count, 0.015)
    second[at] = _lowered(second[at], draws.host.integers(-4 * scale, 4 * scale, len(at)), draws)


def interrupt_sequences(pictures: Tensor, draws: Draws) -> None:
    """Blur, grain and exposure that change from frame to frame, and cuts to another scene."""
    count, frames = pictures.shape[:2]
    if len(at := draws.some(count, 0.2)):
        pictures[at] = filters.blurred(pictures[at], draws.uniform(len(at), 0.2, 0.75, frames=frames))
    at = draws.some(count, 0.25)
    pictures[at] += draws.uniform(len(at), 0.5, 3) * draws.normal(len(at), *pictures.shape[1:3], 1, *pictures.shape[4:])
    at = draws.some(count, 0.25)
    pictures[at] = pictures[at] * (1 + 0.12 * draws.uniform(len(at), -1, 1, frames=frames) ** 3).cumprod(1)
    at, cut = draws.some(count, 0.25), int(draws.host.integers(1, frames))
    pictures[at, cut:] = pictures[(at + count // 2) % count, cut:]


def _lowered(pictures: Tensor, rows: np.ndarray, draws: Draws) -> Tensor:
    height = pictures.shape[-2]
    sources = (np.arange(height) - rows[:, None]).clip(0, height - 1).astype(np.int64)
    return torch.gather(pictures, -2, draws.tensor(sources).view(-1, 1, 1, 1, height, 1).expand_as(pictures))
