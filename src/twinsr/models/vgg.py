"""ImageNet VGG-16's convolutions, frozen, for perceptual losses."""

from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors import safe_open
from torch import Tensor, nn

from twinsr.errors import TwinsrError, first_line, require

HUB_NAME = "timm/vgg16.tv_in1k"
# Each stage's convolutions, by their numbers in torchvision's `features`.
_STAGES = ((0, 2), (5, 7), (10, 12, 14), (17, 19, 21), (24, 26, 28))


class Vgg(nn.Module):
    def __init__(self, path: Path | None = None, stages: int = len(_STAGES)) -> None:
        """`path` is a .safetensors or .pth file with torchvision's names; by default it comes from Hugging Face."""
        super().__init__()
        path = path or download()
        try:
            weights = _read(path)
            self.stages = nn.ModuleList(
                nn.Sequential(*(layer for number in numbers for layer in (_conv(weights, number), nn.ReLU(True))))
                for numbers in _STAGES[:stages]
            )
        except Exception as error:  # either reader, on any file
            raise TwinsrError(f"{path} is not VGG-16 ({first_line(error)}): use the weights of {HUB_NAME}") from error
        self.requires_grad_(False)

    def forward(self, x: Tensor) -> list[Tensor]:
        """(N, 3, H, W) to each stage's last activation, before its pooling."""
        features: list[Tensor] = []
        for stage in self.stages:
            features.append(stage(F.max_pool2d(features[-1], 2) if features else x))
        return features


def download() -> Path:
    hub = require("huggingface_hub", "train", "downloading VGG-16")
    try:
        return Path(hub.hf_hub_download(HUB_NAME, "model.safetensors"))
    except Exception as error:  # the hub's errors have no common base
        raise TwinsrError(f"cannot download {HUB_NAME} ({first_line(error)}): give a copy with --vgg FILE") from error


def _read(path: Path) -> dict[str, Tensor]:
    if path.suffix == ".pth":
        return torch.load(path, map_location="cpu", weights_only=True)
    with safe_open(path, "pt") as file:
        return {key: file.get_tensor(key) for key in file.keys() if key.startswith("features.")}  # noqa: SIM118


def _conv(weights: dict[str, Tensor], number: int) -> nn.Conv2d:
    kernel = weights[f"features.{number}.weight"]
    conv = nn.Conv2d(kernel.shape[1], kernel.shape[0], 3, padding=1, device="meta")
    conv.weight = nn.Parameter(kernel.clone(memory_format=torch.channels_last))
    conv.bias = nn.Parameter(weights[f"features.{number}.bias"].clone())
    return conv
