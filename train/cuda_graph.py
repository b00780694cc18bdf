"""A training step replayed as a CUDA graph: one launch, in place of the thousand that a small network waits on.

No GPU has run this.
"""

from collections.abc import Callable
from typing import Generic, TypeVar

import torch
from torch import Tensor

Result = TypeVar("Result")

_EAGER_STEPS = 3  # in which kernels compile, and optimisers make their state


class Replayed(Generic[Result]):
    """Calls `step` once for each call. It must do the same work each time, and its results are overwritten."""

    def __init__(self, step: Callable[..., Result]) -> None:
        self._step, self._calls = step, 0
        self._stream, self._graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
        self._inputs: list[Tensor] = []

    def __call__(self, *inputs: Tensor) -> Result:
        self._calls += 1
        if self._calls <= _EAGER_STEPS:  # on the stream that will be captured, as PyTorch asks
            self._stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self._stream):
                result = self._step(*inputs)
            torch.cuda.current_stream().wait_stream(self._stream)
            return result
        if not self._inputs:
            self._inputs = [part.clone() for part in inputs]
            # Capturing runs nothing. Other threads, such as NCCL's watchdog, may go on calling CUDA meanwhile.
            with torch.cuda.graph(self._graph, stream=self._stream, capture_error_mode="thread_local"):
                self._result = self._step(*self._inputs)
        for held, part in zip(self._inputs, inputs, strict=True):
            held.copy_(part)
        self._graph.replay()
        return self._result
