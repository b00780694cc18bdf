"""What a run updates (the network, its average, the discriminator and their optimisers) and one update of it."""

import copy
import logging
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.checkpoint import checkpoint

from twinsr.description import Size
from twinsr.errors import TwinsrError
from twinsr.models.devices import has_fast_bf16
from twinsr.models.edge import Edge
from twinsr.models.hyper_lens import TRAITS, HyperLens
from twinsr.models.lsh_attention import LshAttention
from twinsr.models.network import Network
from twinsr.models.scglanet import Scglanet
from twinsr.models.weights import build_network, load_weights
from twinsr.runtime.catalogue import weights_path
from twinsr.train.budget import UNFITTED_STEPS
from twinsr.train.cuda_graph import Replayed
from twinsr.train.data.batches import chunk_steps
from twinsr.train.discriminator import SIDE_MULTIPLE, Discriminator
from twinsr.train.lpips import SMALLEST_SIDE
from twinsr.train.objective import Objective, discriminator_loss
from twinsr.train.optimisers import build_optimisers, learning_rate
from twinsr.train.ranks import Ranks
from twinsr.train.recipe import Recipe

log = logging.getLogger(__name__)

Module = TypeVar("Module", bound=nn.Module)

_MEASURED_AT_ONCE = 4  # samples: on a CPU, what its cache holds
_DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


class Learner:
    def __init__(self, recipe: Recipe, ranks: Ranks) -> None:
        self.recipe, self.ranks, self.step = recipe, ranks, 0
        self.steps = UNFITTED_STEPS if recipe.execution.budget_minutes else recipe.optimisation.steps
        """The length of the schedule."""
        settings, execution, device = recipe.optimisation, recipe.execution, ranks.device
        torch.manual_seed(settings.seed)
        network, self.origin = _first_network(recipe)
        self.network = _placed(network, device).train()
        _check_patch(recipe, self.network)
        self.average = copy.deepcopy(self.network).eval().requires_grad_(False) if settings.ema else None
        self.measurer = copy.deepcopy(self.network).requires_grad_(False) if self.network.state_shape else None
        """A memory's past depends on its weights. These are held for a chunk, so that a resumed run finds the same."""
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
        # What changes from step to step lives on the device, so that a step is the same work every time.
        self._rate, self._average_weight = torch.zeros((), device=device), torch.zeros((), device=device)
        self.skipped = torch.zeros((), device=device)
        """How many steps in a row, up to the last, had a gradient that was not finite."""
        self._attach_rate()
        self._attentions = [module for module in self.network.modules() if isinstance(module, LshAttention)]
        self._work: Callable[..., dict[str, Tensor]] = self._take_step
        self.shared_network: nn.Module = self.network
        if execution.compile and device.type == "cuda" and not settings.block_drop:  # dropping is the host's choice
            self._work = Replayed(self._take_step)
        else:
            self.shared_network = ranks.distributed(self.network, skips_parameters=settings.block_drop > 0)

    @property
    def result(self) -> Network:
        """The network to validate and to ship."""
        return self.average or self.network

    @torch.no_grad()
    def measure(self, low: Tensor, traits: Tensor | None = None) -> list[Tensor]:
        """The part of the network's work that learns nothing, done once for samples that several steps use."""
        network = self.measurer or self.network
        if isinstance(network, HyperLens):
            return [(torch.zeros(len(low), TRAITS, device=low.device) if traits is None else traits)[:, None]]
        if not isinstance(network, Edge):
            return []
        pieces = low.split(_MEASURED_AT_ONCE if low.device.type == "cpu" else len(low))
        measured = [network.measure(piece / 255, _DTYPES[self.precision]) for piece in pieces]
        return [torch.cat(parts) for parts in zip(*measured, strict=True)]

    def update(self, batch: list[Tensor]) -> dict[str, Tensor]:
        """One step on this rank's share of a batch, as `batches` gives it. Nothing in it waits for the device."""
        settings = self.recipe.optimisation
        self._rate.fill_(learning_rate(replace(settings, steps=self.steps), self.step))
        self.step += 1
        # Early on, the random start must fade fast.
        self._average_weight.fill_(1 - min(settings.ema, self.step / (self.step + 9)))
        self._seed(0)
        for attention in self._attentions:
            attention.hold_fresh_planes()
        losses = self._work(*batch)
        if self.measurer and self.step % chunk_steps(self.recipe) == 0:
            self.measurer.load_state_dict(self.network.state_dict())
        return losses

    def _take_step(self, *batch: Tensor) -> dict[str, Tensor]:
        if self.discriminator:
            self.discriminator.refresh_norms()
        count = len(batch[0])
        pieces = self.recipe.execution.micro_batch or count
        losses: dict[str, Tensor] = defaultdict(lambda: torch.zeros((), device=self.ranks.device))
        for start in range(0, count, pieces):
            piece = [part[start : start + pieces] for part in batch]
            # Ranks may hold unequal shares, and gradients are divided by their number.
            share = len(piece[0]) * self.ranks.count / self.recipe.optimisation.batch
            with ExitStack() as stack:
                if isinstance(self.shared_network, DistributedDataParallel) and start + pieces < count:
                    stack.enter_context(self.shared_network.no_sync())
                for name, value in self._backward(share, *piece).items():
                    losses[name] += value.detach() * share / self.ranks.count
        trained: list[nn.Module] = [module for module in (self.network, self.discriminator) if module]
        for module in trained:
            if module is self.discriminator or self.shared_network is self.network:
                self.ranks.average_gradients(module)
        self._optimise(trained)
        return dict(losses)

    def _backward(self, share: float, low: Tensor, truth: Tensor, *measured: Tensor) -> dict[str, Tensor]:
        self._seed(1)
        dtype, is_mixed = _DTYPES[self.precision], self.precision != "fp32"
        mixed = partial(torch.autocast, low.device.type, dtype, is_mixed, cache_enabled=False)
        low, truth = low.flatten(0, 1) / 255, truth.flatten(0, 1) / 255
        if self.discriminator:
            self.discriminator.requires_grad_(False)
        with mixed():
            output = self.shared_network(low, *measured)
            losses = self.objective(low, output, truth, self.discriminator)
        self.scaler.scale(losses["loss"] * share).backward()
        if self.discriminator:
            self.discriminator.requires_grad_(True)
            with mixed():
                losses["discriminator"] = discriminator_loss(self.discriminator, output, truth)
            self.scaler.scale(losses["discriminator"] * share).backward()
        return losses

    @torch.no_grad()
    def _optimise(self, trained: list[nn.Module]) -> None:
        settings = self.recipe.optimisation
        for optimiser in self.optimisers:
            self.scaler.unscale_(optimiser)
        norms = [nn.utils.clip_grad_norm_(each.parameters(), settings.clip or 1e30, foreach=True) for each in trained]
        broken = (~torch.stack(norms).isfinite().all()).float()  # the same on every rank: gradients are averaged
        for optimiser in self.optimisers:
            optimiser.found_inf = broken  # type: ignore[attr-defined]
            optimiser.step()
            optimiser.zero_grad()
        self.scaler.update()
        self.skipped.add_(1).mul_(broken)
        if self.average:
            means: list[Tensor] = list(self.average.parameters())
            changes = torch._foreach_sub(list(self.network.parameters()), means)
            torch._foreach_mul_(changes, self._average_weight * (1 - broken))
            torch._foreach_add_(means, changes)
            for (name, mean), current in zip(self.average.named_buffers(), self.network.buffers(), strict=True):
                if name.endswith(("running_mean", "running_var")):  # batch norm's, which are averages already
                    mean.copy_(current)

    def _seed(self, use: int) -> None:
        """Every rank and piece draws the same hash planes, and drops the same blocks."""
        torch.default_generator.manual_seed(self.recipe.optimisation.seed * 1_000_003 + 2 * self.step + use)

    def _attach_rate(self) -> None:
        for optimiser in self.optimisers:
            optimiser.param_groups[0].update(lr=self._rate, capturable=self.ranks.device.type == "cuda")

    def state_dict(self) -> dict[str, Any]:
        parts = {name: part.state_dict() for name, part in self._stateful().items()}
        return {"step": self.step, "steps": self.steps, **parts}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.step, saved_steps = state["step"], state.get("steps", self.recipe.optimisation.steps)
        if saved_steps != UNFITTED_STEPS:  # a schedule, once set, is kept
            self.steps = saved_steps
        self.steps = max(self.steps, self.step)
        for name, part in self._stateful().items():
            if state[name]:  # a scaler that was not in use saved nothing
                part.load_state_dict(state[name])
        self._attach_rate()

    def _stateful(self) -> dict[str, Any]:
        parts = {"network": self.network, "average": self.average, "discriminator": self.discriminator}
        parts["measurer"] = self.measurer
        optimisers = {f"optimiser{index}": optimiser for index, optimiser in enumerate(self.optimisers)}
        return {**{name: part for name, part in parts.items() if part}, **optimisers, "scaler": self.scaler}


