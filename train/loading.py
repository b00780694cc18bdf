"""Batches of samples for one rank, made ahead by worker processes."""

import signal
from collections.abc import Iterator

import cv2
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, default_collate

from twinsr.errors import TwinsrError
from twinsr.train.ranks import Ranks
from twinsr.train.samples import Samples


class _Batches(Dataset[list[Tensor] | str]):
    def __init__(self, samples: Samples, batch: int, ranks: Ranks) -> None:
        self.samples, self.batch, self.positions = samples, batch, range(ranks.rank, batch, ranks.count)

    def __getitem__(self, step: int) -> list[Tensor] | str:
        try:
            return default_collate([self.samples[step * self.batch + position] for position in self.positions])
        except TwinsrError as error:
            return str(error)  # raised in a worker, it would arrive wrapped in a traceback


def batches(samples: Samples, steps: range, batch: int, ranks: Ranks, workers: int | None) -> Iterator[list[Tensor]]:
    """This rank's (input, truth) for each step, as floats on its device."""
    on_gpu = ranks.device.type == "cuda"
    loader = DataLoader(
        _Batches(samples, batch, ranks),
        batch_size=None,
        sampler=steps,
        num_workers=4 * on_gpu if workers is None else workers,
        pin_memory=on_gpu,
        worker_init_fn=_prepare_worker,
        generator=torch.Generator(),
    )
    for loaded in loader:
        if isinstance(loaded, str):
            raise TwinsrError(loaded)
        yield [part.to(ranks.device, non_blocking=True).float().div_(255) for part in loaded]


def _prepare_worker(_: int) -> None:
    cv2.setNumThreads(0)
    # Schedulers signal the whole process group. Workers must outlive the step in which the run saves.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
