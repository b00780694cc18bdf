"""The smallest network with a state, for testing what carries it."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import nn

from twinsr.description import Size, StateShape
from twinsr.models.layers import DetailHead
from twinsr.models.network import Network
from twinsr.models.regions import OtherView


@dataclass(frozen=True)
class ToyConfig:
    scale: int = 2


class ToyVideo(Network):
    """Its state is a running mean of its features, which the output's detail is made from."""

    family, config_type, views, local = "toy", ToyConfig, 2, True
    size_multiple, state_shape, margin = 8, StateShape(8, 2), Size(8, 8)

    def __init__(self, config):
        super().__init__(config)
        torch.manual_seed(0)
        self.intro, self.recall = nn.Conv2d(6, 8, 2, 2), nn.Conv2d(8, 8, 1)
        self.head = DetailHead(8, config.scale, stride=2, gain=0.8)
        self.other_views = nn.ModuleList(map(OtherView, (0, 1)))

    def advance(self, views, states):
        pictures = [view.permute(0, 3, 1, 2) for view in views]
        seen = [torch.cat([pictures[own], self.other_views[own](pictures[1 - own])], 1) for own in (0, 1)]
        states = [
            F.leaky_relu(self.intro(x)) + 0.5 * old + 0.2 * self.recall(old)
            for x, old in zip(seen, states, strict=True)
        ]
        return list(map(self.head, states, pictures)), states
