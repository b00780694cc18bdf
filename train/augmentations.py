"""Changes to a stereo sample that leave it a stereo sample. Arrays are (views, H, W, 3) uint8."""

import cv2
import numpy as np
from numpy.random import Generator

from twinsr.description import Size
from twinsr.optics import quantised
from twinsr.runtime.disparity import dominant_disparity

_ONE_VIEW_TWICE = 0.04  # users do pass that, and a network that never saw it does worse than with no second view


def flipped_and_shuffled(samples: list[np.ndarray], random: Generator) -> list[np.ndarray]:
    """The paper's three, applied alike to each array: colour order, mirror with the views swapped, upside down."""
    order = random.permutation(3)
    mirror, upside_down = random.choice((1, -1), 2)
    return [sample[::mirror, ::upside_down, ::mirror].take(order, -1) for sample in samples]


def random_corner(views: np.ndarray, size: Size, random: Generator) -> tuple[int, int]:
    return int(random.integers(views.shape[1] - size.height + 1)), int(random.integers(views.shape[2] - size.width + 1))


def plain_crop(views: np.ndarray, size: Size, random: Generator) -> np.ndarray:
    top, left = random_corner(views, size, random)
    return views[:, top : top + size.height, left : left + size.width]


def varied_crop(views: np.ndarray, size: Size, random: Generator) -> np.ndarray:
    """A crop at a random zoom, tone, sharpness and disparity, so that a few dozen scenes stand in for many."""
    most_zoom = min(2, views.shape[1] / size.height, views.shape[2] / size.width)
    zoom = random.uniform(1, most_zoom) if random.random() < 0.5 else 1
    source = Size(int(size.width * zoom), int(size.height * zoom))

    def detail(corner: tuple[int, int]) -> float:
        sparse = views[0, corner[0] : corner[0] + source.height : 4, corner[1] : corner[1] + source.width : 2, 1]
        return float(np.abs(np.diff(sparse.astype(np.int16))).mean())

    top, left = max((random_corner(views, source, random) for _ in range(2)), key=detail)
    rows = views[:, top : top + source.height]
    starts = [left]
    if len(views) == 2:  # a narrow crop of a near object would otherwise hold none of its matches
        kept = random.uniform(0, 0.15) * source.width
        start = left - dominant_disparity(rows[0], rows[1], left, source.width) + round(kept)
        starts.append(min(max(start, 0), views.shape[2] - source.width))
    crops = [view[:, start : start + source.width] for view, start in zip(rows, starts, strict=True)]
    if random.random() < _ONE_VIEW_TWICE:
        crops = crops[:1] * len(crops)
    curve = _tone_curve(random)
    pictures = [cv2.LUT(cv2.resize(crop, size, interpolation=cv2.INTER_AREA), curve) for crop in crops]
    return np.stack(_developed(pictures, random))


def _developed(pictures: list[np.ndarray], random: Generator) -> list[np.ndarray]:
    """Studio scenes are reduced from larger pictures. A camera's own are demosaiced, and often sharpened."""
    if random.random() < 0.2:
        method = random.choice((cv2.COLOR_BayerRGGB2RGB, cv2.COLOR_BayerRGGB2RGB_EA))
        pictures = [cv2.cvtColor(_mosaic(picture), method) for picture in pictures]
    if random.random() < 0.25:
        amount, radius = random.uniform(0.3, 1.2), random.uniform(0.7, 1.3)
        pictures = [cv2.addWeighted(x, 1 + amount, cv2.GaussianBlur(x, (5, 5), radius), -amount, 0) for x in pictures]
    return pictures


def _mosaic(picture: np.ndarray) -> np.ndarray:
    mosaic = picture[..., 1].copy()
    mosaic[::2, ::2], mosaic[1::2, 1::2] = picture[::2, ::2, 0], picture[1::2, 1::2, 2]
    return mosaic


def _tone_curve(random: Generator) -> np.ndarray:
    levels = np.arange(256) / 255
    if random.random() < 0.6:  # outdoor frames have harder contrast than studio scenes, and burnt highlights
        levels = levels ** random.uniform(0.75, 1.5) * random.uniform(0.8, 2.0) - random.uniform(0, 0.06)
    return quantised(255 * levels)
