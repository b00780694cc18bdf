"""Edge: the stereo network for devices. Gated convolutions, and one look at the other view where it matches.

Its cost is linear in pixels and it takes no statistics of the whole frame, so tiles are exact.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from twinsr.description import Size
from twinsr.errors import TwinsrError
from twinsr.models import cues, memory
from twinsr.models.gated_stage import Stage
from twinsr.models.layers import PICTURE_GAIN, DetailHead, centred
from twinsr.models.matching import EVIDENCE_CHANNELS, PHASE_CHANNELS, Matcher, detail_kernel
from twinsr.models.network import Network
from twinsr.models.regions import OtherView, without_autocast

_DETAIL_GAIN = 8.0
_CHROMA_GAIN = 3.0
_CUE_FEATURES = 8


@dataclass(frozen=True)
class EdgeConfig:
    scale: int = 4
    """How many times each side is enlarged."""
    width: int = 32
    """Channels in each block."""
    stages: int = 4
    """The other view is read halfway through them."""
    blocks: int = 2
    """In each stage."""
    stride: int = 1
    """2 runs the blocks at half size, on cells of 2x2 pixels: a quarter of the memory traffic."""
    high_pass: bool = False
    """Read only the picture's detail, and add no bias to it. A flat colour then has no features, even at its rim."""
    cues: bool = False
    """Tell the gates how noisy, soft and compressed the frame is around each pixel."""
    memory: bool = False
    """Carry what earlier frames showed from each frame to the next."""

    def __post_init__(self) -> None:
        sizes_fit = self.stages >= 2 and self.blocks >= 1 and self.width >= 8 and self.width % 8 == 0
        if self.scale not in (2, 3, 4) or self.stride not in (1, 2) or not sizes_fit:
            raise TwinsrError(
                f"cannot build {self}: use scale 2 to 4, stride 1 or 2, 2+ stages and a width divisible by 8"
            )
        if self.memory and not (self.scale == self.stride == 2 and self.cues):
            raise TwinsrError(f"cannot build {self}: a memory needs scale 2, stride 2 and cues")


class Measures(NamedTuple):
    """All that is worked out for one view with nothing learned. Each is (N, channels, H, W), or smaller."""

    inputs: Tensor
    """The colours and the evidence. With a memory the colours are the mean's, and come later."""
    phase: Tensor
    column: Tensor
    fraction: Tensor
    cues: Tensor
    """With no channels, in a network that takes none."""


class _Start(NamedTuple):
    """What the stages take for one view, and the picture that their detail is added to."""

    picture: Tensor
    features: Tensor
    guide: Tensor
    mean: memory.Mean | None = None


class Fusion(nn.Module):
    """Reads the other view's features at each match, and lets in as much of them as the phase allows."""

    def __init__(self, width: int, stride: int, bias: bool) -> None:
        super().__init__()
        self.stride, channels = stride, 16 // stride
        self.offered = nn.Conv2d(width, channels * stride**2, 3, padding=1, bias=bias)
        self.expected = nn.Conv2d(width, channels * stride**2, 1, bias=bias)
        self.gate = nn.Conv2d(PHASE_CHANNELS, 2 * channels, 1)
        self.out = nn.Conv2d(2 * channels, width, stride, stride, bias=bias)
        self.out.weight.data *= 0.5
        self.other_views = nn.ModuleList(map(OtherView, (0, 1)))

    def forward(self, x: Tensor, other: Tensor, match: Measures, reader: int) -> Tensor:
        offered = self.other_views[reader](self._pixels(self.offered(other)))
        expected = self._pixels(self.expected(x))
        count, channels, height, width = offered.shape
        table = offered.permute(0, 2, 3, 1).reshape(-1, channels)
        row_starts = torch.arange(count * height, device=x.device).reshape(count, height, 1) * width
        columns = ((match.column[:, 0] + step).clamp(0, width - 1) for step in (0, 1))
        read = (table.index_select(0, (row_starts + column).flatten()) for column in columns)
        before, after = (rows.reshape(count, height, width, channels).permute(0, 3, 1, 2) for rows in read)
        seen = before + (after - before) * match.fraction.to(table.dtype)
        return x + self.out(torch.cat([seen - expected, seen], 1) * self.gate(match.phase))

    def _pixels(self, cells: Tensor) -> Tensor:
        return F.pixel_shuffle(cells, self.stride) if self.stride > 1 else cells


