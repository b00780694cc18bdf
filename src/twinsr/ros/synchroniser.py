"""Pairing two cameras' frames by their stamps."""

from collections import deque
from typing import Generic, TypeVar

Frame = TypeVar("Frame")
_FRAMES_KEPT = 10


class Synchroniser(Generic[Frame]):
    def __init__(self, tolerance: int = 0) -> None:
        """Frames pair if their stamps differ by at most `tolerance`. A pair is given as soon as both are there."""
        self._tolerance = tolerance
        self._waiting: tuple[deque[tuple[int, Frame]], ...] = (deque(), deque())
        self.unpaired = 0

    def add(self, side: int, stamp: int, frame: Frame) -> tuple[Frame, Frame] | None:
        """`side` is 0 for the left camera and 1 for the right."""
        own, others = self._waiting[side], self._waiting[1 - side]
        gaps = [abs(stamp - other_stamp) for other_stamp, _ in others]
        if not gaps or min(gaps) > self._tolerance:
            own.append((stamp, frame))
            self._discard(own, len(own) - _FRAMES_KEPT)
            return None
        # What came before a pair would now be published out of order.
        self._discard(own, len(own))
        self._discard(others, gaps.index(min(gaps)))
        _, other = others.popleft()
        return (other, frame) if side else (frame, other)

    def _discard(self, frames: deque, count: int) -> None:
        for _ in range(count):
            frames.popleft()
            self.unpaired += 1
