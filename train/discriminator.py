"""SCGLAGAN's discriminator: Real-ESRGAN's spectral-norm U-Net, on both views stacked as six channels."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.parametrizations import spectral_norm

SIDE_MULTIPLE = 8


class Discriminator(nn.Module):
    def __init__(self, views: int, width: int = 64) -> None:
        super().__init__()

        def normed(inputs: int, outputs: int, stride: int = 1) -> nn.Module:
            return spectral_norm(nn.Conv2d(inputs, outputs, 2 + stride, stride, padding=1, bias=False))

        self.first = nn.Conv2d(3 * views, width, 3, padding=1)
        self.down = nn.ModuleList(normed(width * n, width * n * 2, stride=2) for n in (1, 2, 4))
        self.up = nn.ModuleList(normed(width * n * 2, width * n) for n in (4, 2, 1))
        self.refine = nn.ModuleList(normed(width, width) for _ in range(2))
        self.last = nn.Conv2d(width, 1, 3, padding=1)
        self.eval()

    @torch.no_grad()
    def refresh_norms(self) -> None:
        """One power iteration. It runs once a step, not once a call, so that the number of ranks cannot matter."""
        self.train()
        for layer in (*self.down, *self.up, *self.refine):
            _ = layer.weight
        self.eval()

    def forward(self, views: Tensor) -> Tensor:
        """(batch, views, H, W, 3) to one logit for each pixel."""
        x = F.leaky_relu(self.first(views.permute(0, 2, 3, 1, 4).flatten(3).permute(0, 3, 1, 2)), 0.2)
        skips = []
        for layer in self.down:
            skips.append(x)
            x = F.leaky_relu(layer(x), 0.2)
        for layer in self.up:
            x = F.leaky_relu(layer(F.interpolate(x, scale_factor=2.0, mode="bilinear")), 0.2) + skips.pop()
        for layer in self.refine:
            x = F.leaky_relu(layer(x), 0.2)
        return self.last(x).float()
