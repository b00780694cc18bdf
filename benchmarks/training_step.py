"""A whole training step of scglanet-t on three 75x25 pairs, against forward and backward through the yardstick;
and how much of a run of camera-x2 goes into making samples.
"""

import time
from dataclasses import replace
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

from common import heading, python, report, run_script
from torch import Tensor

from twinsr.host import keep_freed_memory
from twinsr.models.scglanet import SIZES
from twinsr.train.data.batches import batches
from twinsr.train.data.crops import Cropper
from twinsr.train.data.sources import Sources
from twinsr.train.data.store import Store
from twinsr.train.learner import Learner
from twinsr.train.presets import camera_x2
from twinsr.train.ranks import joined
from twinsr.train.recipe import Data, Execution, Losses, Optimisation, Recipe

# The yardstick takes one pair at a time.
_YARDSTICK_STEP = """
import runpy, statistics, sys, time, torch
y = runpy.run_path(sys.argv[1])
y["keep_freed_memory"]()
width, stages, temperature = y["NETWORKS"]["scglanet-t"]
weights = {key: value.requires_grad_() for key, value in y["random_weights"](width, stages, 4).items()}
planes, times = torch.randn(4, 4, width // 4, 128), []
for _ in range(6):
    start = time.perf_counter()
    for pair in torch.rand(3, 1, 6, 25, 75):
        y["upscale"](pair, weights, stages, temperature, planes).abs().mean().backward()
    times.append(time.perf_counter() - start)
print(statistics.median(times[1:]))
"""
_WARM_UP = 2


def main(data: Path, yardstick: Path | None = None, photos: Path | None = None, compile: bool = False) -> None:
    """Time training steps. No block is dropped, so ours and the yardstick's do the same arithmetic.

    Args:
        data: The training pairs.
        yardstick: A fixed script that runs the papers' networks. Without it, only camera-x2 is timed.
        photos: The training photographs.
        compile: Also time scglanet-t under torch.compile.
    """
    heading("Training step")
    keep_freed_memory()
    if yardstick:
        theirs = float(python("-c", _YARDSTICK_STEP, yardstick))
        report("the yardstick, forward and backward", f"{theirs:.3f} s")
        for compiled in (False, True)[: 1 + compile]:
            settings, execution = Optimisation(batch=3, steps=8), Execution(compile=compiled)
            making, _, stepping = timed(Recipe(SIZES["scglanet-t"], None, Data(data), Losses(), settings, execution))
            ours = making + stepping
            what = f"twinsr{', compiled' * compiled}, with samples and the optimiser"
            report(what, f"{ours:.3f} s: {theirs / ours:.2f} times as fast, {making / ours:.1%} of it samples")
    recipe = camera_x2()
    settings = replace(recipe.optimisation, steps=64 * recipe.data.reuse)  # one round of chunks, wholly used
    parts = timed(replace(recipe, data=replace(recipe.data, data=data, photos=photos), optimisation=settings))
    making, measuring = (part / sum(parts) for part in parts[:2])
    report("camera-x2", f"{1000 * sum(parts):.0f} ms: {making:.1%} making samples, {measuring:.1%} matching them")


def timed(recipe: Recipe) -> tuple[float, float, float]:
    """Seconds for each step: making samples, the network's fixed measures of them, and the update."""
    with TemporaryDirectory() as cache, joined("cpu") as ranks:
        learner, measuring, stepping = Learner(recipe, ranks), 0.0, 0.0
        sources = Sources(recipe.data, learner.network.config.scale, 0)
        cropper = Cropper(sources, Store(sources, Path(cache)), 2)
        for batch in islice(batches(cropper, recipe, ranks, 0, learner.measure), _WARM_UP):
            learner.update(batch)

        def measure(low: Tensor) -> list[Tensor]:
            nonlocal measuring
            start = time.perf_counter()
            measured = learner.measure(low)
            measuring += time.perf_counter() - start
            return measured

        began = time.perf_counter()
        for batch in islice(batches(cropper, recipe, ranks, 0, measure), recipe.optimisation.steps):
            start = time.perf_counter()
            learner.update(batch)
            stepping += time.perf_counter() - start
        making, steps = time.perf_counter() - began - measuring - stepping, recipe.optimisation.steps
    return making / steps, measuring / steps, stepping / steps


if __name__ == "__main__":
    run_script(main)
