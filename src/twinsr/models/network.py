"""What training, export and the runtime expect of every network."""

from dataclasses import asdict
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from twinsr.description import Description, Size


class Network(nn.Module):
    """Maps (batch, views, H, W, 3) RGB in [0, 1] to (batch, views, sH, sW, 3), unclipped.

    A subclass is built from one frozen dataclass of JSON values, with a `scale` field, and is listed in
    `weights.FAMILIES`.
    """

    family: ClassVar[str]
    config_type: ClassVar[type]
    views: ClassVar[int]
    local: ClassVar[bool] = False
    """Whether nothing beyond `margin` affects a pixel. Then tiles are exact, and one graph takes every size."""
    size_multiple = 1

    def __init__(self, config: Any) -> None:
        super().__init__()
        self.config = config

    def forward(self, views: Tensor) -> Tensor:
        return torch.stack(self.enlarge(list(views.unbind(1))), 1)

    def enlarge(self, views: list[Tensor]) -> list[Tensor]:
        """The same, with each view its own (batch, H, W, 3) tensor."""
        raise NotImplementedError

    @property
    def margin(self) -> Size:
        """Input pixels of context that a tile needs on each side."""
        raise NotImplementedError

    def repeated_parts(self) -> list[nn.Module]:
        """The units that training compiles, or recomputes to save memory."""
        return [self]

    def parameter_count(self) -> int:
        return sum(weight.numel() for weight in self.parameters())

    def describe(self, name: str, provenance: dict[str, Any] | None = None) -> Description:
        return Description(
            name=name,
            family=self.family,
            config=asdict(self.config),
            scale=self.config.scale,
            views=self.views,
            margin=self.margin,
            local=self.local,
            size_multiple=self.size_multiple,
            provenance=provenance or {},
        )
