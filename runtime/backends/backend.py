"""What every backend does."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from twinsr.description import Description, Size
from twinsr.errors import TwinsrError


class Backend(ABC):
    name: str
    description: Description

    def prepare(self, wanted: Size) -> Size:
        """The size that `run` takes: the model's own if it has one, or else `wanted`."""
        return self.description.size or wanted

    @abstractmethod
    def run(self, views: list[np.ndarray]) -> list[np.ndarray]:
        """Contiguous HxWx3 arrays of the description's pixel type in; new arrays out."""

    def run_on_device(self, views: list[Any], out: list[Any] | None) -> list[Any]:
        raise TwinsrError(f"{self.name} takes no GPU arrays: use the tensorrt backend, or pass NumPy arrays")

    @abstractmethod
    def close(self) -> None: ...
