"""Degradation-invariant alignment: warp the wide picture onto the tele, without changing how it is degraded."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from twinsr.errors import TwinsrError
from twinsr.models.vgg import Vgg
from twinsr.runtime.dual_lens.fitting import counted, mixed_precision
from twinsr.runtime.dual_lens.options import PaperOptions
from twinsr.runtime.dual_lens.paper.choices import flow_network
from twinsr.runtime.dual_lens.paper.discriminators import FrequencyDiscriminator, SpatialDiscriminator
from twinsr.runtime.dual_lens.paper.flow_network import warp

WEIGHTS = {"content": 1.0, "spatial": 0.005, "frequency": 0.001, "contrastive": 0.01}
_RATE = 1e-4


def charbonnier(difference: Tensor, weight: Tensor) -> Tensor:
    """The authors' constant is not squared, so this is nearly quadratic below about 8 grey levels."""
    losses = (difference.square() + 1e-3).sqrt()
    return (losses * weight).sum() / (weight.expand_as(losses).sum() + 1e-6)


class Alignment:
    def __init__(self, wide: Tensor, tele: Tensor, weight: Tensor, options: PaperOptions) -> None:
        """`wide` and the reduced `tele` are (1, 3, H, W) in [0, 1]; `weight` (1, 1, H, W) masks what cannot match."""
        self.wide, self.tele, self.weight, self.options = wide, tele, weight, options

        def placed(module: nn.Module) -> nn.Module:
            return module.to(wide.device, memory_format=torch.channels_last)  # type: ignore[call-overload]

        self.flow = placed(flow_network(options.flow)())
        # Guided sampling reads the spatial discriminator, so that one trains even when its loss term is off.
        needed = {"spatial": {"spatial", "sampling"}, "frequency": {"frequency"}}
        kinds = {"spatial": SpatialDiscriminator, "frequency": FrequencyDiscriminator}
        self.discriminators = {
            name: placed(kind()) for name, kind in kinds.items() if needed[name] - set(options.without)
        }
        trained = {"flow": self.flow, **self.discriminators}
        self.optimisers = {
            name: torch.optim.Adam(part.parameters(), _RATE, fused=True) for name, part in trained.items()
        }
        self.vgg = None if "contrastive" in options.without else placed(Vgg(options.vgg, stages=2))
        if self.vgg:
            with mixed_precision(wide.device):
                self.wide_features, self.tele_features = self._features(wide), self._features(tele)

    def run(self, frequency_from: float) -> tuple[Tensor, Tensor | None]:
        """The warped wide picture, and the spatial discriminator's map of how untouched each part of it looks.

        The frequency term begins after `frequency_from` of the steps.
        """
        steps = self.options.alignment_steps
        for step in counted(steps, "aligning"):
            for optimiser in self.optimisers.values():
                optimiser.param_groups[0]["lr"] = _RATE / (2 if step >= steps / 2 else 1)
            self.step([name for name in self.discriminators if name == "spatial" or step >= frequency_from * steps])
        with torch.no_grad(), mixed_precision(self.wide.device):
            warped = self.warped()
            spatial = self.discriminators.get("spatial")
            return warped, spatial(warped).float().sigmoid() if spatial else None

    def step(self, discriminators: list[str]) -> dict[str, Tensor]:
        """One update of each named discriminator, then one of the flow."""
        with mixed_precision(self.wide.device):
            warped = self.warped()
        for name in discriminators:
            with mixed_precision(self.wide.device):
                real, fake = (self.discriminators[name](x).float() for x in (self.wide, warped.detach()))
            self._descend(name, (F.softplus(-real).mean() + F.softplus(fake).mean()) / 2)
        terms = self.terms(warped, discriminators)
        self._descend("flow", torch.stack([WEIGHTS[name] * term for name, term in terms.items()]).sum())
        return terms

    def warped(self) -> Tensor:
        flow, expected = self.flow(self.wide, self.tele), (1, 2, *self.wide.shape[2:])
        if flow.shape != expected:
            raise TwinsrError(f"{type(self.flow).__name__} gave a flow of {tuple(flow.shape)}: it must be {expected}")
        return warp(self.wide, flow.float()).contiguous(memory_format=torch.channels_last)

    def terms(self, warped: Tensor, discriminators: list[str]) -> dict[str, Tensor]:
        """The flow's losses, unweighted."""
        terms = {"content": charbonnier(warped - self.tele, self.weight)}
        with mixed_precision(warped.device):
            for name in discriminators:
                if name not in self.options.without:
                    terms[name] = F.softplus(-self.discriminators[name](warped).float()).mean()
            if self.vgg:
                features = self._features(warped)
                to_wide, to_tele = F.mse_loss(features, self.wide_features), F.mse_loss(features, self.tele_features)
                terms["contrastive"] = to_wide / (to_tele + 1e-8)
        return terms

    def _features(self, picture: Tensor) -> Tensor:
        assert self.vgg
        return F.max_pool2d(self.vgg(picture)[-1], 2).float()

    def _descend(self, name: str, loss: Tensor) -> None:
        optimiser = self.optimisers[name]
        optimiser.zero_grad()
        loss.backward(inputs=[weight for weight in optimiser.param_groups[0]["params"] if weight.requires_grad])
        optimiser.step()
