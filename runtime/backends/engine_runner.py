"""Running a TensorRT engine with pycuda: buffers made once, a stream of its own, and CUDA graph replay."""

import logging
import threading
import weakref
from typing import Any

import numpy as np

from twinsr.errors import TwinsrError
from twinsr.runtime.backends import tensorrt_library
from twinsr.runtime.backends.backend import Backend
from twinsr.runtime.backends.cuda import DeviceArray, Gpu
from twinsr.runtime.backends.engine_file import Engine

log = logging.getLogger(__name__)

_NON_BLOCKING_STREAM = 1


class EngineRunner(Backend):
    def __init__(self, engine: Engine, gpu: Gpu) -> None:
        self.description, self.name = engine.description, f"tensorrt on cuda:{gpu.index}"
        self._gpu, self._lock, self._session = gpu, threading.Lock(), _Session(gpu)
        # It also runs if the runner is dropped or the interpreter exits, and always inside the context.
        self._release = weakref.finalize(self, self._session.release)
        try:
            with gpu.current():
                self._session.open(engine)
        except BaseException:
            self._release()
            raise

    def run(self, views: list[np.ndarray]) -> list[np.ndarray]:
        with self._lock, self._gpu.current():
            session = self._open_session()
            inputs, outputs = session.buffers[: len(views)], session.buffers[len(views) :]
            for buffer, view in zip(inputs, views, strict=True):
                buffer.upload(view, session.stream)
            session.launch([buffer.address for buffer in session.buffers])
            for buffer in outputs:
                buffer.download(session.stream)
            session.stream.synchronize()
            return [buffer.host.copy() for buffer in outputs]

    def run_on_device(self, views: list[Any], out: list[Any] | None) -> list[Any]:
        with self._lock, self._gpu.current():
            session = self._open_session()
            forms = [(buffer.host.shape, buffer.host.dtype) for buffer in session.buffers]
            out = out or [DeviceArray(self._gpu, *form) for form in forms[len(views) :]]
            if len(out) != len(views):
                raise TwinsrError(f"`out` must hold {len(views)} arrays, one for each view")
            arrays = enumerate(zip([*views, *out], forms, strict=True))
            session.launch([self._gpu.address_of(array, *form, written=n >= len(views)) for n, (array, form) in arrays])
            session.stream.synchronize()
            return out

    def close(self) -> None:
        with self._lock:
            self._release()

    def _open_session(self) -> "_Session":
        if not self._release.alive:
            raise TwinsrError("this engine is closed: make a new upscaler")
        return self._session


class _Buffer:
    """Pinned host memory. A Jetson's GPU uses it in place; a separate card has a twin of it."""

    def __init__(self, gpu: Gpu, shape: tuple[int, ...], dtype: np.dtype) -> None:
        self._driver = driver = gpu.driver
        flags = driver.host_alloc_flags.DEVICEMAP if gpu.shares_host_memory else 0
        self.host = driver.pagelocked_empty(shape, dtype, mem_flags=flags)
        self._twin = None if gpu.shares_host_memory else driver.mem_alloc(self.host.nbytes)
        self.address = int(self.host.base.get_device_pointer() if self._twin is None else self._twin)

    def upload(self, view: np.ndarray, stream: Any) -> None:
        np.copyto(self.host, view, casting="no")
        if self._twin is not None:
            self._driver.memcpy_htod_async(self._twin, self.host, stream)

    def download(self, stream: Any) -> None:
        if self._twin is not None:
            self._driver.memcpy_dtoh_async(self.host, self._twin, stream)

    def free(self) -> None:
        self.host.base.free()
        if self._twin is not None:
            self._twin.free()


class _Session:
    """Everything held on the GPU."""

    def __init__(self, gpu: Gpu) -> None:
        self.gpu = gpu
        self.buffers: list[_Buffer] = []
        self.addresses: list[int] = []
        self.can_capture = True
        self.stream: Any = None
        self.graph: Any = None
        self.context: Any = None
        self.engine: Any = None
        self.runtime: Any = None

    def open(self, engine: Engine) -> None:
        trt, description = tensorrt_library.load(), engine.description
        self.logger = tensorrt_library.logger(trt)
        self.runtime = trt.Runtime(self.logger)
        self.engine = self.runtime.deserialize_cuda_engine(engine.plan)
        if self.engine is None:
            raise TwinsrError(
                f"the engine was built by {engine.build.get('tensorrt')} for {engine.build.get('gpu')}, and "
                f"{tensorrt_library.version(trt)} on {self.gpu.name} refuses it ({self.logger.take_error()}): "
                "build it again here, or name the .onnx file"
            )
        self.context = self.engine.create_execution_context()
        if self.context is None:
            raise TwinsrError(f"no room to run the engine ({self.logger.take_error()}): build it at a smaller size")
        self.stream = self.gpu.driver.Stream(_NON_BLOCKING_STREAM)
        self.names = (*description.inputs, *description.outputs)
        for name in self.names:
            shape = tuple(self.engine.get_tensor_shape(name))
            self.buffers.append(_Buffer(self.gpu, shape, np.dtype(description.pixels)))

    def launch(self, addresses: list[int]) -> None:
        """A CUDA graph holds addresses: it is captured when the same ones come twice, and dropped when they change."""
        if addresses != self.addresses:
            self._drop_graph()
            self.addresses = []
            for name, address in zip(self.names, addresses, strict=True):
                if not self.context.set_tensor_address(name, address):
                    raise TwinsrError(f"TensorRT refuses {name} ({self.logger.take_error()}): align it to 256 bytes")
            self._enqueue()  # TensorRT also finishes its own set-up here, which a capture may not hold
            self.addresses = addresses
            return
        if self.graph is None and self.can_capture:
            try:
                self.graph = self._capture()
            except TwinsrError as error:
                self.can_capture = False
                log.warning("running without a CUDA graph: %s", error)
        if self.graph is None:
            self._enqueue()
        else:
            self.gpu.call("cuGraphLaunch", self.graph, self.stream.handle)

    def release(self) -> None:
        with self.gpu.current():
            try:
                if self.stream is not None:
                    self.stream.synchronize()  # after a failed call, copies may still be queued
                self._drop_graph()
            finally:
                # One at a time, since each needs the next.
                self.context = None
                self.engine = None
                self.runtime = None
                while self.buffers:
                    self.buffers.pop().free()
                self.stream = None

    def _enqueue(self) -> None:
        if not self.context.execute_async_v3(self.stream.handle):
            raise TwinsrError(f"the engine failed to launch ({self.logger.take_error()}): run twinsr doctor")

    def _capture(self) -> Any:
        call, handle = self.gpu.call, self.stream.handle
        call("cuStreamBeginCapture", handle, self.gpu.bindings.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL)
        template = None
        try:
            try:
                self._enqueue()
            finally:
                template = call("cuStreamEndCapture", handle)
            return call("cuGraphInstantiate", template, 0)
        finally:
            if template is not None:
                call("cuGraphDestroy", template)

    def _drop_graph(self) -> None:
        graph, self.graph = self.graph, None
        if graph is not None:
            self.gpu.call("cuGraphExecDestroy", graph)
