"""This process's place among those that torchrun started. Alone, it is rank 0 of 1."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import TypeVar, cast

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from twinsr.models.devices import torch_device

Value = TypeVar("Value")


@dataclass(frozen=True)
class Ranks:
    device: torch.device
    rank: int = 0
    count: int = 1
    hosts: dist.ProcessGroup | None = None
    """The same ranks on gloo, for exchanges that must not wait for a GPU."""

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def summed(self, values: Tensor) -> Tensor:
        if self.count > 1:
            dist.all_reduce(values)
        return values

    def any(self, wish: bool) -> bool:
        """Whether any rank has this wish."""
        if self.count == 1:
            return wish
        wishes = torch.tensor(int(wish))
        dist.all_reduce(wishes, group=self.hosts)
        return bool(wishes)

    def gathered(self, value: Value) -> list[Value]:
        """Every rank's value, in rank order."""
        if self.count == 1:
            return [value]
        values: list[object] = [None] * self.count
        dist.all_gather_object(values, value)
        return cast(list[Value], values)

    def from_leader(self, value: Value) -> Value:
        box = [value]
        if self.count > 1:
            dist.broadcast_object_list(box)
        return box[0]

    def distributed(self, module: nn.Module, skips_parameters: bool = False) -> nn.Module:
        """`module`, with its gradients averaged over the ranks."""
        if self.count == 1:
            return module
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FutureWarning)  # the new name for broadcast_buffers is not in PyTorch 2.5
            return DistributedDataParallel(module, broadcast_buffers=False, find_unused_parameters=skips_parameters)

    def average_gradients(self, module: nn.Module) -> None:
        """Where DDP cannot serve: in a CUDA graph, and for a second network.

        Two `distributed` networks deadlock when ranks accumulate over unequal numbers of pieces.
        """
        if self.count > 1:
            gradients = [weight.grad for weight in module.parameters() if weight.grad is not None]
            means = self.summed(torch.cat([gradient.flatten() for gradient in gradients])) / self.count
            for gradient, mean in zip(gradients, means.split([each.numel() for each in gradients]), strict=True):
                gradient.copy_(mean.view(gradient.shape))


@contextmanager
def joined(device_name: str, patience: timedelta = timedelta(minutes=30)) -> Iterator[Ranks]:
    """NCCL between GPUs, gloo between CPUs."""
    device = torch_device(device_name)
    if device.type == "cuda":
        device = torch_device(f"cuda:{os.environ.get('LOCAL_RANK', 0)}")
        torch.cuda.set_device(device)
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield Ranks(device)
        return
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=patience)
    try:
        hosts = dist.new_group(backend="gloo", timeout=patience) if device.type == "cuda" else None
        yield Ranks(device, dist.get_rank(), dist.get_world_size(), cast(dist.ProcessGroup | None, hosts))
    finally:
        dist.destroy_process_group()
