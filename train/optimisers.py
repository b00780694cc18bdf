"""Optimisers and learning-rate schedules."""

import math

from torch import nn
from torch.optim import AdamW, Optimizer

from twinsr.models.muon import muon_optimisers
from twinsr.train.recipe import Optimisation

_COSINE_FLOOR = 1e-7
_TRAPEZOID_DECAY_SHARE = 0.7


def build_optimisers(network: nn.Module, settings: Optimisation) -> list[Optimizer]:
    rate, betas, decay = settings.learning_rate, settings.betas, settings.weight_decay
    if settings.optimiser == "muon":
        return muon_optimisers(network, rate, betas, decay)
    return [AdamW(network.parameters(), rate, betas, weight_decay=decay, fused=True)]


def learning_rate(settings: Optimisation, step: int) -> float:
    """A function of the step alone, so that a resumed run needs no scheduler state."""
    done, peak = step / settings.steps, settings.learning_rate
    rate = {
        "constant": peak,
        "cosine": _COSINE_FLOOR + (peak - _COSINE_FLOOR) * (1 + math.cos(math.pi * done)) / 2,
        "trapezoid": peak * min(1, (1 - done) / _TRAPEZOID_DECAY_SHARE),
    }[settings.schedule]
    return rate * min(1, (step + 1) / (settings.warm_up + 1))
