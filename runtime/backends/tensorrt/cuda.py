"""The CUDA driver through pycuda, on the primary context that PyTorch and the CUDA runtime also use."""

import importlib
import math
import os
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from types import ModuleType
from typing import Any

import numpy as np

from twinsr.errors import TwinsrError, first_line, require

_LEGACY_DEFAULT_STREAM = 1
capturing = threading.Lock()


def gpu_count() -> int:
    """0 without pycuda, a driver or a GPU."""
    try:
        driver = importlib.import_module("pycuda.driver")
    except ImportError:
        return 0
    try:
        driver.init()
        return driver.Device.count()
    except driver.Error:
        return 0


class Gpu:
    def __init__(self, index: int = 0) -> None:
        self.driver = require("pycuda.driver", "device", "running on a GPU with TensorRT")
        self.bindings = require("cuda.bindings.driver", "device", "running on a GPU with TensorRT")
        if index >= gpu_count():
            raise TwinsrError(f"the CUDA driver finds no GPU {index}: check the driver, or use the cpu")
        device = self.driver.Device(index)
        self.index = index
        self.name = "{} (SM{}{})".format(device.name(), *device.compute_capability())
        self.shares_host_memory = bool(device.get_attribute(self.driver.device_attribute.INTEGRATED))
        self._context = _primary_context(self.driver, index)

    @contextmanager
    def current(self) -> Iterator[None]:
        """Make the context this thread's for a while. pycuda needs it even to free memory."""
        try:
            self._context.push()
            try:
                yield
            finally:
                self.driver.Context.pop()
        except self.driver.Error as error:
            raise TwinsrError(f"CUDA failed ({first_line(error)}): free GPU memory, or run twinsr doctor") from error

    def call(self, function: str, *arguments: Any) -> Any:
        """A driver function that pycuda lacks, through cuda-bindings, which returns its status first."""
        status, *results = getattr(self.bindings, function)(*arguments)
        if status != self.bindings.CUresult.CUDA_SUCCESS:
            raise TwinsrError(f"{function} failed with {status.name}: run twinsr doctor")
        return results[0] if results else None

    def wait_for_everything(self) -> None:
        """Every stream of the context, whoever made it."""
        with capturing:  # it would spoil another thread's capture
            self.call("cuCtxSynchronize")


def stream_handle(stream: Any) -> int:
    """From a number, or from pycuda's, PyTorch's, CuPy's or cuda-bindings' stream."""
    handle = next((getattr(stream, name) for name in ("handle", "cuda_stream", "ptr") if hasattr(stream, name)), stream)
    try:
        return int(handle) or _LEGACY_DEFAULT_STREAM
    except (TypeError, ValueError):
        raise TwinsrError(f"{stream!r} is not a CUDA stream: pass a stream object, or its handle") from None


class DeviceArray:
    """GPU memory that lives as long as this object. `torch.as_tensor` and `cupy.asarray` view it with no copy."""

    def __init__(self, gpu: Gpu, dtype: np.dtype, shape: tuple[int, ...], stream: int | None = None) -> None:
        """`stream` is where it will be written, if it is handed out before that is done."""
        self.nbytes = math.prod(shape) * dtype.itemsize
        allocation = gpu.driver.mem_alloc(self.nbytes)
        self.free = weakref.finalize(self, _free, gpu, allocation, os.getpid())
        self.address, self._stream = int(allocation), stream
        self.reinterpret(dtype, shape)

    def reinterpret(self, dtype: np.dtype, shape: tuple[int, ...]) -> None:
        self.shape, self.dtype = shape, dtype
        self.__cuda_array_interface__ = {
            "shape": shape,
            "typestr": dtype.str,
            "data": (self.address, False),
            "strides": None,
            "stream": self._stream,
            "version": 3,
        }


class HostBuffer:
    """Pinned host memory. A Jetson's GPU uses it in place; a separate card has a twin of it."""

    def __init__(self, gpu: Gpu, dtype: np.dtype, shape: tuple[int, ...]) -> None:
        self._driver = driver = gpu.driver
        flags = driver.host_alloc_flags.DEVICEMAP if gpu.shares_host_memory else 0
        self.host = driver.pagelocked_empty(shape, dtype, mem_flags=flags)
        self._twin = None if gpu.shares_host_memory else driver.mem_alloc(self.host.nbytes)
        self.address = int(self.host.base.get_device_pointer() if self._twin is None else self._twin)
        self._was_uploaded = False

    def holds(self, values: np.ndarray) -> bool:
        return self._was_uploaded and np.array_equal(self.host, values)

    def upload(self, values: np.ndarray, stream: Any) -> None:
        np.copyto(self.host, values, casting="no")
        if self._twin is not None:
            self._driver.memcpy_htod_async(self._twin, self.host, stream)
        self._was_uploaded = True

    def download(self, stream: Any) -> None:
        if self._twin is not None:
            self._driver.memcpy_dtoh_async(self.host, self._twin, stream)

    def free(self) -> None:
        self.host.base.free()
        if self._twin is not None:
            self._twin.free()


def _free(gpu: Gpu, allocation: Any, process: int) -> None:
    if os.getpid() == process:  # a forked child has no CUDA
        with gpu.current():
            allocation.free()


@cache
def _primary_context(driver: ModuleType, index: int) -> Any:
    """Kept for the life of the process: releasing it could take the context from under the app."""
    return driver.Device(index).retain_primary_context()
