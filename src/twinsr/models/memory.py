"""A view's memory of earlier frames: a running mean of the frames themselves, moved along with the scene.

The network enlarges the frame with that mean mixed in. The mean has less noise, and as the frames sampled the scene at
other places, it holds detail between the frame's pixels. Only how far to trust the past is learned. Nothing that the
network makes is carried on, so no error can feed on itself, and each frame of a sequence can be trained on alone.

Everything is in cells of 2x2 input pixels. A cell has 4x4 values of brightness and 2x2 of each chroma.
"""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from twinsr.description import Size, StateShape
from twinsr.models import motion
from twinsr.models.cues import OPPONENT_COLOURS
from twinsr.models.motion import Motion, moved, moved_cells, spread
from twinsr.models.regions import FullPrecision, without_autocast

_PIXELS, _FINE, _CHROMA, _COUNTS, _PHASES = 4, 16, 8, 2, 4
STATE = StateShape(_FINE + _CHROMA + _COUNTS + _PHASES, stride=2)
"""The mean's brightness and chroma, how many frames each holds, and where those frames' pixels lay."""
_MOST_FRAMES = 8.0
_DETAIL_DOUBT = 0.35
"""What a new frame counts for against the detail between its pixels, of which it knows little."""
_SHOWN, _DETAIL_SHOWN = 0.35, 0.6
"""How much of the mean's change in brightness, and of its detail, is put in the picture; the network makes up the rest.

Trained a frame at a time, it wants a picture near the frame. Shown the whole mean, it would get that by distrusting the
past, and the mean would never fill.
"""
_WIDTH = 16
_ENERGIES = 8
_SIGNS = 2 * _ENERGIES + 2
_GAIN = 16.0
_FLOOR = 0.1 * (_GAIN / 255) ** 2
_EXPOSURE_CELL = 4
_STILL = 0.04
"""Pixels. Motion well under this is taken for noise, and waits until it has added up."""


class Past(NamedTuple):
    """The mean of the earlier frames, moved to where the scene now is. It takes nothing learned to work out."""

    change: Tensor
    """The mean less the frame, pixel by pixel."""
    detail: Tensor
    """What its brightness holds between the pixels, beyond an interpolation of them."""
    frames: Tensor
    """How many its brightness and its chroma hold: 0 where the scene has only now come into view."""
    phases: Tensor
    """The mean cosines and sines of how far those frames' pixels lay from this one's, less their values for 0.

    This is how much aliasing has cancelled, and what is left of it.
    """
    signs: Tensor
    """Of whether it still fits the scene."""


class Mean(NamedTuple):
    """As `Past`, with this frame in it."""

    picture: Tensor
    """The frame, moved towards the mean."""
    change: Tensor
    detail: Tensor
    frames: Tensor
    phases: Tensor
    past_share: Tensor
    """Of the picture's brightness and chroma."""


def margin(single: Size) -> Size:
    """A tile's, given that of one frame alone. The network reads the mean, so the two reaches add.

    Motion's windows have tails that reach further, and change a pixel by a hundredth of a level or less.
    """
    return Size(*(side + 2 * motion.MOST_PIXELS for side in single))


