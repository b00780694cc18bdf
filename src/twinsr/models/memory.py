"""A view's memory of earlier frames: a running mean of what each showed, moved along with the scene.

The network learns what to keep of a frame, how far to trust the past at each place, and what to make of the mean. Only
the mean is carried on, never what is made of it, so no error can feed on itself and nothing drifts.

Everything is in cells of 2x2 input pixels, with brightness for each of a cell's 4x4 output pixels and one chroma.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from twinsr.description import Size, StateShape
from twinsr.models import motion
from twinsr.models.cues import OPPONENT_COLOURS
from twinsr.models.gated_stage import Stage
from twinsr.models.motion import Motion, moved, spread
from twinsr.models.regions import FullPrecision, without_autocast

_LUMA, _CHROMA, _COUNTS, _GREY = 16, 2, 2, 4
STATE = StateShape(_LUMA + _CHROMA + _COUNTS + _GREY, stride=2)
"""A `Mean`, and the last frame in grey."""
_MOST_FRAMES = 8.0
_WIDTH = 16
_SIGNS = 12
_GAIN = 16.0
_FLOOR = 0.1 * (_GAIN / 255) ** 2
_EXPOSURE_CELL = 4


class Mean(NamedTuple):
    luma: Tensor
    chroma: Tensor
    frames: Tensor
    """How many each of the two holds: 0 where the scene has only now come into view."""


def margin(single: Size) -> Size:
    """A tile's, given that of one frame alone."""
    exposure, convolutions = 2 * _EXPOSURE_CELL * 3, 2 * 6
    return Size(*(max(side, motion.REACH) + exposure + convolutions for side in single))


class Memory(nn.Module):
    def __init__(self, width: int, cue_features: int) -> None:
        super().__init__()
        self.motion, self.fp32 = Motion(), FullPrecision()
        self.keep = nn.Conv2d(width, _LUMA, 1, bias=False)
        self.trust = nn.Sequential(
            nn.Conv2d(_SIGNS + _COUNTS + cue_features, 16, 1), nn.SiLU(), nn.Conv2d(16, _COUNTS, 3, padding=1)
        )
        self.intro = nn.Conv2d(2 * _LUMA, _WIDTH, 3, padding=1, bias=False)
        self.stage = Stage(_WIDTH, 1, nn.Conv2d(2 * _COUNTS + cue_features, _WIDTH, 1), bias=False)
        self.out = nn.Conv2d(_WIDTH, _LUMA, 3, padding=1, bias=False)
        for conv in (self.keep, self.out):
            conv.weight.data *= 0.1
        for name, matrix in _fixed_matrices().items():
            self.register_buffer(name, matrix[..., None, None].contiguous(), persistent=False)

    def forward(
        self, cells: Tensor, features: Tensor, cues: Tensor, picture: Tensor, state: Tensor
    ) -> tuple[Tensor, Tensor]:
        """One frame's result `cells`, bettered by the `state` that the last frame left; and the next state."""
        grey = picture.mean(1, keepdim=True)
        *parts, earlier = state.split([_LUMA, _CHROMA, _COUNTS, _GREY], 1)
        flow = self.motion(grey, F.pixel_shuffle(earlier, 2))
        cells, mean = self._step(cells, self.keep(features), cues, flow, Mean(*parts))
        return cells, torch.cat([*mean, F.pixel_unshuffle(grey, 2)], 1)

    def through_sequences(self, cells: Tensor, features: Tensor, cues: Tensor, flows: Tensor) -> Tensor:
        """The same for whole sequences. `flows` is (samples, frames, views, ...); the others have those axes as one."""
        samples, frames, views = flows.shape[:3]
        parts = (cells, self.keep(features), cues, flows.flatten(0, 2))
        by_frame = [part.movedim(1, -1).unflatten(0, (samples, frames, views)).unbind(1) for part in parts]
        nothing = cells.new_zeros(samples * views, _LUMA + _CHROMA + _COUNTS, *cells.shape[2:])
        mean, results = Mean(*nothing.split([_LUMA, _CHROMA, _COUNTS], 1)), []
        for frame in zip(*by_frame, strict=True):
            own, kept, told, flow = (part.flatten(0, 1).movedim(-1, 1) for part in frame)
            result, mean = self._step(own, kept, told, flow, mean)
            results.append(result.movedim(1, -1).unflatten(0, (samples, views)))
        return torch.stack(results, 1).flatten(0, 2).movedim(-1, 1)

    def _step(self, cells: Tensor, kept: Tensor, cues: Tensor, flow: Tensor, mean: Mean) -> tuple[Tensor, Mean]:
        """`kept` is what else is worth averaging than the frame's own result: detail that it took for noise."""
        earlier = Mean(*(part.to(cells.dtype) for part in self.fp32(_follow, *mean, flow)))
        luma, chroma = self._fixed(cells, "to_mean").split([_LUMA, _CHROMA], 1)
        kept = kept / _GAIN
        change = luma + kept - earlier.luma
        # Broad changes are the light's or the exposure's, and the past follows them at once.
        in_cells = torch.cat([self._fixed(change, "cell_mean"), chroma - earlier.chroma], 1)
        broad = spread(_around(F.avg_pool2d(in_cells, _EXPOSURE_CELL)), _EXPOSURE_CELL)
        change, in_cells = change - broad[:, :1], in_cells - broad
        detail = (earlier.luma - _around(self._fixed(earlier.luma, "cell_mean"))) * (_GAIN / 2)

        signs = self._signs(change.detach() * _GAIN, in_cells.detach() * _GAIN, detail.detach())
        trust = self.trust(torch.cat([signs, earlier.frames / _MOST_FRAMES, cues], 1)).to(cells.dtype) + 1
        held = earlier.frames * trust.sigmoid()
        past, frames = held / (held + 1), (held + 1).clamp(max=_MOST_FRAMES)
        luma_step, chroma_step = kept - change * past[:, :1], -in_cells[:, 1:] * past[:, 1:]

        x = self.intro(torch.cat([detail, luma_step * _GAIN], 1))
        x = self.stage(x, torch.cat([past, frames / _MOST_FRAMES, cues], 1))
        bettering = (luma_step + self.out(x) / _GAIN) * (3 * past[:, :1]).clamp(max=1)  # none without a past
        result = cells + self._fixed(torch.cat([bettering, chroma_step], 1), "from_mean")
        return result, Mean(luma + luma_step, chroma + chroma_step, frames)

    def _signs(self, change: Tensor, in_cells: Tensor, detail: Tensor) -> Tensor:
        """Logarithms of the change at three scales and of the detail, in each cell and around it."""
        in_pixels = self._fixed(change, "pixel_means")
        squares = [self._fixed(x * x, "cell_mean") for x in (change, detail)]
        own = torch.cat([in_cells * in_cells, (in_pixels * in_pixels).mean(1, keepdim=True), *squares], 1)
        return ((torch.cat([own, _around(own)], 1) + _FLOOR).log() + 4) / 2

    def _fixed(self, x: Tensor, name: str) -> Tensor:
        with without_autocast(x):  # bf16 would round the picture itself
            return F.conv2d(x, self.get_buffer(name))


