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


def without_autocast(like: Tensor) -> AbstractContextManager:
    """Nothing at all where autocast is off: export would trace the context as a subgraph, and lose the marks in it."""
    kind = like.device.type
    return torch.autocast(kind, enabled=False) if torch.is_autocast_enabled(kind) else nullcontext()
