"""SCGLAM: attention among similar pixels anywhere in either view, found by locality-sensitive hashing."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from twinsr.models.counting_sort import inverted, stable_places
from twinsr.models.layers import convolve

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

    def planes_for_call(self) -> Tensor:
        if self.training:
            return draw_planes(self.planes.shape[0], self.planes.shape[1]).to(self.planes)
        return self.planes

    def forward(self, left: Tensor, right: Tensor, planes: Tensor) -> tuple[Tensor, Tensor]:
        """Each view is (batch, H, W, C). Both views of a pair form one list of tokens."""
        x = torch.stack([left, right], 1)

        def tokens(conv: nn.Conv2d) -> Tensor:
            return convolve(conv, x.flatten(0, 1)).reshape(len(x), -1, conv.out_channels)

        match = tokens(self.match)
        # A key's learned scores, one for each position a query may have in its chunk, depend on that key alone.
        learned = self.score_out(self.score_in(tokens(self.scoring)).relu())
        attended = self.attend(match, tokens(self.value), learned, self.places(match.detach(), planes))
        new_left, new_right = (x + attended.reshape(x.shape)).unbind(1)
        return new_left, new_right

    def places(self, match: Tensor, planes: Tensor) -> list[Tensor]:
        """For each round, (batch, tokens): where each token stands once sorted by its bucket."""
        buckets = max(1, min((match.shape[1] // self.chunk + 1) // 2 * 2, MAX_BUCKETS))
        return [stable_places((match @ round_planes[:, :buckets]).argmax(-1), buckets) for round_planes in planes]

    def attend(self, match: Tensor, value: Tensor, learned: Tensor, places: list[Tensor]) -> Tensor:
        """Attention within each round's chunks, and the rounds blended by their softmax mass."""
        batch, count, _ = match.shape
        chunks = -(-count // self.chunk)
        # The last chunk is filled by repeating the tail of the list, or the whole list if that is too short.
        slots = torch.arange(chunks * self.chunk, device=match.device)
        slots = torch.where(slots < count, slots, (slots - chunks * self.chunk) % count)
        pair_index = torch.arange(batch, device=match.device)[:, None]
        unit = unit_length(match)

        outputs, masses = [], []
        for place in places:
            own = (inverted(place)[:, slots] + pair_index * count).reshape(batch, chunks, self.chunk)
            near = torch.cat([own, own.roll(1, 1), own.roll(-1, 1)], 2).flatten(0, 1)
            mixed, mass = chunk_attention(match, unit, value, learned, own.flatten(0, 1), near)
            home = place + pair_index * len(slots)
            outputs.append(_rows(mixed, home))
            masses.append(_rows(mass, home))
        shares = torch.stack(masses).softmax(0).to(value.dtype)
        return sum((output * share for output, share in zip(outputs[1:], shares[1:], strict=True)), outputs[0] * shares[0])


def chunk_attention(
    match: Tensor, unit: Tensor, value: Tensor, learned: Tensor, queries: Tensor, keys: Tensor
) -> tuple[Tensor, Tensor]:
    """Each chunk's `queries` attend to its `keys` (both are token numbers). Returns values and log-sum-exp."""
    scores = _rows(unit, keys) @ _rows(match, queries).mT + _rows(learned, keys)  # (chunks, keys, queries)
    peak = scores.detach().amax(1, keepdim=True)
    weights = (scores - peak).exp()
    total = weights.sum(1, keepdim=True)
    return (weights.mT @ _rows(value, keys)) / total.mT, (peak.float() + total.float().log()).mT


def unit_length(x: Tensor) -> Tensor:
    wide = x.to(torch.promote_types(x.dtype, torch.float32))  # squares overflow fp16
    return (wide / (wide * wide).sum(-1, keepdim=True).clamp(min=KEY_EPSILON**2).sqrt()).to(x.dtype)


def _rows(table: Tensor, numbers: Tensor) -> Tensor:
    return table.flatten(0, 1).index_select(0, numbers.flatten()).unflatten(0, numbers.shape)
