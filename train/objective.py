"""The losses. Every term is a mean over samples, so it does not depend on how a batch is split."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from twinsr.errors import TwinsrError
from twinsr.models.network import Network
from twinsr.models.weights import load_weights
from twinsr.runtime.catalogue import weights_path
from twinsr.train.lpips import Lpips
from twinsr.train.recipe import Losses

_LOG_MSE_FLOOR = 1e-4  # 40 dB: a flat crop must not outweigh the rest of its batch


class Objective(nn.Module):
    def __init__(self, weights: Losses, student: Network) -> None:
        super().__init__()
        self.weights = weights
        self.lpips = Lpips(weights.vgg) if weights.lpips else None
        self.teacher = load_weights(weights_path(weights.teacher))[0] if weights.teacher else None
        if self.teacher and (self.teacher.config.scale, self.teacher.views) != (student.config.scale, student.views):
            raise TwinsrError(
                f"{weights.teacher} enlarges {self.teacher.views} views {self.teacher.config.scale} times, unlike the "
                "student: choose another --teacher or --scale"
            )

    def forward(self, low: Tensor, output: Tensor, truth: Tensor, discriminator: nn.Module | None) -> dict[str, Tensor]:
        """Each term in use, by the name of its weight, and their weighted sum as 'loss'."""
        terms = {}
        if self.weights.l1:
            terms["l1"] = F.l1_loss(output, truth)
        if self.weights.mse:
            terms["mse"] = F.mse_loss(output, truth)
        if self.weights.log_mse:
            error = output - _with_overshoot(truth, output.detach())
            terms["log_mse"] = (error.square().flatten(1).mean(1) + _LOG_MSE_FLOOR).log().mean()
        if self.lpips:
            terms["lpips"] = self.lpips(output, truth)
        if discriminator:
            terms["adversarial"] = F.softplus(-discriminator(output)).mean()
        if self.teacher:
            with torch.no_grad():
                taught = self.teacher(low)
            terms["distillation"] = F.l1_loss(output, taught)
        total = torch.stack([getattr(self.weights, name) * term for name, term in terms.items()]).sum()
        return {"loss": total, **terms}


def _with_overshoot(truth: Tensor, output: Tensor) -> Tensor:
    """Outputs are clipped before they are scored, so going past a white or black truth is no error."""
    # Not torch.where, which would take a fifth of a small network's step on a CPU.
    return truth + (output - 1).clamp(min=0) * truth.floor() + output.clamp(max=0) * (1 - truth).floor()


def discriminator_loss(discriminator: nn.Module, output: Tensor, truth: Tensor) -> Tensor:
    real, fake = discriminator(torch.cat([truth, output.detach()])).chunk(2)
    return F.softplus(-real).mean() + F.softplus(fake).mean()
