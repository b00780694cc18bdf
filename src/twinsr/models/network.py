"""What training, export and the runtime expect of every network."""

from dataclasses import asdict, dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from twinsr.description import Description, Size, StateShape

DEFINED: dict[str, type["Network"]] = {}
"""Every subclass that this process has imported, by family. Weights can name only these."""


@dataclass(frozen=True)
class PlainConfig:
    scale: int = 2


class Network(nn.Module):
    """Maps (batch, views, H, W, 3) RGB in [0, 1] to (batch, views, sH, sW, 3), unclipped.

    A subclass is built from one frozen dataclass of JSON values, with a `scale` field, and defines `enlarge`.
    """

    family: ClassVar[str]
    """What weights files call it: by default, the class's name."""
    config_type: ClassVar[type] = PlainConfig
    views: ClassVar[int]
    local: ClassVar[bool] = False
    """Whether nothing beyond `margin` affects a pixel. Then tiles are exact."""
    row_attention: ClassVar[bool] = False
    size_multiple = 1
    state_shape: StateShape | None = None
    """Set by a network that remembers earlier frames, which then defines `advance`."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        # With its parent's name or settings, it would be saved or rebuilt as its parent.
        cls.family = vars(cls).get("family", cls.__name__)
        DEFINED.pop(cls.family, None)
        if any(cls.config_type is other.config_type for other in DEFINED.values()):
            cls.config_type = type(f"{cls.__name__}Config", (cls.config_type,), {"__module__": cls.__module__})
        DEFINED[cls.family] = cls

    def __init__(self, config: Any) -> None:
        super().__init__()
        self.config = config

    def forward(self, views: Tensor) -> Tensor:
        return torch.stack(self.enlarge(list(views.unbind(1))), 1)

    def enlarge(self, views: list[Tensor]) -> list[Tensor]:
        """The same, with each view its own (batch, H, W, 3) tensor. Each is taken as a first frame."""
        if self.state_shape is None:
            raise NotImplementedError
        return self.advance(views, self.first_states(views))[0]

    def advance(self, views: list[Tensor], states: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        """One frame of a sequence: the enlarged views, and each view's state for the next frame.

        A state is (batch, channels, H / stride, W / stride), and all zeros before the first frame.
        """
        return self.enlarge(views), states

    def first_states(self, views: list[Tensor]) -> list[Tensor]:
        if self.state_shape is None:
            return []
        channels, stride = self.state_shape
        count, height, width, _ = views[0].shape
        return [view.new_zeros(count, channels, height // stride, width // stride) for view in views]

    @property
    def dynamic_size(self) -> bool:
        """Whether one exported graph can take every size."""
        return self.local

    @property
    def margin(self) -> Size:
        """Input pixels of context that a tile needs on each side."""
        return Size(16, 16)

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
            dynamic_size=self.dynamic_size,
            row_attention=self.row_attention,
            size_multiple=self.size_multiple,
            state=self.state_shape,
            provenance=provenance or {},
        )
