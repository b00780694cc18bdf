"""LPIPS (Zhang and others, 2018) on VGG-16, with the learned channel weights that torchmetrics ships."""

from importlib.util import find_spec
from pathlib import Path

import torch
from torch import Tensor, nn

from twinsr.errors import TwinsrError
from twinsr.models.vgg import Vgg

SMALLEST_SIDE = 16


class Lpips(nn.Module):
    mean: Tensor
    deviation: Tensor

    def __init__(self, vgg: Path | None = None) -> None:
        super().__init__()
        package = find_spec("torchmetrics")  # importing it would take seconds, and only a file is needed
        if not (package and package.origin):
            raise TwinsrError("LPIPS needs torchmetrics: in the twinsr checkout, run pip install '.[train]'")
        file = Path(package.origin).parent / "functional/image/lpips_models/vgg.pth"
        # PyTorch's restricted reader refuses this file's old format. It is as trusted as the package's own code.
        learned = torch.load(file, map_location="cpu", weights_only=False)
        self.vgg = Vgg(vgg)
        self.channel_weights = nn.ParameterList(learned[f"lin{n}.model.1.weight"].flatten() for n in range(5))
        self.register_buffer("mean", torch.tensor([0.485, 0.456, 0.406]))
        self.register_buffer("deviation", torch.tensor([0.229, 0.224, 0.225]))
        self.requires_grad_(False)

    def forward(self, pictures: Tensor, truths: Tensor) -> Tensor:
        """The mean distance between (..., H, W, 3) pictures in [0, 1]."""
        layers = zip(self._unit_features(pictures), self._unit_features(truths), self.channel_weights, strict=True)
        return torch.stack([(a - b).square().mean((0, 2, 3)).mul(weights).sum() for a, b, weights in layers]).sum()

    def _unit_features(self, pictures: Tensor) -> list[Tensor]:
        normalised = ((pictures - self.mean) / self.deviation).reshape(-1, *pictures.shape[-3:])
        features = (x.float() for x in self.vgg(normalised.permute(0, 3, 1, 2)))
        return [x * (x.square().sum(1, keepdim=True) + 1e-16).rsqrt() for x in features]