def _first_network(recipe: Recipe) -> tuple[Network, dict[str, Any]]:
    """With the provenance of the weights that it starts from, whose data and credit carry over."""
    if not recipe.init:
        return build_network(recipe.network), {}
    start, description = load_weights(weights_path(recipe.init))
    if recipe.network is None:
        return start, description.provenance
    network = build_network(recipe.network)
    own = network.state_dict()
    fitting = {key: value for key, value in start.state_dict().items() if key in own and own[key].shape == value.shape}
    if 2 * len(fitting) < len(own):
        raise TwinsrError(f"{recipe.init} has little in common with this preset's network: use the finetune preset")
    log.info("took %d of %d tensors from %s", len(fitting), len(own), recipe.init)
    network.load_state_dict(fitting, strict=False)
    return network, description.provenance


def _check_patch(recipe: Recipe, network: Network) -> None:
    patch = Size.parse(recipe.data.patch)
    sides = [side * network.config.scale for side in patch]
    if (recipe.data.frames > 1) != (network.state_shape is not None):
        raise TwinsrError("a network with a memory needs --frames of 2 or more, and any other needs --frames 1")
    if recipe.losses.adversarial and any(side % SIDE_MULTIPLE for side in sides):
        raise TwinsrError(f"the discriminator needs output sides divisible by {SIDE_MULTIPLE}: change --patch")
    if recipe.losses.lpips and min(sides) < SMALLEST_SIDE:
        raise TwinsrError(f"LPIPS needs output sides of at least {SMALLEST_SIDE}: raise --patch")


def _placed(module: Module, device: torch.device) -> Module:
    return module.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
