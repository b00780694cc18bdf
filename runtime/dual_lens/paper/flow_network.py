"""The learned flow: a shortened FlowNet-S, trained from a random start on the one pair."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from twinsr.models.regions import without_autocast

SIDE_MULTIPLE = 16


def _encoder_layer(inputs: int, outputs: int, kernel: int, stride: int) -> nn.Module:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.LeakyReLU(0.1, inplace=True))


class FlowNetwork(nn.Module):
    """Any module with this `forward` can take its place, through `--flow module:Class`."""

    def __init__(self) -> None:
        super().__init__()
        self.encoder = nn.ModuleList(
            [
                _encoder_layer(6, 64, 7, 1),
                _encoder_layer(64, 64, 5, 2),
                _encoder_layer(64, 128, 5, 2),
                nn.Sequential(_encoder_layer(128, 256, 5, 2), _encoder_layer(256, 256, 3, 1)),
                nn.Sequential(_encoder_layer(256, 512, 3, 2), _encoder_layer(512, 512, 3, 1)),
            ]
        )
        joined, enlarged = (512, 386, 194, 130, 98), (128, 64, 64, 32)
        self.predict = nn.ModuleList(nn.Conv2d(width, 2, 3, padding=1) for width in joined)
        self.enlarge = nn.ModuleList(
            nn.ConvTranspose2d(*widths, 4, 2, 1) for widths in zip(joined, enlarged, strict=False)
        )
        self.enlarge_flow = nn.ModuleList(nn.ConvTranspose2d(2, 2, 4, 2, 1, bias=False) for _ in enlarged)
        for layer in self.modules():
            if isinstance(layer, (nn.Conv2d, nn.ConvTranspose2d)):
                nn.init.xavier_uniform_(layer.weight)
                if layer.bias is not None:
                    nn.init.uniform_(layer.bias)

    def forward(self, wide: Tensor, tele: Tensor) -> Tensor:
        """Two (1, 3, H, W) pictures to (1, 2, H, W): where in `wide` each pixel of `tele` lies, as (x, y) offsets."""
        x, skips = torch.cat([wide, tele], 1), []
        for stage in self.encoder:
            skips.append(x := stage(x))
        x = skips.pop()
        for predict, enlarge, enlarge_flow in zip(self.predict, self.enlarge, self.enlarge_flow, strict=False):
            x = torch.cat([skips.pop(), F.leaky_relu(enlarge(x), 0.1), enlarge_flow(predict(x))], 1)
        with without_autocast(x):  # bf16 cannot place a pixel finely enough
            return self.predict[-1](x.float())


def warp(picture: Tensor, flow: Tensor) -> Tensor:
    """Backward and bilinear, with edge pixels repeated. Zero flow moves nothing."""
    height, width = picture.shape[2:]
    across = (torch.arange(width, device=flow.device) + flow[:, 0] + 0.5) * (2 / width) - 1
    down = (torch.arange(height, device=flow.device)[:, None] + flow[:, 1] + 0.5) * (2 / height) - 1
    return F.grid_sample(picture, torch.stack([across, down], -1), padding_mode="border", align_corners=False)
