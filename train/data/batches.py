"""One rank's batches. Each is a function of the seed and the step alone, however many ranks share it.

Every position in the batch has its own stream of chunks. A chunk's samples are made together on the device, and are
then used `reuse` times each, in shuffled passes. Each frame of a sequence, once measured, is a sample of its own.
"""

import itertools
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import torch
from torch import Tensor

from twinsr.models.devices import to_device
from twinsr.train.data.crops import Cropper, Crops
from twinsr.train.data.draws import Draws
from twinsr.train.data.samples import make_samples
from twinsr.train.ranks import Ranks
from twinsr.train.recipe import Recipe

_CHUNK = 64
"""Samples. Enough to keep a GPU busy."""
_LEAST_SEQUENCES = 192
"""Over the whole batch. A sequence lasts many steps, and a network that dwells on a few scenes forgets the rest."""
# Independent random streams.
_CROPS, _SAMPLES = 5, 6


def chunk_steps(recipe: Recipe) -> int:
    """How many steps a chunk lasts."""
    data = recipe.data
    each = data.frames * data.reuse
    samples = _CHUNK if data.frames == 1 else max(_CHUNK // 4, _LEAST_SEQUENCES // recipe.optimisation.batch)
    return min(samples, -(-recipe.optimisation.steps // each)) * each


def batches(
    cropper: Cropper, recipe: Recipe, ranks: Ranks, first_step: int, measure: Callable[..., list[Tensor]]
) -> Iterator[list[Tensor]]:
    """For each step, without end: uint8 inputs, uint8 truths, and whatever `measure` finds in a chunk's inputs."""
    data, settings, workers = recipe.data, recipe.optimisation, recipe.execution.workers
    positions = range(ranks.rank, settings.batch, ranks.count)
    steps_each = chunk_steps(recipe)
    count = steps_each // data.reuse
    if workers is None:
        workers = 4 if ranks.device.type == "cuda" else 0

    with ThreadPoolExecutor(max(workers, 1)) as threads:

        def order_crops(number: int) -> list[Callable[[], Crops]]:
            randoms = (np.random.default_rng((settings.seed, _CROPS, number, position)) for position in positions)
            cuts = [partial(cropper, count // data.frames, random) for random in randoms]
            return [threads.submit(cut).result for cut in cuts] if workers else list(cuts)

        first = first_step // steps_each
        ordered = order_crops(first)
        pool: list[Tensor] = []
        for number in itertools.count(first):
            picks = np.empty((steps_each, len(positions)), np.int64)
            for lane, (position, crops) in enumerate(zip(positions, ordered, strict=True)):
                draws = Draws((settings.seed, _SAMPLES, number, position), ranks.device)
                low, truth, *traits = make_samples(crops(), data, cropper.scale, draws)
                chunk = [part.flatten(0, 1)[:, None] for part in (low, truth, *measure(low, *traits))]
                pool = pool or [part.new_empty(len(positions) * count, *part.shape[1:]) for part in chunk]
                for whole, part in zip(pool, chunk, strict=True):
                    whole[lane * count : (lane + 1) * count] = part
                passes = [draws.host.permutation(count) for _ in range(data.reuse)]
                picks[:, lane] = lane * count + np.concatenate(passes)
            ordered = order_crops(number + 1)
            due = picks[max(first_step - number * steps_each, 0) :]
            for chosen in to_device(torch.from_numpy(due), ranks.device):
                yield [part.index_select(0, chosen) for part in pool]
