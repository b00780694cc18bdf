"""What training, export and the runtime expect of every network."""

from dataclasses import asdict
from typing import Any, ClassVar

from torch import nn

from twinsr.description import Description


class Network(nn.Module):
    """Maps (batch, views, H, W, 3) RGB in [0, 1] to (batch, views, sH, sW, 3), unclipped.

    A subclass is built from one frozen dataclass of JSON values, with a `scale` field, and is listed in
    `weights.FAMILIES`.
    """

    family: ClassVar[str]
    config_type: ClassVar[type]
    views: ClassVar[int]
    any_size: ClassVar[bool] = False
    """Whether one exported graph can take every frame size."""

    def __init__(self, config: Any) -> None:
        super().__init__()
        self.config = config

    @property
    def margin(self) -> int:
        """Input pixels of context that a tile needs on each side."""
        raise NotImplementedError

    def repeated_parts(self) -> list[nn.Module]:
        """The units that training compiles, or recomputes to save memory."""
        return [self]

    def parameter_count(self) -> int:
        return sum(weight.numel() for weight in self.parameters())

    def describe(self, name: str, provenance: dict[str, Any] | None = None) -> Description:
        config = asdict(self.config)
        return Description(name, self.family, config, config["scale"], self.views, self.margin, provenance=provenance or {})
