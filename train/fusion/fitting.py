"""From examples to the fusion network's graph."""

import logging
import math
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator, default_rng
from torch import Tensor

from twinsr.description import Description, Size
from twinsr.errors import TwinsrError
from twinsr.export.rules import check_rules
from twinsr.export.tracing import trace_module
from twinsr.files import atomic_write
from twinsr.models.devices import to_device, torch_device
from twinsr.models.muon import muon_optimisers
from twinsr.models.tele_fusion import TeleFusion
from twinsr.runtime.catalogue import fusion_path
from twinsr.runtime.dual_lens.fitting import counted, mixed_precision
from twinsr.runtime.dual_lens.shot import check_scale
from twinsr.runtime.graphs.graph import describe, write_graph
from twinsr.train.data.sources import Sources
from twinsr.train.fusion.shots import Example, examples_of_a_camera
from twinsr.train.optimisers import learning_rate
from twinsr.train.presets import lens_x2
from twinsr.train.recipe import Optimisation

log = logging.getLogger(__name__)

_SHOTS, _PATCH, _BORDER = 20, 36, 2
_KINDS = {"pair": 0.75, "photo": 0.17, "scene": 0.08}
_ERROR_FLOOR = {2: 3.0, 4: 30.0}
"""By scale, in grey levels squared: a flat patch must not outweigh the rest of its batch."""
_HARM = {2: 4.0, 4: 1.0}
"""A patch made worse counts this many times more, so that in doubt the network does nothing."""


def train_fusion(
    data: Path,
    photos: Path | None = None,
    scale: int = 2,
    out: Path = Path("runs/fusion"),
    cameras: int = 24,
    steps: int = 12_000,
    batch: int = 8,
    device: str = "auto",
) -> None:
    """Train the network that fuses a tele frame, into OUT/fusion-xSCALE.onnx.

    Args:
        data: The training pairs.
        photos: The training photographs.
        scale: 2 or 4.
        out: A folder for the graph, and for each camera's examples, which a later run uses again.
        cameras: How many to make up. Each has a lens profile adapted to it, and twenty shots.
        steps: Updates of the network.
        batch: Patches in each.
        device: auto, cpu, cuda or cuda:N.
    """
    check_scale(scale)
    settings = Optimisation(steps, batch, "muon", 4e-3, (0.9, 0.99), 0.02, "trapezoid", warm_up=50, clip=1.0)
    recipe = replace(lens_x2(), optimisation=settings)
    recipe = replace(recipe, data=replace(recipe.data, data=data, photos=photos))
    recipe.check()
    if cameras < 1:
        raise TwinsrError("--cameras must be at least 1")
    sources = Sources(recipe.data, scale, 0)
    examples = [each for number in counted(cameras, "cameras") for each in _examples(sources, number, out, device)]
    network = fitted(examples, scale, settings, torch_device(device))
    graph = trace_module(network.cpu(), [torch.tensor(maps[None]).float() for maps in examples[0][:3]])
    provenance = {"credit": recipe.data.credit, "shots": len(examples), "steps": steps, "batch": batch}
    target = out / fusion_path(scale).name
    description = Description(target.stem, "stage", {}, scale, 1, Size(0, 0), dynamic_size=True, provenance=provenance)
    check_rules(describe(graph, description))
    write_graph(graph, target)
    log.info("%s: from %d shots", target, len(examples))


def _examples(sources: Sources, camera: int, folder: Path, device: str) -> list[Example]:
    file = folder / f"examples-x{sources.scale}-{camera}.npz"
    if not file.exists():
        pictures = [source for source in sources.for_training() if source.kind in _KINDS]
        counts = Counter(source.kind for source in pictures)
        chances = np.array([_KINDS[source.kind] / counts[source.kind] for source in pictures])

        def scene(random: Generator) -> np.ndarray:
            return pictures[random.choice(len(pictures), p=chances / chances.sum())].read()

        made = examples_of_a_camera(scene, sources.scale, _SHOTS, device, default_rng((sources.scale, camera)))
        with atomic_write(file) as aside:
            np.savez(aside, *(maps for example in made for maps in example))
    with np.load(file) as stored:
        maps, each = list(stored.values()), len(Example._fields)
    return [Example(*maps[start : start + each]) for start in range(0, len(maps), each)]


def fitted(examples: list[Example], scale: int, settings: Optimisation, device: torch.device) -> TeleFusion:
    torch.manual_seed(settings.seed)
    random = default_rng(settings.seed)
    usable = [example for example in examples if min(example.coarse.shape[1:]) >= _PATCH]
    network = TeleFusion(scale, *(len(maps) for maps in examples[0][:3]))
    network = network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimisers = muon_optimisers(network, settings.learning_rate, settings.betas, settings.weight_decay)
    for step in counted(settings.steps, "training"):
        patches = [_patch(usable[index], random) for index in random.integers(len(usable), size=settings.batch)]
        *inputs, weight, wanted = (_tensor(part, device) for part in zip(*patches, strict=True))
        with mixed_precision(device):
            detail = network(*inputs)
        fused, unfused = (_log_errors(x, scale) for x in (detail * weight - wanted, wanted))
        (fused + _HARM[scale] * (fused - unfused).relu()).mean().backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), settings.clip or math.inf)
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = learning_rate(settings, step)
            optimiser.step()
            optimiser.zero_grad()
    return network.eval()


def _log_errors(differences: Tensor, scale: int) -> Tensor:
    border = _BORDER * scale
    return (differences[..., border:-border, border:-border].square().flatten(1).mean(1) + _ERROR_FLOOR[scale]).log()


def _patch(example: Example, random: Generator) -> list[np.ndarray]:
    height = example.coarse.shape[1]
    top, left = random.integers(np.subtract(example.coarse.shape[1:], _PATCH - 1))
    zooms = (maps.shape[1] // height for maps in example)
    return [
        maps[:, top * zoom :, left * zoom :][:, : _PATCH * zoom, : _PATCH * zoom]
        for maps, zoom in zip(example, zooms, strict=True)
    ]


def _tensor(patches: tuple[np.ndarray, ...], device: torch.device) -> Tensor:
    return to_device(torch.from_numpy(np.stack(patches)), device).float()
