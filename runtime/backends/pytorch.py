"""Eager PyTorch: any weights at any size, with no export. The stages around it run on ONNX Runtime."""

import threading
from dataclasses import replace

import torch
from torch import Tensor

from twinsr.description import Description
from twinsr.errors import TwinsrError
from twinsr.models.devices import torch_device
from twinsr.models.network import Network
from twinsr.models.regions import OtherView
from twinsr.runtime.backends.backend import Backend, Session, State, Tensors
from twinsr.runtime.backends.chain import Chain
from twinsr.runtime.backends.onnx_runtime import OnnxSession
from twinsr.runtime.spec import TABLES, FrameSpec


class TorchBackend(Backend):
    def __init__(self, network: Network, description: Description, device: str = "auto", half: bool = False) -> None:
        """The backend takes `network` over, and moves it to the device."""
        self.description = replace(description, precision="fp16" if half else "fp32")
        self._network = TorchSession(network, self.description, device)
        self.name = f"torch on {self._network.device}"

    def session(self, spec: FrameSpec) -> Session:
        return Chain(self._network, self.description, spec, OnnxSession, takes_tables=bool(self._network.marks))

    def close(self) -> None:
        self.__dict__.pop("_network", None)


class TorchSession(Session):
    """The bare network, on float RGB."""

    def __init__(self, network: Network, description: Description, device: str) -> None:
        self.device = torch_device(device)
        self._description, self._dtype = (
            description,
            torch.float16 if description.precision == "fp16" else torch.float32,
        )
        self._network = network.eval().to(self.device, self._dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.marks = [module for module in network.modules() if isinstance(module, OtherView)]
        self._lock = threading.Lock()  # a call's tables are hooked into the network itself

    @torch.inference_mode()
    def run(self, feed: Tensors, state: State | None = None, into: Tensors | None = None) -> Tensors:
        try:
            views = [torch.tensor(feed[name][None]).to(self.device, self._dtype) for name in self._description.inputs]
            tables = [torch.tensor(feed[name][0]).to(self.device, torch.long) for name in TABLES if name in feed]
            states = state["states"] if state else self._network.first_states(views)
            enlarged, states = self._advance(views, states, tables)
            if state is not None:
                state["states"] = states
            outputs = [view[0].float().contiguous().cpu().numpy() for view in enlarged]
        except RuntimeError as error:
            if not isinstance(error, torch.OutOfMemoryError) and "allocate" not in str(error):  # a CPU has no type
                raise
            raise TwinsrError(f"torch ran out of memory on {self.device}: give a smaller tile") from error
        return dict(zip(self._description.outputs, outputs, strict=True))

    def _advance(
        self, views: list[Tensor], states: list[Tensor], tables: list[Tensor]
    ) -> tuple[list[Tensor], list[Tensor]]:
        def aligned(mark: OtherView, _: object, other: Tensor) -> Tensor:
            return other.flatten(2)[:, :, tables[mark.reader]]

        with self._lock:
            hooks = [mark.register_forward_hook(aligned) for mark in self.marks if tables]
            try:
                return self._network.advance(views, states)
            finally:
                for hook in hooks:
                    hook.remove()