def _follow(luma: Tensor, chroma: Tensor, frames: Tensor, flow: Tensor) -> Mean:
    """The mean, moved to where the scene now is."""
    # Bilinear reading would blur it a little more in every frame.
    luma = moved(F.pixel_shuffle(luma, 4), spread(2 * flow, 2 * motion.CELL), "bicubic")
    moves = spread(flow / 2, motion.CELL // 2)
    chroma, frames = moved(torch.cat([chroma, frames], 1), moves).split([_CHROMA, _COUNTS], 1)
    height, width = moves.shape[2:]
    x = torch.arange(width, device=flow.device).to(flow.dtype) + moves[:, :1]
    y = torch.arange(height, device=flow.device).to(flow.dtype)[:, None] + moves[:, 1:]
    inside = torch.minimum(torch.minimum(x + 1, width - x), torch.minimum(y + 1, height - y)).clamp(0, 1)
    return Mean(F.pixel_unshuffle(luma, 4).contiguous(memory_format=torch.channels_last), chroma, frames * inside)


def _around(cells: Tensor) -> Tensor:
    return F.avg_pool2d(cells, 3, 1, 1, count_include_pad=False)


def _fixed_matrices() -> dict[str, Tensor]:
    colours, whole_cell = torch.tensor(OPPONENT_COLOURS), torch.ones(_LUMA, 1)
    to_mean, from_mean = [], []
    for places, colour, inverse in zip(
        (torch.eye(_LUMA), whole_cell, whole_cell), colours, colours.inverse().T, strict=True
    ):
        to_mean.append(torch.einsum("op,c->poc", places / places.sum(0), colour).flatten(1))
        from_mean.append(torch.einsum("op,c->ocp", places, inverse).flatten(0, 1))
    halves = torch.eye(2).repeat_interleave(2, 1) / 2
    return {
        "to_mean": torch.cat(to_mean),
        "from_mean": torch.cat(from_mean, 1),
        "cell_mean": whole_cell.T / _LUMA,
        "pixel_means": torch.kron(halves, halves),
    }
