"""Training pairs for adaptation, cut from whole pictures. Each is (input, target, weight), in grey levels."""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from twinsr.description import size_of
from twinsr.optics import quantised
from twinsr.resize import crop_to_multiple
from twinsr.runtime.dual_lens.camera import Camera
from twinsr.runtime.dual_lens.overlap import Overlap
from twinsr.runtime.sample import photographs

_HELD_BLOCK, _HELD_ONE_IN = 12, 9
_LARGEST_PIECE = 384  # in input pixels
_PIECES_OF_A_LARGE_TELE = 16


class Pair(NamedTuple):
    low: np.ndarray
    high: np.ndarray
    weight: np.ndarray
    """For each input pixel."""

    def cut(self, top: int, left: int, height: int, width: int) -> "Pair":
        scale = len(self.high) // len(self.low)
        inputs = np.s_[top : top + height, left : left + width]
        outputs = np.s_[top * scale : (top + height) * scale, left * scale : (left + width) * scale]
        return Pair(self.low[inputs], self.high[outputs], self.weight[inputs])

    def patch(self, top: int, left: int, side: int) -> "Pair":
        return self.cut(top, left, side, side)

    def in_poor_light(self, random: Generator) -> "Pair":
        """Darker, and with noise too faint for the guard to tell from texture."""
        light = min(random.uniform(0.1, 1.3) ** 2 + 0.15, 1)
        noise = random.normal(0, light**0.5 * random.uniform(0, 2.5), self.low.shape)
        return Pair(quantised(self.low * light + noise), self.high * light, self.weight)

    def at_least(self, side: int) -> "Pair":
        """Mirrored outwards if it is smaller; the new pixels weigh nothing."""
        scale = len(self.high) // len(self.low)
        rows, columns = (max(side - have, 0) for have in self.weight.shape)
        if not rows and not columns:
            return self
        low, high = (
            np.pad(x, ((0, rows * zoom), (0, columns * zoom), (0, 0)), "symmetric")
            for x, zoom in ((self.low, 1), (self.high, scale))
        )
        return Pair(low, high, np.pad(self.weight, ((0, rows), (0, columns))))


def held_out(positions: np.ndarray, scale: int) -> np.ndarray:
    """Which of these (x, y) places in the tele no target may come from: scattered blocks, one in nine."""
    cells = np.floor(positions / (_HELD_BLOCK * scale)).astype(int)
    return (cells[..., 0] + 4 * cells[..., 1]) % _HELD_ONE_IN == 1


def real_pairs(overlap: Overlap) -> tuple[Pair, Pair]:
    """The wide frame against the aligned tele: (the part to train on, the part to check on)."""
    held = held_out(overlap.sampler.positions(overlap.flow, 1), overlap.camera.scale)
    trusted = overlap.trust**2
    return Pair(overlap.wide, overlap.tele, trusted * ~held), Pair(overlap.wide, overlap.tele, trusted * held)


def tele_pairs(overlap: Overlap, camera: Camera, random: Generator) -> Iterator[Pair]:
    """The tele's own pixels, turned every way and then put through the wide camera: exact, with no alignment."""
    tele, side = overlap.sampler.picture, _LARGEST_PIECE * camera.scale
    large = max(tele.shape) > side
    for index in range(_PIECES_OF_A_LARGE_TELE):
        top, left = (int(random.integers(max(length - side, camera.scale) + 1)) for length in tele.shape[:2])
        piece = tele[top : top + side, left : left + side]
        down, across = np.indices(piece.shape[:2], np.float32)
        free = ~held_out(np.dstack([across + left, down + top]), camera.scale)
        zoom = 1.0 if large or index < 8 else random.uniform(0.6, 0.9)
        yield _simulated(piece, free.astype(np.float32), zoom, index, camera, random)


def photograph_pairs(camera: Camera, random: Generator) -> Iterator[Pair]:
    """Other scenes through the same camera, so that the network learns the camera and not the overlap."""
    for photograph in photographs():
        for turn in random.choice(8, 2, replace=False).tolist():
            yield _simulated(photograph, np.ones(photograph.shape[:2], np.float32), 0.75, turn, camera, random)


def _simulated(sharp: np.ndarray, free: np.ndarray, zoom: float, turn: int, camera: Camera, random: Generator) -> Pair:
    def arranged(picture: np.ndarray) -> np.ndarray:
        resized = cv2.resize(picture, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
        return np.ascontiguousarray(
            crop_to_multiple(np.rot90(resized[:: 1 if turn % 8 < 4 else -1], turn), camera.scale)
        )

    high = arranged(sharp)
    low = camera.developed(camera.blurred(high), random)
    weight = cv2.resize(arranged(free), size_of(low), interpolation=cv2.INTER_AREA) > 0.99
    return Pair(low, high, weight.astype(np.float32))
