"""Choosing a PyTorch device, and what it does quickly."""

from functools import cache

import torch

from twinsr.errors import TwinsrError
from twinsr.host import gpu_index


def torch_device(name: str) -> torch.device:
    """'auto', 'cpu', 'cuda' or 'cuda:N'. Asking for a GPU that is not there is an error."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    index = gpu_index(name)
    if index is not None and index >= torch.cuda.device_count():
        raise TwinsrError(f"PyTorch {torch.__version__} finds no GPU '{name}': install a CUDA build, or use the cpu")
    return torch.device(name)


def to_device(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    """A plain copy to a GPU waits for all the work that is queued there. This one joins the queue."""
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor


@cache
def has_fast_bf16(device: torch.device) -> bool:
    """Elsewhere bf16 is emulated, and slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return torch.cpu._is_avx512_bf16_supported()
