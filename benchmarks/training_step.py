"""A whole training step of scglanet-t on three 75x25 pairs, against forward and backward through the yardstick."""

import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import tyro
from common import heading, python, report

from twinsr.host import keep_freed_memory
from twinsr.models.scglanet import SIZES
from twinsr.train.learner import Learner
from twinsr.train.loading import batches
from twinsr.train.ranks import joined
from twinsr.train.recipe import Data, Execution, Optimisation, Recipe
from twinsr.train.samples import Samples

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
_WARM_UP, _STEPS = 2, 8


def main(data: Path, yardstick: Path, compile: bool = False) -> None:
    """`data` is a folder of stereo pairs. No block is dropped, so both sides do the same arithmetic."""
    heading("Training step")
    keep_freed_memory()
    theirs = float(python("-c", _YARDSTICK_STEP, yardstick))
    report("the yardstick, forward and backward", f"{theirs:.3f} s")
    with TemporaryDirectory() as cache, joined("cpu") as ranks:
        samples = Samples(Data(data), 4, 2, 0, Path(cache))
        for number in range(3 * (_WARM_UP + _STEPS)):  # each picture is decoded once in a run; time the rest of it
            samples[number]
        for compiled in (False, True)[: 1 + compile]:
            recipe = Recipe(
                SIZES["scglanet-t"], optimisation=Optimisation(batch=3), execution=Execution(compile=compiled)
            )
            learner, loading, steps = Learner(recipe, ranks), [], []
            start = time.perf_counter()
            for low, truth in batches(samples, range(_WARM_UP + _STEPS), 3, ranks, workers=0):
                loading.append(time.perf_counter() - start)
                learner.update(low, truth)
                steps.append(time.perf_counter() - start)
                start = time.perf_counter()
            ours, share = median(steps[_WARM_UP:]), median(loading[_WARM_UP:]) / median(steps[_WARM_UP:])
            what = f"twinsr, {learner.precision}{', compiled' * compiled}, with loading and the optimiser"
            report(what, f"{ours:.3f} s: {theirs / ours:.2f} times as fast, {share:.1%} of it loading")


if __name__ == "__main__":
    tyro.cli(main)
