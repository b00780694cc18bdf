"""The CUDA driver through pycuda, on the primary context that PyTorch and the CUDA runtime also use."""

import importlib
import math
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from types import ModuleType
from typing import Any

import numpy as np

from twinsr.errors import TwinsrError, first_line, require

_LEGACY_DEFAULT_STREAM = 1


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

    def address_of(self, array: Any, shape: tuple[int, ...], dtype: np.dtype, written: bool) -> int:
        """Where a caller's GPU array lies, once the work that its owner has queued is done."""
        interface = getattr(array, "__cuda_array_interface__", None)
        dense = tuple(math.prod(shape[axis + 1 :]) * dtype.itemsize for axis in range(len(shape)))
        if not (
            interface
            and (tuple(interface["shape"]), np.dtype(interface["typestr"])) == (shape, dtype)
            and tuple(interface.get("strides") or dense) == dense
            and not (written and interface["data"][1])
        ):
            raise TwinsrError(
                f"GPU arrays are not copied or tiled, so each must be {'writable, ' * written}contiguous {dtype} of "
                f"shape {shape}: build the engine at your frames' size, or pass NumPy arrays"
            )
        # Before version 3 the interface names no stream; its producers work on the default one.
        if stream := interface.get("stream", _LEGACY_DEFAULT_STREAM if interface["version"] < 3 else None):
            self.call("cuStreamSynchronize", stream)
        return int(interface["data"][0])


class DeviceArray:
    """GPU memory that lives as long as this object. `torch.as_tensor` and `cupy.asarray` view it with no copy."""

    def __init__(self, gpu: Gpu, shape: tuple[int, ...], dtype: np.dtype) -> None:
        allocation = gpu.driver.mem_alloc(math.prod(shape) * dtype.itemsize)
        weakref.finalize(self, _free, gpu, allocation)
        self.shape, self.dtype = shape, dtype
        self.__cuda_array_interface__ = {
            "shape": shape,
            "typestr": dtype.str,
            "data": (int(allocation), False),
            "strides": None,
            "stream": None,
            "version": 3,
        }


def _free(gpu: Gpu, allocation: Any) -> None:
    with gpu.current():
        allocation.free()


@cache
def _primary_context(driver: ModuleType, index: int) -> Any:
    """Kept for the life of the process: releasing it could take the context from under the app."""
    return driver.Device(index).retain_primary_context()
