"""What a run updates (the network, its average, the discriminator and their optimisers) and one update of it."""

import copy
import logging
from collections import defaultdict
from contextlib import ExitStack
from functools import partial
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.checkpoint import checkpoint

from twinsr.description import Size
from twinsr.errors import TwinsrError
from twinsr.models.devices import has_fast_bf16
from twinsr.models.network import Network
from twinsr.models.scglanet import Scglanet
from twinsr.models.weights import build_network, load_weights
from twinsr.runtime.catalogue import weights_path
from twinsr.train.discriminator import SIDE_MULTIPLE, Discriminator
from twinsr.train.lpips import SMALLEST_SIDE
from twinsr.train.objective import Objective, discriminator_loss
from twinsr.train.optimisers import build_optimisers, learning_rate
from twinsr.train.ranks import Ranks
from twinsr.train.recipe import Recipe

log = logging.getLogger(__name__)

Module = TypeVar("Module", bound=nn.Module)

_DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


class Learner:
    def __init__(self, recipe: Recipe, ranks: Ranks) -> None:
        self.recipe, self.ranks, self.step = recipe, ranks, 0
        settings, execution, device = recipe.optimisation, recipe.execution, ranks.device
        torch.manual_seed(settings.seed)
        self.network = _placed(_first_network(recipe), device).train()
        _check_patch(recipe, self.network)
        self.average = copy.deepcopy(self.network).eval().requires_grad_(False) if settings.ema else None
        self.objective = Objective(recipe.losses, self.network).to(device)
        self.optimisers = build_optimisers(self.network, settings)
        self.discriminator: Discriminator | None = None
        if recipe.losses.adversarial:
            self.discriminator = _placed(Discriminator(self.network.views, recipe.losses.discriminator_width), device)
            self.optimisers += build_optimisers(self.discriminator, settings)

        mixed = "bf16" if has_fast_bf16(device) else "fp16" if device.type == "cuda" else "fp32"
        self.precision = mixed if execution.precision == "auto" else execution.precision
        self.scaler = torch.amp.GradScaler(device.type, enabled=self.precision == "fp16")
        if isinstance(self.network, Scglanet):
            self.network.block_drop = settings.block_drop
        for part in self.network.repeated_parts():
            if execution.recompute:
                part.forward = partial(checkpoint, part.forward, use_reentrant=False)
            if execution.compile:
                part.compile(dynamic=False)
        self.shared_network = ranks.in_step(self.network, skips_parameters=settings.block_drop > 0)

    @property
    def result(self) -> Network:
        """The network to validate and to ship."""
        return self.average or self.network

    def update(self, low: Tensor, truth: Tensor) -> tuple[dict[str, Tensor], bool]:
        """One step on this rank's share of a batch. Returns its losses, and False if the step had to be skipped."""
        settings = self.recipe.optimisation
        if self.discriminator:
            self.discriminator.refresh_norms()
        pieces = self.recipe.execution.micro_batch or len(low)
        losses: dict[str, Tensor] = defaultdict(lambda: torch.zeros((), device=low.device))
        for start in range(0, len(low), pieces):
            piece = slice(start, start + pieces)
            # Ranks may hold unequal shares, and DDP divides by their number.
            share = len(low[piece]) * self.ranks.count / settings.batch
            with ExitStack() as stack:
                if isinstance(self.shared_network, DistributedDataParallel) and piece.stop < len(low):
                    stack.enter_context(self.shared_network.no_sync())
                for name, value in self._backward(low[piece], truth[piece], share).items():
                    losses[name] += value.detach() * share / self.ranks.count
        if self.discriminator:
            self.ranks.average_gradients(self.discriminator)

        for optimiser in self.optimisers:
            optimiser.param_groups[0]["lr"] = learning_rate(settings, self.step)
            self.scaler.unscale_(optimiser)
        trained = filter(None, (self.network, self.discriminator))
        norms = [nn.utils.clip_grad_norm_(module.parameters(), settings.clip or 1e30) for module in trained]
        finite = all(norm.isfinite() for norm in norms)  # the same on every rank: gradients are already averaged
        for optimiser in self.optimisers:
            if finite:
                optimiser.step()
            optimiser.zero_grad()
        self.scaler.update()
        self.step += 1
        if self.average and finite:
            decay = min(settings.ema, self.step / (self.step + 9))  # early on, the random start must fade fast
            with torch.no_grad():
                torch._foreach_lerp_(list(self.average.parameters()), list(self.network.parameters()), 1 - decay)
        return losses, finite

    def _backward(self, low: Tensor, truth: Tensor, share: float) -> dict[str, Tensor]:
        # Every rank and piece drops the same blocks and draws the same hash planes.
        torch.default_generator.manual_seed(self.recipe.optimisation.seed * 1_000_003 + self.step + 1)
        mixed = partial(torch.autocast, low.device.type, _DTYPES[self.precision], self.precision != "fp32")
        if self.discriminator:
            self.discriminator.requires_grad_(False)
        with mixed():
            output = self.shared_network(low)
            losses = self.objective(low, output, truth, self.discriminator)
        self.scaler.scale(losses["loss"] * share).backward()
        if self.discriminator:
            self.discriminator.requires_grad_(True)
            with mixed():
                losses["discriminator"] = discriminator_loss(self.discriminator, output, truth)
            self.scaler.scale(losses["discriminator"] * share).backward()
        return losses

    def state_dict(self) -> dict[str, Any]:
        return {"step": self.step, **{name: part.state_dict() for name, part in self._stateful().items()}}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.step = state["step"]
        for name, part in self._stateful().items():
            if state[name]:  # a scaler that was not in use saved nothing
                part.load_state_dict(state[name])

    def _stateful(self) -> dict[str, Any]:
        parts = {"network": self.network, "average": self.average, "discriminator": self.discriminator}
        optimisers = {f"optimiser{index}": optimiser for index, optimiser in enumerate(self.optimisers)}
        return {**{name: part for name, part in parts.items() if part}, **optimisers, "scaler": self.scaler}


def _first_network(recipe: Recipe) -> Network:
    if not recipe.init:
        return build_network(recipe.network)
    start = load_weights(weights_path(recipe.init))[0]
    if recipe.network is None:
        return start
    network = build_network(recipe.network)
    own = network.state_dict()
    fitting = {key: value for key, value in start.state_dict().items() if key in own and own[key].shape == value.shape}
    if 2 * len(fitting) < len(own):
        raise TwinsrError(f"{recipe.init} has little in common with this preset's network: use the finetune preset")
    log.info("took %d of %d tensors from %s", len(fitting), len(own), recipe.init)
    network.load_state_dict(fitting, strict=False)
    return network


def _check_patch(recipe: Recipe, network: Network) -> None:
    patch = Size.parse(recipe.data.patch)
    sides = [side * network.config.scale for side in patch]
    if any(side % network.size_multiple for side in patch):
        raise TwinsrError(f"this network needs input sides divisible by {network.size_multiple}: change --patch")
    if recipe.losses.adversarial and any(side % SIDE_MULTIPLE for side in sides):
        raise TwinsrError(f"the discriminator needs output sides divisible by {SIDE_MULTIPLE}: change --patch")
    if recipe.losses.lpips and min(sides) < SMALLEST_SIDE:
        raise TwinsrError(f"LPIPS needs output sides of at least {SMALLEST_SIDE}: raise --patch")


def _placed(module: Module, device: torch.device) -> Module:
    return module.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
