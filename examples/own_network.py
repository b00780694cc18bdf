"""A stereo network of your own, which twinsr trains, exports and runs:

python train/run.py --network examples/own_network.py:TwoViews --width 32
python export/to_onnx.py --network examples/own_network.py:TwoViews --model runs/TwoViews/model.safetensors
twinsr stereo left.png right.png --model model.onnx
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from twinsr.description import Size
from twinsr.models.layers import DetailHead, ResidualBlock
from twinsr.models.network import Network


@dataclass(frozen=True)
class TwoViewsConfig:  # each field becomes an option of train/run.py, and is saved with the weights
    scale: int = 2
    width: int = 24


class TwoViews(Network):
    config_type = TwoViewsConfig
    views = 2  # or 1, for single pictures and as a dual-lens backbone
    margin = Size(6, 6)  # how far six 3x3 convolutions reach
    local = True  # nothing beyond that matters, so tiles are exact and one graph takes every size

    def __init__(self, config: TwoViewsConfig) -> None:
        super().__init__(config)
        width = config.width
        self.body = nn.Sequential(nn.Conv2d(6, width, 3, padding=1), ResidualBlock(width), ResidualBlock(width))
        self.head = DetailHead(width, config.scale, bicubic=True)  # adds what it learns to a bicubic enlargement

    def enlarge(self, views: list[Tensor]) -> list[Tensor]:
        """Each view is (batch, H, W, 3) RGB in [0, 1], and comes back `scale` times as large."""
        left, right = (view.permute(0, 3, 1, 2) for view in views)
        pairs = ((left, right), (right, left))
        return [self.head(self.body(torch.cat([own, other], 1) - 0.5), own) for own, other in pairs]
