"""Optimisers and learning-rate schedules."""

import math
from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import AdamW, Optimizer

from twinsr.models.devices import has_fast_bf16
from twinsr.train.recipe import Optimisation

_COSINE_FLOOR = 1e-7
_TRAPEZOID_DECAY_SHARE = 0.7
_NARROWEST_MUON_MATRIX = 16


def build_optimisers(network: nn.Module, settings: Optimisation) -> list[Optimizer]:
    """With Muon, inner weight matrices are orthogonalised; the first and last layers and all vectors use AdamW."""
    parameters = list(network.parameters())
    matrices = [weight for weight in parameters if weight.ndim > 1][1:-1] if settings.optimiser == "muon" else []
    matrices = [weight for weight in matrices if min(weight.flatten(1).shape) >= _NARROWEST_MUON_MATRIX]
    taken = set(matrices)
    rest = [weight for weight in parameters if weight not in taken]
    rate, decay = settings.learning_rate, settings.weight_decay
    adam = AdamW(rest, rate, settings.betas, weight_decay=0.0 if matrices else decay, fused=True)
    return [adam, Muon(matrices, rate, decay)] if matrices else [adam]


def learning_rate(settings: Optimisation, step: int) -> float:
    """A function of the step alone, so that a resumed run needs no scheduler state."""
    done, peak = step / settings.steps, settings.learning_rate
    rate = {
        "constant": peak,
        "cosine": _COSINE_FLOOR + (peak - _COSINE_FLOOR) * (1 + math.cos(math.pi * done)) / 2,
        "trapezoid": peak * min(1, (1 - done) / _TRAPEZOID_DECAY_SHARE),
    }[settings.schedule]
    return rate * min(1, (step + 1) / (settings.warm_up + 1))


class Muon(Optimizer):
    """Momentum, orthogonalised (Jordan and others, 2024), and scaled to take AdamW's learning rates.

    PyTorch's own takes no convolution kernels. Matrices of one shape go through together, which matters on a CPU.
    """

    MOMENTUM = 0.95

    def __init__(self, matrices: list[nn.Parameter], rate: float, weight_decay: float) -> None:
        super().__init__(matrices, {"lr": rate, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,) = self.param_groups
        by_shape = defaultdict(list)
        for weight in group["params"]:
            if weight.grad is not None:
                if not self.state[weight]:
                    self.state[weight]["momentum"] = torch.zeros_like(weight)
                momentum = self.state[weight]["momentum"].lerp_(weight.grad, 1 - self.MOMENTUM)
                by_shape[weight.shape].append((weight, weight.grad.lerp(momentum, self.MOMENTUM).flatten(1)))
        for alike in by_shape.values():
            updates = _orthogonalised(torch.stack([direction for _, direction in alike]))
            size = 0.2 * group["lr"] * max(updates.shape[1:]) ** 0.5
            for (weight, _), update in zip(alike, updates, strict=True):
                weight.mul_(1 - group["lr"] * group["weight_decay"]).sub_(update.view(weight.shape), alpha=size)


def _orthogonalised(matrices: Tensor) -> Tensor:
    """Five Newton-Schulz steps, which bring every singular value near 1."""
    tall = matrices.shape[1] > matrices.shape[2]
    x = matrices.mT if tall else matrices
    x = x / (x.norm(dim=(1, 2), keepdim=True) + 1e-12)
    x = x.bfloat16() if has_fast_bf16(x.device) else x
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.7750, alpha=2.0315), x, beta=3.4445)
    return (x.mT if tall else x).to(matrices.dtype).contiguous()
