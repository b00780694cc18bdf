"""Running one engine: its buffers, its state, and the order of its work among the caller's."""

import os
import threading
import weakref
from typing import Any

import numpy as np

from twinsr.errors import TwinsrError
from twinsr.runtime.backends.backend import Session, State, Tensors
from twinsr.runtime.backends.tensorrt import library
from twinsr.runtime.backends.tensorrt.cuda import DeviceArray, Gpu, HostBuffer, stream_handle
from twinsr.runtime.backends.tensorrt.engine_file import Engine
from twinsr.runtime.backends.tensorrt.launcher import Launcher
from twinsr.runtime.device_arrays import address_of, producer_of
from twinsr.runtime.spec import TensorType

_NON_BLOCKING_STREAM = 1
_DTYPES = {"UINT8": np.uint8, "INT32": np.int32, "FLOAT": np.float32}


class EngineSession(Session):
    def __init__(self, engine: Engine, gpu: Gpu) -> None:
        self._gpu, self._lock, self._held = gpu, threading.Lock(), _Held(gpu)
        # It also runs if the session is dropped or the interpreter exits, and always inside the context.
        self._release = weakref.finalize(self, self._held.release)
        self._state_inputs, self._state_outputs = engine.description.state_inputs, engine.description.state_outputs
        try:
            with gpu.current():
                self._held.open(engine)
        except BaseException:
            self._release()
            raise

    def run(self, feed: Tensors, state: State | None = None, into: Tensors | None = None) -> Tensors:
        with self._lock, self._gpu.current():
            held = self._ready_for(None)
            for name in held.inputs:
                held.buffers[name].upload(feed[name], held.stream)
            self._launch({}, state, held.stream.handle)
            for name in held.outputs:
                held.buffers[name].download(held.stream)
            held.stream.synchronize()
            results = {name: into[name] if into else np.empty(*held.types[name][::-1]) for name in held.outputs}
            for name, result in results.items():
                np.copyto(result, held.buffers[name].host)
            return results

    def run_on_device(
        self, arrays: dict[str, Any], feed: Tensors, state: State | None, out: list[Any] | None, stream: Any
    ) -> list[Any]:
        """With a `stream`, the work is queued on it, and this returns at once."""
        callers = None if stream is None else stream_handle(stream)
        with self._lock, self._gpu.current():
            held = self._ready_for(callers)
            given = [*arrays.values(), *(out or ())]
            out = out or [DeviceArray(self._gpu, *held.types[name], stream=callers) for name in held.outputs]
            addresses = {
                name: address_of(array) for name, array in (*arrays.items(), *zip(held.outputs, out, strict=True))
            }
            self._set_small_inputs(feed, [name for name in held.inputs if name not in arrays])
            self._wait_for_producers(given, callers)
            held.callers_stream = callers
            self._launch(addresses, state, held.stream.handle if callers is None else callers)
            if callers is None:
                held.stream.synchronize()
            return out

    def close(self) -> None:
        with self._lock:
            self._release()

    def _ready_for(self, stream: int | None) -> "_Held":
        if not self._release.alive:
            raise TwinsrError("this engine is closed: make a new upscaler")
        if self._held.callers_stream != stream:  # launches share their activations, so they may not overlap
            self._held.settle()
        return self._held

    def _set_small_inputs(self, feed: Tensors, names: list[str]) -> None:
        held = self._held
        for name in names:
            buffer, value = held.buffers[name], feed.get(name, np.zeros(*held.types[name][::-1]))
            if not buffer.holds(value):
                held.settle()
                buffer.upload(value, held.stream)
                held.stream.synchronize()

    def _wait_for_producers(self, arrays: list[Any], callers: int | None) -> None:
        """An array that names no stream may still be being written: pycuda's and PyTorch's never name one."""
        producers = set(map(producer_of, arrays))
        if None in producers and callers is None:
            self._gpu.wait_for_everything()
            return
        for producer in producers - {None, callers}:
            self._gpu.call("cuStreamSynchronize", producer)

    def _launch(self, addresses: dict[str, int], state: State | None, stream: int) -> None:
        """A sequence has two sets of states, which take turns to be read and written."""
        held = self._held
        addresses = held.own_addresses | addresses
        if self._state_inputs and state is not None:
            if "free" not in state:
                state["free"] = self._new_states()
            for names, key in ((self._state_inputs, "last"), (self._state_outputs, "free")):
                addresses |= {name: array.address for name, array in zip(names, state.get(key, ()), strict=False)}
        held.launcher.launch(tuple(addresses[name] for name in held.types), stream)
        if self._state_inputs and state is not None:
            state["last"], state["free"] = state["free"], state.get("last") or self._new_states()

    def _new_states(self) -> list[DeviceArray]:
        return [DeviceArray(self._gpu, *self._held.types[name]) for name in self._state_outputs]


