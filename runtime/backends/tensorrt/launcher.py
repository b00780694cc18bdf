"""Launching an engine, with a CUDA graph for each set of addresses that comes again."""

import logging
from collections import deque
from dataclasses import dataclass
from typing import Any

from twinsr.errors import TwinsrError
from twinsr.runtime.backends.tensorrt import library
from twinsr.runtime.backends.tensorrt.cuda import Gpu, capturing

log = logging.getLogger(__name__)

MOST_GRAPHS = 32
_STALE = 4 * MOST_GRAPHS  # launches without use, after which a graph gives way to a new one

Addresses = tuple[int, ...]


@dataclass
class _Replay:
    context: Any
    graph: Any
    last_used: int


class Launcher:
    """A graph is undefined once its execution context changes, so each has its own. They share their activations."""

    def __init__(self, engine: Any, names: list[str], gpu: Gpu, capture_stream: int) -> None:
        self._engine, self._names, self._gpu, self._capture_stream = engine, names, gpu, capture_stream
        self._trt = library.load()
        self._logger = library.logger(self._trt)
        self._replays: dict[Addresses, _Replay] = {}
        self._seen: deque[Addresses] = deque(maxlen=2 * MOST_GRAPHS)
        self._launches, self._can_capture = 0, True
        self._activation_bytes = engine.device_memory_size_v2
        self._activations = gpu.driver.mem_alloc(max(self._activation_bytes, 1))
        self._context: Any = None

    def launch(self, addresses: Addresses, stream: int) -> None:
        """`addresses` are in the order of `names`."""
        self._launches += 1
        if replay := self._replays.get(addresses):
            replay.last_used = self._launches
            if replay.graph is None:
                self._enqueue(replay.context, stream)
            else:
                self._gpu.call("cuGraphLaunch", replay.graph, stream)
        elif self._can_capture and addresses in self._seen and self._make_room():
            replay = _Replay(self._bound(self._new_context(), addresses), None, self._launches)
            self._replays[addresses] = replay
            self._enqueue(replay.context, stream)  # TensorRT finishes its own set-up here, which a capture may not hold
            try:
                replay.graph = self._capture(replay.context)
            except TwinsrError as error:
                self._can_capture = False
                # As text: a log record that held the traceback would keep the context alive after its engine.
                log.warning("running without a CUDA graph: %s", str(error))
        else:
            self._context = self._context or self._new_context()
            self._enqueue(self._bound(self._context, addresses), stream)
            self._seen.append(addresses)

    def release(self) -> None:
        """No launch may still be running."""
        for addresses in list(self._replays):
            self._drop(addresses)
        self._context = None
        self._engine = None
        self._activations.free()

    def _new_context(self) -> Any:
        context = self._engine.create_execution_context(self._trt.ExecutionContextAllocationStrategy.USER_MANAGED)
        if context is None:
            raise TwinsrError(f"no room to run the engine ({self._logger.take_error()}): build it at a smaller size")
        context.set_device_memory(int(self._activations), self._activation_bytes)
        return context

    def _bound(self, context: Any, addresses: Addresses) -> Any:
        for name, address in zip(self._names, addresses, strict=True):
            if not context.set_tensor_address(name, address):
                raise TwinsrError(f"TensorRT refuses {name} ({self._logger.take_error()}): align it to 256 bytes")
        return context

    def _enqueue(self, context: Any, stream: int) -> None:
        if not context.execute_async_v3(stream):
            del context  # or the traceback would keep it alive after its engine
            raise TwinsrError(f"the engine failed to launch ({self._logger.take_error()}): run twinsr doctor")

    def _capture(self, context: Any) -> Any:
        call, stream = self._gpu.call, self._capture_stream
        mode = self._gpu.bindings.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
        template = None
        try:
            with capturing:
                call("cuStreamBeginCapture", stream, mode)
                try:
                    self._enqueue(context, stream)
                finally:
                    template = call("cuStreamEndCapture", stream)
            return call("cuGraphInstantiate", template, 0)
        finally:
            if template is not None:
                call("cuGraphDestroy", template)

    def _make_room(self) -> bool:
        if len(self._replays) < MOST_GRAPHS:
            return True
        oldest = min(self._replays, key=lambda addresses: self._replays[addresses].last_used)
        if self._launches - self._replays[oldest].last_used < _STALE:
            return False
        self._gpu.wait_for_everything()
        self._drop(oldest)
        return True

    def _drop(self, addresses: Addresses) -> None:
        replay = self._replays.pop(addresses)
        if replay.graph is not None:
            self._gpu.call("cuGraphExecDestroy", replay.graph)
        replay.context = None
