"""A stable sort of small integers, from operations that TensorRT runs at any length: no TopK and no CumSum."""

import torch
import torch.nn.functional as F
from torch import Tensor

BLOCK = 64


def stable_places(keys: Tensor, key_count: int) -> Tensor:
    """Where each key of (lists, length), in [0, key_count), lands when its list is sorted stably.

    A place is the number of smaller keys, plus equal keys in earlier blocks, plus equal keys earlier in its block.
    """
    lists, length = keys.shape
    # Padding with the largest key sorts the padding last, so it moves nothing.
    blocks = F.pad(keys.int(), (0, -length % BLOCK), value=key_count - 1).reshape(lists, -1, BLOCK)
    block_count = blocks.shape[1]

    def numbers(count: int) -> Tensor:
        return torch.arange(count, dtype=torch.int32, device=keys.device)

    earlier = numbers(BLOCK)[:, None] > numbers(BLOCK)
    within_block = _count((blocks[..., None] == blocks[..., None, :]) & earlier)
    counts = _count(blocks[:, None] == numbers(key_count)[:, None, None]).flatten(1)  # by key, then by block
    cells = (blocks * block_count + numbers(block_count)[:, None]).flatten(1)
    places = _sum_of_earlier(counts).gather(1, cells.long()) + within_block.flatten(1)
    return places[:, :length].long()


def inverted(places: Tensor) -> Tensor:
    """For each place, the item that lands there."""
    items = torch.arange(places.shape[1], device=places.device).expand_as(places)
    return places.scatter(1, places, items)


def _count(matches: Tensor) -> Tensor:
    return matches.int().sum(-1, dtype=torch.int32)


def _sum_of_earlier(counts: Tensor) -> Tensor:
    total, step = counts, 1
    while step < counts.shape[1]:
        total = total + F.pad(total[:, :-step], (step, 0))
        step *= 2
    return total - counts
