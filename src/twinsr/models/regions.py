"""Marks on parts of a network. Export writes them into node names, where the runtime acts on them."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor, nn


class RowWise(nn.Module):
    """Runs a function in which each row of (batch, rows, ...) is independent, and nothing is reshaped.

    On a CPU the runtime takes such a part a few rows at a time, so that its tensors stay in one core's cache.
    """

    def forward(self, function: Callable[[], Any]) -> Any:
        return function()


class FullPrecision(nn.Module):
    """Runs a function in at least fp32, in half-precision networks and graphs too. The result stays wide."""

    def forward(self, function: Callable[..., Any], *tensors: Tensor) -> Any:
        with without_autocast(tensors[0]):
            return function(*(x.to(torch.promote_types(x.dtype, torch.float32)) for x in tensors))


class OtherView(nn.Module):
    """Marks a full-size (N, C, H, W) tensor that one view reads from the other, and expects on its own rows.

    It changes nothing. For cameras that are not rectified, the runtime puts a resampling of the rows in its place.
    """

    def __init__(self, reader: int) -> None:
        """`reader` is 0 where the left view reads the right, and 1 where the right reads the left."""
        super().__init__()
        self.reader = reader

    def forward(self, x: Tensor) -> Tensor:
        return x


def without_autocast(like: Tensor) -> AbstractContextManager:
    """Nothing at all where autocast is off: export would trace the context as a subgraph, and lose the marks in it."""
    kind = like.device.type
    return torch.autocast(kind, enabled=False) if torch.is_autocast_enabled(kind) else nullcontext()
