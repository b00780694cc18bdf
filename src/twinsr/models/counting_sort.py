"""A stable sort of small integers, from operations that TensorRT runs at any length: no TopK and no CumSum."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from twinsr.models.regions import RowWise

BLOCK = 64
_BASE = 16


class CountingSort(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.by_rows = RowWise()

    def forward(self, keys: Tensor, key_count: int) -> Tensor:
        """Where each key of (lists, length), in [0, key_count), lands when its list is sorted stably.

        A place is the number of smaller keys, plus equal keys in earlier blocks, plus equal keys earlier in its block.
        """
        lists, length = keys.shape
        block_count = -(-length // BLOCK)
        # Padding with the largest key sorts the padding last, so it moves nothing.
        padded = F.pad(keys.int(), (0, -length % BLOCK), value=key_count - 1)
        blocks = padded.reshape(1, -1, BLOCK)

        def numbers(count: int) -> Tensor:
            return torch.arange(count, dtype=torch.int32, device=keys.device)

        across, down = blocks[:, :, None], blocks[..., None]
        earlier = numbers(BLOCK)[:, None] > numbers(BLOCK)
        within_block = self.by_rows(lambda: ((down == across) & earlier).int().sum(-1, dtype=torch.int32))
        # A key is a pair of digits, so a block's counts are a small product of one-hot digits. They are at most 64.
        key_count = -(-key_count // _BASE) * _BASE
        every_key = numbers(key_count)[:, None]
        high = (every_key // _BASE == numbers(key_count // _BASE)).float()
        low = (every_key % _BASE == numbers(_BASE)).float()
        counts = (F.embedding(blocks, high).mT @ F.embedding(blocks, low)).int()
        by_key_then_block = counts.reshape(lists, block_count, key_count).mT.flatten(1)
        cells = padded.reshape(lists, block_count, BLOCK) * block_count + numbers(block_count)[:, None]
        places = _sum_of_earlier(by_key_then_block).gather(1, cells.flatten(1).long()) + within_block.reshape(lists, -1)
        return places[:, :length].long()


def inverted(places: Tensor) -> Tensor:
    """For each place, the item that lands there."""
    items = torch.arange(places.shape[1], device=places.device).expand_as(places)
    return places.scatter(1, places, items)


def _sum_of_earlier(counts: Tensor) -> Tensor:
    total, step = counts, 1
    while step < counts.shape[1]:
        total = total + F.pad(total[:, :-step], (step, 0))
        step *= 2
    return total - counts
