"""The Muon optimiser, which both training and on-device adaptation use: it needs far fewer steps than Adam."""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import AdamW, Optimizer

from twinsr.models.devices import has_fast_bf16

_NARROWEST_MATRIX = 16


def muon_optimisers(network: nn.Module, rate: float, betas: tuple[float, float], decay: float) -> list[Optimizer]:
    """Muon for the inner weight matrices; AdamW for the first and last layers, narrow layers and all vectors."""
    parameters = list(network.parameters())
    inner = [weight for weight in parameters if weight.ndim > 1][1:-1]
    matrices = [weight for weight in inner if min(weight.flatten(1).shape) >= _NARROWEST_MATRIX]
    taken = set(matrices)
    adam = AdamW([weight for weight in parameters if weight not in taken], rate, betas, weight_decay=0.0, fused=True)
    return [adam, Muon(matrices, rate, decay)] if matrices else [adam]


class Muon(Optimizer):
    """Momentum, orthogonalised (Jordan and others, 2024), and scaled to take AdamW's learning rates.

    PyTorch's own takes no convolution kernels. Matrices of one shape go through together, which matters on a CPU.
    """

    MOMENTUM = 0.95
    found_inf: Tensor | None = None
    """As for PyTorch's fused optimisers: where this is 1 a step changes nothing, and the host need not know."""

    def __init__(self, matrices: list[nn.Parameter], rate: float, weight_decay: float) -> None:
        super().__init__(matrices, {"lr": rate, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        """The rate may be a tensor."""
        (group,) = self.param_groups
        by_shape = defaultdict(list)
        for weight in group["params"]:
            if weight.grad is not None:
                if not self.state[weight]:
                    self.state[weight]["momentum"] = torch.zeros_like(weight)
                by_shape[weight.shape].append(weight)
        taken = 1.0 if self.found_inf is None else 1 - self.found_inf
        rate = group["lr"] * taken
        for weights in by_shape.values():
            momenta = [self.state[weight]["momentum"] for weight in weights]
            gradient = torch.stack([weight.grad for weight in weights]).nan_to_num_(0, 0, 0)
            momentum = torch.stack(momenta).lerp_(gradient, (1 - self.MOMENTUM) * taken)
            torch._foreach_copy_(momenta, momentum.unbind())
            updates = _orthogonalised(gradient.lerp_(momentum, self.MOMENTUM).flatten(2))
            updates *= 0.2 * rate * max(updates.shape[1:]) ** 0.5
            torch._foreach_mul_(weights, 1 - rate * group["weight_decay"])
            torch._foreach_sub_(weights, updates.view(gradient.shape).unbind())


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
