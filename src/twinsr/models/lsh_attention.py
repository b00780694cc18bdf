"""SCGLAM: attention among similar pixels anywhere in either view, found by locality-sensitive hashing."""

import math
from functools import partial, reduce

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from twinsr.models.counting_sort import CountingSort, inverted
from twinsr.models.devices import to_device
from twinsr.models.layers import convolve
from twinsr.models.regions import FullPrecision, RowWise

MAX_BUCKETS = 128
KEY_EPSILON = 5e-5


def draw_planes(rounds: int, features: int, generator: torch.Generator | None = None) -> Tensor:
    """Super-bit hashing: for each round, a random (features, 128) matrix with orthonormal rows."""
    gaussian = torch.randn(rounds, max(features, MAX_BUCKETS), min(features, MAX_BUCKETS), generator=generator)
    q, r = torch.linalg.qr(gaussian)
    q = q * r.diagonal(dim1=1, dim2=2).sign()[:, None]
    return (q.mT if features <= MAX_BUCKETS else q).contiguous()


class LshAttention(nn.Module):
    planes: Tensor
    """The hash planes for inference. They are stored with the weights, so an input always gives the same output."""

    def __init__(self, width: int, chunk: int, rounds: int) -> None:
        super().__init__()
        self.chunk = chunk
        self.match = nn.Conv2d(width, width // 4, 3, padding=1, bias=False)
        self.value = nn.Conv2d(width, width, 3, padding=1, bias=False)
        self.scoring = nn.Conv2d(width, width, 3, padding=1, bias=False)
        self.score_in = nn.Linear(width, chunk)
        self.score_out = nn.Linear(chunk, chunk)
        self.register_buffer("planes", draw_planes(rounds, width // 4))
        self.held_planes: Tensor | None = None
        self.sort, self.by_rows, self.fp32 = CountingSort(), RowWise(), FullPrecision()

    def planes_for_call(self) -> Tensor:
        if not self.training:
            return self.planes
        return self._fresh_planes() if self.held_planes is None else self.held_planes

    def hold_fresh_planes(self) -> None:
        """Draw planes for the training calls until the next draw. They keep their address, which a CUDA graph needs."""
        fresh = self._fresh_planes()
        self.held_planes = fresh if self.held_planes is None else self.held_planes.copy_(fresh)

    def _fresh_planes(self) -> Tensor:
        planes = draw_planes(self.planes.shape[0], self.planes.shape[1])
        return to_device(planes.to(self.planes.dtype), self.planes.device)

    def forward(self, left: Tensor, right: Tensor, planes: Tensor) -> tuple[Tensor, Tensor]:
        """Each view is (batch, H, W, C). Both views of a pair form one list of tokens."""
        views = torch.stack([left, right], 1).flatten(0, 1)

        def tokens(conv: nn.Conv2d) -> Tensor:
            return convolve(conv, views).reshape(len(left), -1, conv.out_channels)

        match, value, scoring = tokens(self.match), tokens(self.value), tokens(self.scoring)
        # A key's learned scores, one for each position a query may have in its chunk, depend on that key alone.
        learned = self.by_rows(lambda: self.score_out(self.score_in(scoring).relu()))
        attended = self.attend(match, value, learned, self.places(match.detach(), planes))
        for_left, for_right = attended.reshape(len(left), 2, *left.shape[1:]).unbind(1)
        return left + for_left, right + for_right

    def places(self, match: Tensor, planes: Tensor) -> Tensor:
        """(rounds, batch, tokens): where each token stands once sorted by its bucket."""
        buckets = max(1, min((match.shape[1] // self.chunk + 1) // 2 * 2, MAX_BUCKETS))
        used = [round_planes[:, :buckets] for round_planes in planes]
        hashes = self.by_rows(lambda: [(match @ round_planes).argmax(-1) for round_planes in used])
        return self.sort(torch.cat(hashes), buckets).unflatten(0, (len(planes), -1))

    def attend(self, match: Tensor, value: Tensor, learned: Tensor, places: Tensor) -> Tensor:
        """Attention within each round's chunks, and the rounds blended by their softmax mass."""
        rounds, batch, count = places.shape
        order = inverted(places.flatten(0, 1))
        if spare := -count % self.chunk:  # the last chunk is filled by repeating the tail of the list
            order = torch.cat([order, order.repeat(1, -(-spare // count))[:, -spare:]], 1)
        pair_index = torch.arange(batch, device=match.device)[:, None]
        queries = (order.unflatten(0, (rounds, batch)) + pair_index * count).unflatten(2, (-1, self.chunk))
        keys = torch.cat([queries, queries.roll(1, 2), queries.roll(-1, 2)], 3)
        unit = self.fp32(_unit_length, match).to(match.dtype)
        tables = [x.flatten(0, 1) for x in (match, unit, value, learned)]

        in_chunks: list[tuple[Tensor, ...]] = []
        for own, near in zip(queries, keys, strict=True):
            if in_chunks:
                own, near = (_after(in_chunks[-1][0].flatten()[:1], each) for each in (own, near))
            in_chunks.append(self.by_rows(partial(_chunk_attention, tables, own, near)))
        sums, shifts, totals = zip(*in_chunks, strict=True)
        at_home = (torch.stack(part).flatten(2).gather(2, places) for part in (shifts, totals))
        shares = self.fp32(_shares, *at_home).to(value.dtype)[..., None]
        homes = places + pair_index * order.shape[1]
        each_round = [(part.flatten(0, 2), homes[index], shares[index]) for index, part in enumerate(sums)]
        return self.by_rows(
            lambda: reduce(torch.add, (F.embedding(home, part) * share for part, home, share in each_round))
        )


def _chunk_attention(tables: list[Tensor], queries: Tensor, keys: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each chunk's `queries` attend to its `keys`; both are row numbers in the four tables.

    Returns the weighted sums of values, what was taken from each query's scores, and the sums of the weights.
    """
    match, unit, value, learned = tables
    # Keys by queries, so that the learned scores are whole rows of their table.
    scores = F.embedding(keys, unit) @ F.embedding(queries, match).mT + F.embedding(keys, learned)
    # With this shift the weights add up to at most 1, so no sum can overflow fp16.
    shift = scores.detach().amax(2, keepdim=True) + math.log(keys.shape[-1])
    weights = (scores - shift).exp()
    total = weights.sum(2, keepdim=True)
    return weights.mT @ F.embedding(_after(total[:, :, 0, :1], keys), value), shift, total


def _after(earlier: Tensor, numbers: Tensor) -> Tensor:
    """The same numbers, made to depend on `earlier`. TensorRT would otherwise gather for every round at once."""
    return numbers + (earlier.abs() < 0).long()


def _shares(shifts: Tensor, totals: Tensor) -> Tensor:
    """Each round's softmax, then a softmax of the rounds' log-sum-exps, is one softmax over all rounds' keys."""
    scales = (shifts - shifts.detach().amax(0)).exp()
    return scales / (scales * totals).sum(0)


def _unit_length(x: Tensor) -> Tensor:
    return x / (x * x).sum(-1, keepdim=True).clamp(min=KEY_EPSILON**2).sqrt()
