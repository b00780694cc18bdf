"""Cutting crops from the store: the only work on the host, a copy for each."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from twinsr.train.data.filters import REACH
from twinsr.train.data.sources import Sources
from twinsr.train.data.store import CELLS, Entry, Store

FASTEST = 20
"""Input pixels of motion from one frame to the next."""
_KEPT_DISPARITY = (-3, 14)
"""In input pixels. A narrow crop of a near object would otherwise hold none of its matches."""


class Crops(NamedTuple):
    pixels: np.ndarray
    """(samples, frames, views, H, W, 3) uint8. A given input is a second frame."""
    shifts: np.ndarray
    """(samples, frames, views, 2): how far across and down each was cut from its sample's first."""
    is_flat: np.ndarray
    """Whether a sample's views are one picture, which has yet to be given depth."""
    is_smooth: np.ndarray
    """Whether it has no edge, by which its blur could be told."""


class Cropper:
    def __init__(self, sources: Sources, store: Store, views: int) -> None:
        self.data, self.scale, self.crop, self.views = sources.data, sources.scale, sources.crop, views
        self.entries, kinds, chances = [], [], []
        for kind, share in sources.shares().items():
            weights = np.array([entry.weight for entry in store.entries[kind]])
            self.entries += store.entries[kind]
            kinds += [kind] * len(weights)
            chances.append(share * weights / weights.sum())
        self.chances, self.kinds = np.concatenate(chances), np.array(kinds)

    def __call__(self, count: int, random: Generator) -> Crops:
        is_given = self.data.degradation == "given"
        frames = 2 if is_given else self.data.frames
        pixels = np.empty((count, frames, self.views, self.crop.height, self.crop.width, 3), np.uint8)
        shifts = np.zeros((count, frames, self.views, 2), int)
        chosen = random.choice(len(self.entries), count, p=self.chances)
        entries = [self.entries[index] for index in chosen]
        for entry, sample, shift in zip(entries, pixels, shifts, strict=True):
            views, corner, disparity = self._place(entry, random)
            if self.views == 2 and (len(views) == 1 or self.data.varied) and not is_given:
                shift[:, 1, 0] = round(random.uniform(*_KEPT_DISPARITY) * self.scale - disparity)
            if self.data.frames > 1:
                shift += self._path(random)[:, None]
            corner = self._kept_inside(corner, shift.reshape(-1, 2), views)
            first = random.integers(2) if self.views == 1 else 0
            for frame, view in np.ndindex(frames, self.views):
                picture = views[(first + view) % 2 + 2 * frame if is_given else (first + view) % len(views)]
                left, top = corner + shift[frame, view]
                _cut(picture, left, top, sample[frame, view])
        return Crops(
            pixels, shifts, np.array([len(entry.views) == 1 for entry in entries]), self.kinds[chosen] == "stripes"
        )

    def _place(self, entry: Entry, random: Generator) -> tuple[np.ndarray, np.ndarray, float]:
        """The views, a crop's left and top in them, and the disparity there."""
        size, crop = np.array(entry.views.shape[2:0:-1]), np.array(self.crop)
        if not self.data.varied:
            border = REACH * self.scale
            return entry.views, random.integers(-border, (size - crop).clip(-2 * border) + border + 1), 0.0
        cell = random.choice(CELLS**2, p=entry.detail / entry.detail.sum())
        centre = (np.array(divmod(cell, CELLS)[::-1]) + random.random(2)) / CELLS * size
        if len(entry.views) == 1 and random.random() < 0.2:  # a single picture may lie on its side
            return entry.views.swapaxes(1, 2), (centre[::-1] - crop / 2).astype(int), 0.0
        return entry.views, (centre - crop / 2).astype(int), entry.disparity[cell]

    def _path(self, random: Generator) -> np.ndarray:
        """A camera's place in each frame: from still to `FASTEST`, and mostly slow."""
        speed = FASTEST * self.scale * max(0, random.uniform(-0.3, 1)) ** 2.5
        angle = random.uniform(0, 2 * np.pi) + np.cumsum(random.normal(0, 0.25, self.data.frames))
        steps = speed * np.stack([np.cos(angle), 0.7 * np.sin(angle)], 1)
        return (np.cumsum(steps, 0) - steps[0]).round().astype(int)

    def _kept_inside(self, corner: np.ndarray, shifts: np.ndarray, views: np.ndarray) -> np.ndarray:
        """Moved so that only the crops' borders leave the picture, as far as it is large enough."""
        border = REACH * self.scale
        last = np.array(views.shape[2:0:-1]) - self.crop + border - shifts.max(0)
        corner = np.maximum(np.minimum(corner, last), -border - shifts.min(0))
        return corner // self.scale * self.scale if self.data.degradation == "given" else corner


def _cut(picture: np.ndarray, left: int, top: int, crop: np.ndarray) -> None:
    """Outside, the picture is mirrored, as MATLAB's resize sees it."""
    for axis, start in enumerate((top, left)):
        side, stop = picture.shape[axis], start + crop.shape[axis]
        if start >= 0 and stop <= side:
            picture = picture[:, start:stop] if axis else picture[start:stop]
        else:
            places = np.arange(start, stop) % (2 * side)
            places = np.minimum(places, 2 * side - 1 - places)
            picture = picture[:, places] if axis else picture[places]
    crop[...] = picture