class _Held:
    """Everything that a session holds on the GPU."""

    launcher: Launcher

    def __init__(self, gpu: Gpu) -> None:
        self.gpu, self.process = gpu, os.getpid()
        self.types: dict[str, TensorType] = {}
        self.inputs: list[str] = []
        self.outputs: list[str] = []
        self.buffers: dict[str, HostBuffer] = {}
        self.first_states: list[DeviceArray] = []
        self.own_addresses: dict[str, int] = {}
        self.callers_stream: int | None = None
        """Where the last launch may still be running."""
        self.stream: Any = None
        self.engine: Any = None
        self.runtime: Any = None

    def open(self, engine: Engine) -> None:
        trt, gpu = library.load(), self.gpu
        logger = library.logger(trt)
        self.runtime = trt.Runtime(logger)
        self.engine = self.runtime.deserialize_cuda_engine(engine.plan)
        if self.engine is None:
            raise TwinsrError(
                f"the engine was built by {engine.build.get('tensorrt')} for {engine.build.get('gpu')}, and "
                f"{library.version(trt)} on {gpu.name} refuses it ({logger.take_error()}): "
                "build it again here, or name the .onnx file"
            )
        self.stream = gpu.driver.Stream(_NON_BLOCKING_STREAM)
        states = (*engine.description.state_inputs, *engine.description.state_outputs)
        for index in range(self.engine.num_io_tensors):
            name = self.engine.get_tensor_name(index)
            dtype: np.dtype = np.dtype(_DTYPES[self.engine.get_tensor_dtype(name).name])
            self.types[name] = TensorType(dtype, tuple(self.engine.get_tensor_shape(name)))
            if name in states:  # a first frame reads zeros, and a plain call's next state is thrown away
                self.first_states.append(array := DeviceArray(gpu, *self.types[name]))
                gpu.call("cuMemsetD8Async", array.address, 0, array.nbytes, self.stream.handle)
                self.own_addresses[name] = array.address
                continue
            self.buffers[name] = HostBuffer(gpu, *self.types[name])
            self.own_addresses[name] = self.buffers[name].address
            is_input = self.engine.get_tensor_mode(name) == trt.TensorIOMode.INPUT
            (self.inputs if is_input else self.outputs).append(name)
        self.outputs.sort()  # left, then right, in whichever order TensorRT lists them
        self.stream.synchronize()
        self.launcher = Launcher(self.engine, list(self.types), gpu, self.stream.handle)

    def settle(self) -> None:
        if self.callers_stream is not None:  # it may have been destroyed since, so it is not asked
            self.gpu.wait_for_everything()
            self.callers_stream = None

    def release(self) -> None:
        if os.getpid() != self.process:  # a forked child has no CUDA
            return
        with self.gpu.current():
            try:
                self.settle()
                if self.stream is not None:
                    self.stream.synchronize()  # after a failed call, copies may still be queued
            finally:
                # One at a time, since each needs the next.
                if hasattr(self, "launcher"):
                    self.launcher.release()
                self.engine = None
                self.runtime = None
                while self.buffers:
                    self.buffers.popitem()[1].free()
                while self.first_states:
                    self.first_states.pop().free()
                self.stream = None
