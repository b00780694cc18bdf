"""A hypernetwork: from what is measured of a camera to the weights of a lens network for it.

One small network for every blur must compromise, and seconds of fine-tuning undo only part of that. Here each layer
has a few variants, and a camera's traits say how much of each to add. The result is a plain `Lens`, at no more cost.
"""

import math
from dataclasses import asdict, dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from twinsr.models.layers import centred
from twinsr.models.lens import Lens, LensConfig
from twinsr.models.regions import without_autocast

_FREQUENCIES, _STEP = 6, 1 / 8
"""A kernel is told by its response at this many steps each way, of this many cycles to an input pixel."""
_FAINT = 0.05
"""Near this response a frequency goes from worth restoring to lost, so small differences there are magnified."""
_RESPONSES = 2 * (_FREQUENCIES + 1) * (2 * _FREQUENCIES + 1)
TRAITS = 4 + 2 * _RESPONSES
_INNER_VARIANTS, _OUTER_VARIANTS = 4, 16
"""The first and last layers are small, and do most of the undoing of a blur."""
_HIDDEN = 128


def camera_traits(kernels: Tensor, scale: int, noise: Tensor, quality: Tensor) -> Tensor:
    """(N, TRAITS), from (N, taps, taps) kernels of any size, noise in levels and JPEG quality, which is 0 for none.

    Traits that are all 0 stand for an unknown camera.
    """
    taps, device = kernels.shape[-1], kernels.device
    places = (torch.arange(taps, device=device) - (taps - 1) / 2) / scale
    angles = torch.arange(-_FREQUENCIES, _FREQUENCIES + 1, device=device)[:, None] * places * (2 * math.pi * _STEP)
    waves = torch.complex(angles.cos(), angles.sin())
    response = torch.view_as_real(waves[_FREQUENCIES:] @ kernels.to(waves.dtype) @ waves.T).flatten(1)
    is_compressed = (quality > 0).float()
    rest = [torch.ones_like(noise), noise.log1p(), is_compressed, is_compressed * (101 - quality).log() / 2]
    return torch.cat([torch.stack(rest, 1), response / 2, (response / _FAINT).asinh() / 8], 1)


@dataclass(frozen=True)
class HyperLensConfig(LensConfig):
    pass


class HyperLens(Lens):
    """Told of no camera, it is a `Lens` for an unknown one."""

    family = "hyper-lens"
    config_type = HyperLensConfig

    def __init__(self, config: HyperLensConfig) -> None:
        super().__init__(config)
        layers = {name: layer for name, layer in self.named_modules() if isinstance(layer, nn.Conv2d)}
        self._counts = {name: _INNER_VARIANTS if name.startswith("blocks") else _OUTER_VARIANTS for name in layers}
        self.reader = nn.Sequential(
            nn.Linear(TRAITS, _HIDDEN),
            nn.SiLU(),
            nn.Linear(_HIDDEN, _HIDDEN),
            nn.SiLU(),
            nn.Linear(_HIDDEN, sum(self._counts.values())),
        )
        # A row for each variant of each filter: its weights, and then its bias.
        self.variants = nn.ParameterList(
            torch.zeros(self._counts[name] * layer.out_channels, layer.weight[0].numel() + 1)
            for name, layer in layers.items()
        )

    @torch.no_grad()
    def for_camera(self, traits: Tensor) -> Lens:
        """`traits` is (1, TRAITS)."""
        lens = Lens(LensConfig(**asdict(self.config))).to(traits.device)
        for name, (weights, biases) in self._layers(traits).items():
            lens.get_submodule(name).load_state_dict({"weight": weights, "bias": biases})
        return lens

    def forward(self, views: Tensor, traits: Tensor | None = None) -> Tensor:
        """With (batch, 1, TRAITS), each sample goes through its own camera's network, as a group of channels."""
        if traits is None:
            return super().forward(views)
        picture, layers = views[:, 0].permute(0, 3, 1, 2), self._layers(traits[:, 0])

        def convolved(name: str, x: Tensor, padding: int = 1) -> Tensor:
            return F.conv2d(x, *layers[name], padding=padding, groups=len(picture))

        x = F.pad(centred(picture), (2, 2, 2, 2), mode="replicate").flatten(0, 1)[None]
        x = convolved("intro", x.contiguous(memory_format=torch.channels_last), 0)
        for block in range(self.config.blocks):
            x = x + convolved(f"blocks.{block}.second", convolved(f"blocks.{block}.first", x).relu_())
        detail = convolved("head", x)[0].unflatten(0, (len(picture), -1)) * self.head.gain
        return self.head.pixels(detail + self.head.smooth(picture))[:, None]

    def _layers(self, traits: Tensor) -> dict[str, tuple[Tensor, Tensor]]:
        """Each layer's weights and biases, with one camera's filters after another's."""
        layers = {}
        with without_autocast(traits):
            amounts = (self.reader(traits).tanh() * traits[:, :1]).split(list(self._counts.values()), 1)
            for (name, count), amount, variants in zip(self._counts.items(), amounts, self.variants, strict=True):
                weight, bias = (self.get_parameter(f"{name}.{part}") for part in ("weight", "bias"))
                own = torch.cat([weight.permute(0, 2, 3, 1).flatten(1), bias[:, None]], 1)
                rows = torch.addmm(own.flatten(), amount, variants.view(count, -1), alpha=count**-0.5)
                filters, biases = rows.view(-1, own.shape[1]).split([own.shape[1] - 1, 1], 1)
                layers[name] = filters.unflatten(1, (*weight.shape[2:], -1)).permute(0, 3, 1, 2), biases[:, 0]
        return layers
