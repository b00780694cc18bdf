"""The two judges of whether the warped wide picture still has the wide camera's degradation. Both give logits."""

import torch
from torch import Tensor, nn


def _normed(inputs: int, outputs: int, kernel: int, stride: int, bias: bool) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, kernel, stride, 1, bias=bias), nn.BatchNorm2d(outputs), nn.LeakyReLU(0.2, True)]


class SpatialDiscriminator(nn.Sequential):
    """One logit for each 8x8 pixels."""

    def __init__(self) -> None:
        super().__init__(
            nn.Conv2d(3, 64, 4, 2, 1),
            nn.LeakyReLU(0.2, True),
            *_normed(64, 128, 4, 2, bias=False),
            *_normed(128, 256, 4, 2, bias=False),
            *_normed(256, 512, 4, 1, bias=False),
            nn.Conv2d(512, 1, 2, padding=1),
        )


class FrequencyDiscriminator(nn.Sequential):
    """One logit for the picture's log-amplitude spectrum."""

    def __init__(self) -> None:
        steps = ((64, 64), (64, 128), (128, 256), (256, 512))
        super().__init__(
            nn.Conv2d(3, 64, 3, padding=1),
            nn.LeakyReLU(0.2, True),
            *(layer for widths in steps for layer in _normed(*widths, 3, 2, bias=True)),
            nn.AdaptiveAvgPool2d(1),
            nn.Conv2d(512, 512, 1),
            nn.LeakyReLU(0.2, True),
            nn.Conv2d(512, 1, 1),
        )

    def forward(self, picture: Tensor) -> Tensor:
        amplitude = torch.fft.fftshift(torch.fft.fft2(picture.float()).abs(), (2, 3))
        return super().forward((amplitude + 1e-8).log().contiguous(memory_format=torch.channels_last))
