"""Degradation-aware sampling: more patches from where the warp left the wide camera's look intact."""

import cv2
import numpy as np
from numpy.random import Generator

from twinsr.runtime.dual_lens.pairs import Pair


class PatchSampler:
    def __init__(self, pair: Pair, realness: np.ndarray | None, side: int) -> None:
        """`realness` is the discriminator's map over the pair, at any resolution."""
        self.pair, self.side = pair.at_least(side), side
        self._running_sum = None
        if realness is not None:
            chances = cv2.resize(realness, self.pair.weight.shape[::-1]).astype(float) + 1e-12
            self._running_sum = np.cumsum(chances) / chances.sum()

    def corner(self, guided: bool, random: Generator) -> tuple[int, int]:
        shape = self.pair.weight.shape
        if not guided or self._running_sum is None:
            top, left = (random.integers(length - self.side + 1) for length in shape)
        else:
            centre = np.unravel_index(np.searchsorted(self._running_sum[:-1], random.random()), shape)
            top, left = np.clip(np.subtract(centre, self.side // 2), 0, np.subtract(shape, self.side))
        return int(top), int(left)

    def patch(self, guided: bool, random: Generator) -> Pair:
        """With three coin flips: mirrored, upside down, and turned."""
        mirror, upside_down = random.choice((1, -1), 2)
        turns = int(random.integers(2))
        parts = self.pair.patch(*self.corner(guided, random), self.side)
        return Pair(*(np.rot90(part[::upside_down, ::mirror], turns) for part in parts))
