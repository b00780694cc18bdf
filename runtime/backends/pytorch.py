"""Eager PyTorch: any weights at any size, with no export."""

from dataclasses import replace

import numpy as np
import torch

from twinsr.description import Description
from twinsr.errors import TwinsrError
from twinsr.models.devices import torch_device
from twinsr.models.network import Network
from twinsr.runtime.backends.backend import Backend


class TorchBackend(Backend):
    def __init__(self, network: Network, description: Description, device: str = "auto", half: bool = False) -> None:
        """The backend takes `network` over, and moves it to the device."""
        self.device, self.dtype = torch_device(device), torch.float16 if half else torch.float32
        self.network = network.eval().to(self.device, self.dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.description = replace(description, precision="fp16" if half else "fp32")
        self.name = f"torch on {self.device}"

    @torch.inference_mode()
    def run(self, views: list[np.ndarray]) -> list[np.ndarray]:
        try:
            batch = [torch.tensor(view[None]).to(self.device, self.dtype) for view in views]
            return [view[0].float().contiguous().cpu().numpy() for view in self.network.enlarge(batch)]
        except torch.OutOfMemoryError as error:
            raise TwinsrError(f"{self.name} ran out of memory: give a smaller tile") from error

    def close(self) -> None:
        self.__dict__.pop("network", None)
