"""What both recipes' training loops share."""

from collections.abc import Iterable

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from tqdm import tqdm

from twinsr.models.devices import has_fast_bf16
from twinsr.progress import progress_hidden
from twinsr.runtime.dual_lens.pairs import Pair


def as_batch(patches: list[Pair], device: torch.device) -> tuple[Tensor, Tensor, Tensor]:
    """Inputs and targets as a network takes them, and a weight for each target pixel."""
    low, high, weight = (
        torch.from_numpy(np.stack(part, dtype=np.float32)).to(device) for part in zip(*patches, strict=True)
    )
    weight = F.interpolate(weight[:, None], size=high.shape[1:3])
    return low[:, None] / 255, high[:, None] / 255, weight[..., None]


def mixed_precision(device: torch.device) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, has_fast_bf16(device))


def counted(steps: int, what: str) -> Iterable[int]:
    return tqdm(range(steps), what, leave=False, disable=progress_hidden())
