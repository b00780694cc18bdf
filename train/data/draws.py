"""Seeded random choices for a batch of samples, none of which makes the host wait for the device."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from twinsr.models.devices import to_device


class Draws:
    """Values have one row for each sample, and broadcast over (samples, frames, views, 3, H, W)."""

    def __init__(self, seed: Sequence[int], device: torch.device) -> None:
        self.device = device
        self.host = np.random.default_rng(seed)
        """For choices that decide a shape or a branch."""
        self._generator = torch.Generator(device).manual_seed(int(self.host.integers(2**62)))

    def uniform(
        self, count: int, low: float, high: float, *, frames: int = 1, views: int = 1, colours: int = 1
    ) -> Tensor:
        values = torch.empty(count, frames, views, colours, 1, 1, device=self.device)
        return values.uniform_(low, high, generator=self._generator)

    def chance(self, count: int, probability: float) -> Tensor:
        return self.uniform(count, 0, 1) < probability

    def normal(self, *shape: int) -> Tensor:
        return torch.randn(shape, device=self.device, generator=self._generator)

    def some(self, count: int, share: float) -> Tensor:
        """The numbers of about `share` of the samples, so that a change is computed for those alone."""
        return self.tensor(np.flatnonzero(self.host.random(count) < share))

    def tensor(self, values: np.ndarray) -> Tensor:
        """On the device, with floats as float32."""
        tensor = torch.from_numpy(np.ascontiguousarray(values))
        return to_device(tensor.float() if tensor.is_floating_point() else tensor, self.device)