class Memory(nn.Module):
    def __init__(self, width: int, cue_features: int, guide_channels: int) -> None:
        super().__init__()
        self.motion, self.fp32 = Motion(), FullPrecision()
        self.trust = nn.Sequential(
            nn.Conv2d(_SIGNS + _COUNTS + _PHASES + cue_features, _WIDTH, 1),
            nn.SiLU(),
            nn.Conv2d(_WIDTH, _WIDTH, 3, padding=1),
            nn.SiLU(),
            nn.Conv2d(_WIDTH, _COUNTS, 1),
        )
        self.intro = nn.Conv2d(_FINE, width, 3, padding=1, bias=False)
        self.teller = nn.Sequential(
            nn.Conv2d(2 * _COUNTS + _PHASES + cue_features, 2 * _WIDTH, 1),
            nn.SiLU(),
            nn.Conv2d(2 * _WIDTH, guide_channels, 1),
        )
        self.intro.weight.data *= 0.3
        for name, kernel in _fixed_kernels().items():
            self.register_buffer(name, kernel.contiguous(), persistent=False)

    def recall(self, picture: Tensor, state: Tensor) -> Past:
        """For a (N, 3, H, W) frame, from the state that the last one left."""
        own = self._fixed(picture, "to_cells", stride=2)
        greys = (F.pixel_shuffle(x, 2) for x in (own[:, :_PIXELS], self._fixed(state[:, :_FINE], "reduce")))
        followed = self.fp32(_follow, state, self.motion(*greys))
        fine, chroma, frames, phases, unrest = (part.to(own.dtype) for part in followed)
        luma = self._fixed(fine, "reduce")
        earlier, detail = torch.cat([luma, chroma], 1), fine - self._enlarged(luma)
        gain, lift = self._exposure(own, earlier, frames[:, :1].clamp(max=1))
        change, detail = earlier * gain + lift - own, detail * gain
        return Past(change, detail, frames, phases, torch.cat([self._signs(own, change, detail), unrest], 1))

    def mean(self, picture: Tensor, past: Past, cues: Tensor) -> Mean:
        told = [past.signs, past.frames / _MOST_FRAMES, past.phases, cues]
        trust = self.trust(torch.cat([x.to(cues.dtype) for x in told], 1)).to(picture.dtype) + 1
        held = past.frames * trust.sigmoid()
        share, frames = held / (held + 1), (held + 1).clamp(max=_MOST_FRAMES)
        change = past.change * self._fixed(share, "shares")
        detail = past.detail * (held / (held + _DETAIL_DOUBT))[:, :1]
        picture = picture + F.pixel_shuffle(self._fixed(change, "to_colours"), 2)
        shown = share * self.get_buffer("shown")
        return Mean(picture, change, detail, frames, past.phases * share[:, :1], shown)

    def features(self, mean: Mean) -> Tensor:
        """Of what `mean.picture` lacks: the detail between its pixels, and how it differs from the frame."""
        change = self._fixed(mean.change[:, :_PIXELS], "repeat")
        return self.intro(mean.detail * (_DETAIL_SHOWN * _GAIN) + change * (_SHOWN * _GAIN / 2))

    def guide(self, mean: Mean, cues: Tensor) -> Tensor:
        """Tells the gates what the mean is made of. Like the features, it is nothing without a past."""
        made_of = F.avg_pool2d(torch.cat([mean.past_share, mean.frames / _MOST_FRAMES, mean.phases], 1), 2)
        told = self.teller(torch.cat([made_of.to(cues.dtype), cues[..., ::2, ::2]], 1))
        return F.interpolate(told, scale_factor=2.0) * mean.past_share[:, :1].to(cues.dtype)

    def with_detail(self, cells: Tensor, mean: Mean) -> Tensor:
        """The output's cells, with the detail added to each colour."""
        return (cells.unflatten(1, (_FINE, 3)) + _DETAIL_SHOWN * mean.detail[:, :, None]).flatten(1, 2)

    def state(self, picture: Tensor, mean: Mean) -> Tensor:
        luma, chroma = (self._fixed(picture, "to_cells", stride=2) + mean.change).split([_PIXELS, _CHROMA], 1)
        return torch.cat([self._enlarged(luma) + mean.detail, chroma, mean.frames, mean.phases], 1)

    def _exposure(self, own: Tensor, earlier: Tensor, is_known: Tensor) -> tuple[Tensor, Tensor]:
        """A gain and a lift. Broad changes are the light's or the exposure's, and the past follows them at once."""
        now, before = (self._fixed(x, "block_means", stride=2) for x in (own, earlier))
        jump = (now[:, :1] - before[:, :1]) * 10
        # Something that has moved in is no change of light.
        weight = F.avg_pool2d(is_known, 2) / (1 + jump * jump) + 0.01
        sums = _around(F.avg_pool2d(torch.cat([now * weight, before * weight, weight], 1), _EXPOSURE_CELL // 2))
        now, before = (sums[:, :6] / sums[:, 6:]).split(3, 1)
        gain = ((now[:, :1] + 0.03) / (before[:, :1].clamp(min=0) + 0.03)).clamp(0.7, 1.4)
        both = spread(torch.cat([gain, now - before * gain], 1), _EXPOSURE_CELL)
        return both[:, :1], self._fixed(both[:, 1:], "to_pixels")

    def _signs(self, own: Tensor, change: Tensor, detail: Tensor) -> Tensor:
        """Logarithms of the change and of the contrast, at several scales, in each cell and around it."""
        strength = (detail * _GAIN).square().mean(1, keepdim=True).sqrt() / _GAIN
        waves = self._fixed(torch.cat([own[:, :_PIXELS], change, strength], 1), "waves")
        energies = self._fixed(waves * waves, "energies")
        with without_autocast(energies):
            energies = F.conv2d(energies, self.get_buffer("here_and_around"), padding=1, groups=2 * _ENERGIES)
        return (energies + _FLOOR).log() / 2 + 2

    def _enlarged(self, luma: Tensor) -> Tensor:
        return self._fixed(F.pad(luma, (1,) * 4, mode="replicate"), "enlarge")

    def _fixed(self, x: Tensor, name: str, stride: int = 1) -> Tensor:
        with without_autocast(x):  # bf16 would round the picture itself
            kernel = self.get_buffer(name)
            return F.conv2d(x.to(kernel.dtype), kernel, stride=stride)


def _follow(state: Tensor, flow: Tensor) -> tuple[Tensor, ...]:
    """Each part of the state, moved to where the scene now is; and how fast and uneven that motion is."""
    fine, chroma, rest = state.split([_FINE, _CHROMA, _COUNTS + _PHASES], 1)
    speeds = (flow * flow).sum(1, keepdim=True)
    roughness = (flow - _around(flow)).square().sum(1, keepdim=True)
    unrest = (torch.cat([speeds, roughness], 1) + _STILL**2).log() / 4 + 1
    flow, unrest = spread(torch.cat([flow * speeds / (speeds + _STILL**2), unrest], 1), motion.CELL // 2).split(2, 1)
    frames, cosines, sines = moved(rest, flow / 2).split([_COUNTS, 2, 2], 1)
    cos, sin = (2 * math.pi * flow).cos(), (2 * math.pi * flow).sin()
    phases = torch.cat([(cosines + 1) * cos - sines * sin - 1, (cosines + 1) * sin + sines * cos], 1)
    return moved_cells(fine, 2 * flow, 4), moved_cells(chroma, flow, 2), frames, phases, unrest


def _around(cells: Tensor) -> Tensor:
    return F.avg_pool2d(cells, 3, 1, 1, count_include_pad=False)


def _fixed_kernels() -> dict[str, Tensor]:
    colours, pixels, cell = torch.tensor(OPPONENT_COLOURS), torch.eye(_PIXELS), torch.ones(_PIXELS, 1)
    twice = torch.eye(2).repeat_interleave(2, 0)
    repeat, to_pixels = torch.kron(twice, twice), torch.kron(torch.eye(3), cell)
    # One axis of a cell, from its own pixels and its neighbours': bicubic, mended to keep each pixel's mean.
    taps = F.interpolate(torch.eye(6)[None, None], scale_factor=(2, 1), mode="bicubic")[0, 0, 4:8]
    taps = (taps + twice @ (torch.eye(6)[2:4] - twice.T @ taps / 2)).view(4, 3, 2)
    enlarge = torch.einsum("iyp,jxq->ijpqyx", taps, taps).reshape(_FINE, _PIXELS, 3, 3)
    waves, energies = _sign_matrices()
    windows = torch.stack([F.pad(torch.ones(1, 1), (1,) * 4), torch.full((3, 3), 1 / 9)])
    matrices = {
        "to_colours": torch.kron(colours.inverse().contiguous() * torch.tensor([_SHOWN, 1, 1]), pixels),
        "shown": torch.tensor([_SHOWN, 1]),
        "to_pixels": to_pixels,
        "shares": torch.block_diag(cell, cell.repeat(2, 1)),
        "repeat": repeat,
        "reduce": repeat.T / _PIXELS,
        "waves": waves,
        "energies": energies.repeat(2, 1),
    }
    return {
        "to_cells": torch.kron(colours, pixels).view(3 * _PIXELS, 3, 2, 2),
        "block_means": to_pixels.T[..., None, None].expand(-1, -1, 2, 2) / (4 * _PIXELS),
        "enlarge": enlarge,
        "here_and_around": windows.repeat_interleave(_ENERGIES, 0)[:, None],
        **{name: matrix[..., None, None] for name, matrix in matrices.items()},
    }


def _sign_matrices() -> tuple[Tensor, Tensor]:
    """From the brightness, the change and the detail's strength to waves, and from their squares to energies."""
    pair = torch.tensor([[1.0, 1], [1, -1]]) / 2
    haar = torch.kron(pair, pair)  # a cell's mean, then its three differences
    contrasts = torch.block_diag(haar[1:], haar, haar, haar, torch.eye(1))
    in_the_past = F.pad(torch.cat([haar[1:], haar[1:]], 1), (0, _CHROMA + 1))
    # The frame's contrast; the change's mean and contrast in brightness; the same in chroma; the detail; the past's
    # contrast.
    kinds = torch.tensor([0] * 3 + [1, 2, 2, 2] + [3, 4, 4, 4] + [5, 4, 4, 4] + [6] + [7] * 3)
    members = F.one_hot(kinds).T.float()
    return torch.cat([contrasts, in_the_past]) * _GAIN, members / members.sum(1, keepdim=True)