class Edge(Network):
    family = "edge"
    config_type = EdgeConfig
    views = 2
    local = True
    detail: Tensor

    def __init__(self, config: EdgeConfig) -> None:
        super().__init__(config)
        width, stride, bias = config.width, config.stride, not config.high_pass
        self.size_multiple = cues.AREA_CELL if config.cues else stride
        self.matcher = Matcher(stride)
        self.intro = nn.Conv2d(3 + EVIDENCE_CHANNELS, width, stride + 2, stride, padding=1, bias=bias)
        if config.cues:
            self.cues = cues.Cues()
            self.cue_reader = nn.Sequential(
                nn.Conv2d(cues.CUE_CHANNELS, 32, 1), nn.SiLU(), nn.Conv2d(32, _CUE_FEATURES, 1)
            )
        self.stages = nn.ModuleList(Stage(width, config.blocks, self._guide_gate(), bias) for _ in range(config.stages))
        self.fusion = Fusion(width, stride, bias)
        if config.memory:
            self.memory = memory.Memory(width, _CUE_FEATURES, PHASE_CHANNELS * stride**2 + _CUE_FEATURES)
            self.state_shape = memory.STATE
        gain = 1 / (_DETAIL_GAIN if config.high_pass else PICTURE_GAIN)
        self.head = DetailHead(width, config.scale, stride, gain, bias=bias)
        colours = torch.tensor(cues.OPPONENT_COLOURS) * torch.tensor([[1], [_CHROMA_GAIN], [_CHROMA_GAIN]])
        self.register_buffer("detail", _DETAIL_GAIN * colours[..., None, None] * detail_kernel(), persistent=False)

    @property
    def margin(self) -> Size:
        convolutions = (self.config.stages * self.config.blocks + 3) * self.config.stride
        across, down = self.matcher.reach
        if self.config.cues:
            down = max(down, cues.REACH)
        # A match reads the other view's features, which hold that view's matches into this one.
        across, down = 2 * across + convolutions, down + convolutions
        return memory.margin(Size(across, down)) if self.config.memory else Size(across, down)

    def repeated_parts(self) -> list[nn.Module]:
        return list(self.stages)

    def measure(self, views: Tensor, dtype: torch.dtype) -> list[Tensor]:
        """What training keeps with its (samples, frames, views, H, W, 3), to give `forward`: their `Measures`, and
        for a memory, each frame's `Past`.
        """
        both = self._measures([view.permute(0, 3, 1, 2) for view in views.flatten(0, 1).unbind(1)])
        parts = (torch.stack([x.movedim(1, -1) for x in part], 1) for part in zip(*both, strict=True))
        measured = Measures(*(part.unflatten(0, views.shape[:2]) for part in parts))
        pasts = self._pasts(views, measured.cues) if self.config.memory else []
        return [x.to(dtype) if x.is_floating_point() else x.short() for x in (*measured, *pasts)]

    def forward(self, views: Tensor, *measured: Tensor) -> Tensor:
        """`measured` is what `measure` found of these frames, in the same order."""
        if not measured:
            return super().forward(views)
        # Both views go through as one batch, which halves the calls of a small step.
        pictures, *parts = (part.flatten(0, -4).permute(0, 3, 1, 2) for part in (views, *measured))
        count = len(Measures._fields)
        measures, past = Measures(*parts[:count]), memory.Past(*parts[count:]) if self.config.memory else None
        (output,) = self._outputs([self._start(pictures, measures, past)], [measures])
        return output.unflatten(0, (-1, 2))

    def enlarge(self, views: list[Tensor]) -> list[Tensor]:
        return self.advance(views, self.first_states(views))[0]

    def advance(self, views: list[Tensor], states: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        pictures = [view.permute(0, 3, 1, 2) for view in views]
        measures = self._measures(pictures)
        pasts = map(self.memory.recall, pictures, states) if self.config.memory else (None, None)
        starts = list(map(self._start, pictures, measures, pasts))
        states = [self.memory.state(own, start.mean) for own, start in zip(pictures, starts, strict=True) if start.mean]
        return self._outputs(starts, measures), states

    def _measures(self, pictures: list[Tensor]) -> list[Measures]:
        measures = []
        for picture, match in zip(pictures, self.matcher(*pictures), strict=True):
            with without_autocast(picture):
                told = self.cues(picture) if self.config.cues else picture[:, :0]
            inputs = match.evidence if self.config.memory else torch.cat([self._colours(picture), match.evidence], 1)
            inputs, phase = map(_channels_last, (inputs, match.phase))
            measures.append(Measures(inputs, phase, match.column, match.fraction, told))
        return measures

    def _pasts(self, views: Tensor, told: Tensor) -> list[Tensor]:
        """Plays sequences through the memory alone. Arguments and results are laid out as `measure`'s."""
        (state,), pasts = self.first_states([views[:, 0].flatten(0, 1)]), []
        for frame in zip(views.unbind(1), told.unbind(1), strict=True):
            picture, own_cues = (part.flatten(0, 1).permute(0, 3, 1, 2) for part in frame)
            pasts.append(self.memory.recall(picture, state))
            state = self.memory.state(picture, self.memory.mean(picture, pasts[-1], self._read_cues(own_cues)))
        return [
            torch.stack([x.movedim(1, -1).unflatten(0, (-1, 2)) for x in part], 1) for part in zip(*pasts, strict=True)
        ]

    def _colours(self, picture: Tensor) -> Tensor:
        if not self.config.high_pass:
            return centred(picture)
        with without_autocast(picture):
            return F.conv2d(F.pad(picture, (2, 2, 2, 2), mode="replicate"), self.detail)

    def _start(self, picture: Tensor, measures: Measures, past: memory.Past | None) -> _Start:
        read = self._read_cues(measures.cues)
        if past is None:
            return _Start(picture, self.intro(measures.inputs), self._guide(measures, read))
        mean = self.memory.mean(picture, past, read)
        # The evidence is about this frame, which is only a share of the mean.
        evidence = measures.inputs * F.interpolate(1 - mean.past_share[:, :1], scale_factor=2.0).to(read.dtype)
        inputs = _channels_last(torch.cat([self._colours(mean.picture).to(read.dtype), evidence], 1))
        features = self.intro(inputs) + self.memory.features(mean)
        return _Start(mean.picture, features, self._guide(measures, read) + self.memory.guide(mean, read), mean)

    def _outputs(self, starts: list[_Start], measures: list[Measures]) -> list[Tensor]:
        """There is an item for each view, or one whose batch holds each left view and then its right."""
        features, guides = [start.features for start in starts], [start.guide for start in starts]
        for index, stage in enumerate(self.stages):
            if index == len(self.stages) // 2:
                others = features[::-1] if len(features) == 2 else [_with_views_swapped(features[0])]
                features = list(map(self.fusion, features, others, measures, (0, 1)))
            features = list(map(stage, features, guides))
        outputs = []
        for start, found in zip(starts, features, strict=True):
            cells = self.head.cells(found, start.picture)
            outputs.append(self.head.pixels(self.memory.with_detail(cells, start.mean) if start.mean else cells))
        return outputs

    def _read_cues(self, told: Tensor) -> Tensor:
        """At the features' size."""
        if not self.config.cues:
            return told
        zoom = cues.CELL // self.config.stride
        return _channels_last(F.interpolate(self.cue_reader(told), scale_factor=float(zoom)))

    def _guide(self, measures: Measures, read: Tensor) -> Tensor:
        if not self.config.cues:
            return measures.phase
        phase = F.pixel_unshuffle(measures.phase, self.config.stride) if self.config.stride > 1 else measures.phase
        return torch.cat([phase.to(read.dtype), read], 1)

    def _guide_gate(self) -> nn.Conv2d:
        width, stride = self.config.width, self.config.stride
        if self.config.cues:
            return nn.Conv2d(PHASE_CHANNELS * stride**2 + _CUE_FEATURES, width, 1)
        return nn.Conv2d(PHASE_CHANNELS, width, stride, stride)


def _channels_last(x: Tensor) -> Tensor:
    return x.contiguous(memory_format=torch.channels_last)


def _with_views_swapped(x: Tensor) -> Tensor:
    return x.permute(0, 2, 3, 1).unflatten(0, (-1, 2)).flip(1).flatten(0, 1).permute(0, 3, 1, 2)
