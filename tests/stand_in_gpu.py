"""Stand-ins for pycuda, cuda-bindings and TensorRT that compute through ONNX Runtime.

They are strict where real hardware is silent: work waits on its stream until it is synchronised, memory is checked
for size and life at that moment, and everything needs a current context. test_stand_in_gpu.py holds them to the real
libraries' signatures.
"""

import contextlib
import enum
import gc
import itertools
import sys
import threading
import weakref
from functools import cache, lru_cache
from importlib.machinery import ModuleSpec
from types import ModuleType, SimpleNamespace

import numpy as np
import onnx

from twinsr.runtime.backends.onnx_runtime import OnnxSession
from twinsr.runtime.graphs.graph import shapes_of

LEFTOVER = 77
ACTIVATION_BYTES = 4096


class CudaError(Exception):
    pass


class StandIn:
    def __init__(self, monkeypatch):
        self.monkeypatch = monkeypatch
        self.name, self.integrated, self.count = "Stand-in", True, 1
        self.fail_launch = self.fail_capture = self.wrong_output = self.refuses_strong_typing = False
        self.computes, self.while_building = True, lambda: None
        self.memory, self.streams, self.graphs = {}, weakref.WeakValueDictionary(), {}
        self.numbers = itertools.count(1)
        self.thread = threading.local()
        self.misuses, self.builds, self.synchronised = [], [], []
        self.allocations = self.copies = self.enqueues = self.replays = self.depth = 0
        self.driver, self.bindings, self.trt = _driver(self), _bindings(self), _tensorrt(self)

    def __enter__(self):
        modules = {"pycuda.driver": self.driver, "cuda.bindings.driver": self.bindings, "tensorrt": self.trt}
        for name, module in modules.items():
            self.monkeypatch.setitem(sys.modules, name, module)
        return self

    def __exit__(self, *_):
        if self.memory or self.graphs or self.streams:
            gc.collect()
        assert not self.misuses
        assert (self.memory, self.graphs, self.depth, len(self.streams)) == ({}, {}, 0, 0), "something leaked"

    def insist(self, condition, message):
        if not condition:
            self.misuses.append(message)
            raise AssertionError(message)

    def need_context(self, what):
        self.insist(getattr(self.thread, "depth", 0), f"{what} with no current context")

    def allocate(self, size, visible=True):
        self.need_context("an allocation")
        self.allocations += 1
        address = next(self.numbers) << 32
        self.memory[address] = np.full(size, LEFTOVER, np.uint8), visible
        return address

    def free(self, address):
        self.need_context("a free")
        self.insist(not any(stream.queue for stream in self.streams.values()), "a free with work queued")
        self.insist(self.memory.pop(address, None), "a second free")

    def view(self, address, shape, dtype):
        self.insist(address in self.memory and self.memory[address][1], "the GPU used memory it cannot reach")
        block = self.memory[address][0]
        self.insist(block.size == np.prod(shape) * np.dtype(dtype).itemsize, "a buffer of the wrong size")
        return block.view(dtype).reshape(shape)

    def array(self, values, pitch=None, **interface):
        """A caller's own GPU array. With a pitch, it ends at its last pixel."""
        address = next(self.numbers) << 32
        block = values.copy().view(np.uint8).reshape(len(values), -1)
        if pitch:
            padding, interface["strides"] = pitch - block.shape[1], (pitch, *values.copy().strides[1:])
            block = np.pad(block, ((0, 0), (0, padding)), constant_values=LEFTOVER).ravel()[:-padding]
        self.memory[address] = block.ravel(), True
        own = {"shape": values.shape, "typestr": values.dtype.str, "data": (address, False), "version": 3}
        array = _Foreign(__cuda_array_interface__=own | interface)
        weakref.finalize(array, self.memory.pop, address)
        return array

    def stream(self):
        """A caller's own stream."""
        self.driver.Context().push()
        stream = self.driver.Stream(1)
        self.driver.Context.pop()
        return stream

    def queue_write(self, stream, array, values):
        """As a producer does: the array holds `values` only once the stream has run."""
        interface = array.__cuda_array_interface__
        stream.queue.append(lambda: np.copyto(self.view(interface["data"][0], values.shape, values.dtype), values))

    def read(self, array):
        interface = array.__cuda_array_interface__
        return self.view(interface["data"][0], interface["shape"], interface["typestr"]).copy()


class _Foreign(SimpleNamespace):
    pass


def _module(name, **members):
    module = ModuleType(name)
    module.__dict__.update(members, __spec__=ModuleSpec(name, None))
    return module


def _driver(gpu):
    class Context:
        def push(self):
            gpu.thread.depth = getattr(gpu.thread, "depth", 0) + 1
            gpu.depth += 1

        @staticmethod
        def pop():
            gpu.need_context("a pop")
            gpu.thread.depth -= 1
            gpu.depth -= 1

    class Device:
        def __init__(self, number):
            gpu.insist(number < gpu.count, "a device that is not there")

        @staticmethod
        def count():
            return gpu.count

        def name(self):
            return gpu.name

        def compute_capability(self):
            return 8, 7

        def get_attribute(self, attr):
            return {"INTEGRATED": gpu.integrated}[attr]

        def retain_primary_context(self):
            return Context()

    class Stream:
        def __init__(self, flags=0):
            gpu.need_context("a stream")
            self.handle, self.queue, self.captured = next(gpu.numbers) + 100, [], None
            gpu.streams[self.handle] = self

        def _add(self, work):
            gpu.need_context("queued work")
            if self.captured is None and hasattr(work, "memory"):
                others = (each for stream in gpu.streams.values() if stream is not self for each in stream.queue)
                busy = any(getattr(each, "memory", None) == work.memory for each in others)
                gpu.insist(not busy, "two streams using one engine's activations at once")
            (self.queue if self.captured is None else self.captured).append(work)

        def synchronize(self):
            gpu.need_context("a synchronize")
            gpu.insist(self.captured is None, "a synchronize during capture")
            while self.queue:
                self.queue.pop(0)()

    class DeviceAllocation:
        def __init__(self, address):
            self._address = address

        def __int__(self):
            return self._address

        def free(self):
            gpu.free(self._address)

    class PagelockedHostAllocation:
        def __init__(self, address, shape, dtype):
            self._address = address
            self.__array_interface__ = gpu.memory[address][0].view(dtype).reshape(shape).__array_interface__

        def get_device_pointer(self):
            gpu.insist(gpu.memory[self._address][1], "a device pointer to memory that is not mapped")
            return self._address

        def free(self):
            gpu.free(self._address)

    def init(flags=0):
        if not gpu.count:
            raise CudaError("no device")

    def mem_alloc(bytes):
        return DeviceAllocation(gpu.allocate(bytes))

    def pagelocked_empty(shape, dtype, order="C", mem_flags=0):
        address = gpu.allocate(np.prod(shape) * np.dtype(dtype).itemsize, visible=bool(mem_flags & 2))
        return np.asarray(PagelockedHostAllocation(address, shape, dtype))

    def copy(host, device, stream, to_device):
        gpu.insist(isinstance(host.base, PagelockedHostAllocation), "an asynchronous copy of pageable memory")
        gpu.copies += 1

        def work():
            gpu.insist(host.base._address in gpu.memory, "a copy of freed host memory")
            np.copyto(*(gpu.view(int(device), host.shape, host.dtype), host)[:: 1 if to_device else -1])

        stream._add(work)

    def memcpy_htod_async(dest, src, stream=None):
        copy(src, dest, stream, to_device=True)

    def memcpy_dtoh_async(dest, src, stream=None):
        copy(dest, src, stream, to_device=False)

    members = (Context, Device, Stream, DeviceAllocation, PagelockedHostAllocation)
    functions = (init, mem_alloc, pagelocked_empty, memcpy_htod_async, memcpy_dtoh_async)
    return _module(
        "pycuda.driver",
        **{member.__name__: member for member in (*members, *functions)},
        Error=CudaError,
        device_attribute=SimpleNamespace(INTEGRATED="INTEGRATED"),
        host_alloc_flags=SimpleNamespace(DEVICEMAP=2),
    )


def _bindings(gpu):
    result = enum.Enum("CUresult", "CUDA_SUCCESS CUDA_ERROR_STREAM_CAPTURE_INVALIDATED")
    modes = enum.Enum("CUstreamCaptureMode", "CU_STREAM_CAPTURE_MODE_THREAD_LOCAL")

    def done(*values):
        gpu.need_context("a driver call")
        return result.CUDA_SUCCESS, *values

    def kept(work):
        gpu.graphs[handle := next(gpu.numbers)] = work
        return done(handle)

    def cuStreamSynchronize(hStream):
        gpu.synchronised.append(hStream)
        gpu.streams[hStream].synchronize()
        return done()

    def cuCtxSynchronize():
        gpu.synchronised.append("all")
        for stream in list(gpu.streams.values()):
            stream.synchronize()
        return done()

    def cuMemsetD8Async(dstDevice, uc, N, hStream):
        gpu.streams[hStream]._add(lambda: gpu.view(dstDevice, (N,), np.uint8).fill(uc))
        return done()

    def cuStreamBeginCapture(hStream, mode):
        gpu.streams[hStream].captured = []
        return done()

    def cuStreamEndCapture(hStream):
        work, gpu.streams[hStream].captured = gpu.streams[hStream].captured, None
        return (result.CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, None) if gpu.fail_capture else kept(work)

    def cuGraphInstantiate(hGraph, flags):
        return kept(gpu.graphs[hGraph])

    def cuGraphLaunch(hGraphExec, hStream):
        gpu.replays += 1
        for work in gpu.graphs[hGraphExec]:
            gpu.streams[hStream]._add(work)
        return done()

    def cuGraphDestroy(hGraph):
        del gpu.graphs[hGraph]
        return done()

    def cuGraphExecDestroy(hGraphExec):
        return cuGraphDestroy(hGraphExec)

    functions = {name: value for name, value in locals().items() if name.startswith("cu")}
    return _module("cuda.bindings.driver", **functions, CUresult=result, CUstreamCaptureMode=modes)


@lru_cache(8)  # for all tests: loading a graph takes longer than running it
def _loaded(model):
    graph = onnx.load_from_string(model)
    constants = {tensor.name for tensor in graph.graph.initializer}  # to TensorRT, even where they are inputs too
    ends = [end for end in (*graph.graph.input, *graph.graph.output[::-1]) if end.name not in constants]
    types = {end.name: onnx.helper.tensor_dtype_to_np_dtype(end.type.tensor_type.elem_type) for end in ends}
    inputs = [end.name for end in graph.graph.input if end.name not in constants]
    return inputs, shapes_of(ends), types, cache(lambda: OnnxSession(graph).session)


def _tensorrt(gpu):
    """TensorRT 10.3, the one release line that still has precision flags."""
    data_types = enum.Enum("DataType", "FLOAT UINT8 INT32")

    def stamp():
        return f"{module.__version__} {gpu.name}".encode().ljust(64)

    class ILogger:
        INTERNAL_ERROR, ERROR = range(2)

    class IProgressMonitor:
        pass

    class ILayer:
        def __init__(self, node):
            self.name, self.type, self._pinned = node.name, node.op_type.upper(), False

        def get_output(self, index):
            return SimpleNamespace(dtype="float32")

        def set_output_type(self, index, dtype):
            self._pinned = self.precision == dtype == "float32"

    class INetworkDefinition:
        def __init__(self, flags):
            self._strong, self._layers, self.num_layers = flags == 1 << 1, [], 0

        def get_layer(self, index):
            return self._layers[index]

    class OnnxParser:
        def __init__(self, network, logger):
            self._network, self.num_errors = network, 0

        def parse(self, model, path=None):
            network = self._network
            network._model, network._layers = model, [*map(ILayer, onnx.load_from_string(model).graph.node)]
            network.num_layers = len(network._layers)
            self.num_errors = int(network._strong and gpu.refuses_strong_typing)
            return not self.num_errors

        def get_error(self, index):
            return SimpleNamespace(desc=lambda: "setPrecision is not allowed on a strongly typed network")

    class ITimingCache:
        def __init__(self, contents):
            self._contents = contents

        def serialize(self):
            return memoryview(stamp() + self._contents[64:] + b".")

    class IBuilderConfig:
        def __init__(self):
            self._flags, self._limits = set(), {}

        def set_flag(self, flag):
            self._flags.add(flag.name)

        def set_memory_pool_limit(self, pool, pool_size):
            self._limits[pool] = pool_size

        def create_timing_cache(self, serialized_timing_cache):
            return ITimingCache(serialized_timing_cache)

        def set_timing_cache(self, cache, ignore_mismatch):
            self._cache = cache
            return cache._contents[:64] in (b"", stamp())

        def get_timing_cache(self):
            return self._cache

    class Builder:
        def __init__(self, logger):
            gpu.need_context("a builder")

        def create_network(self, flags=0):
            return INetworkDefinition(flags)

        def create_builder_config(self):
            return IBuilderConfig()

        def build_serialized_network(self, network, config):
            gpu.insist(not (network._strong and config._flags), "precision flags on a strongly typed network")
            config.progress_monitor.phase_start("Building", "", 1)
            with contextlib.suppress(BaseException):  # as TensorRT's bindings do, in a callback
                gpu.while_building()
            if not config.progress_monitor.step_complete("Building", 0):
                return None
            config.progress_monitor.phase_finish("Building")
            gpu.builds.append((network, config))
            return memoryview(stamp() + network._model)

    class IExecutionContext:
        def __init__(self, engine):
            self._engine, self._addresses, self._warm, self._memory = weakref.ref(engine), {}, False, None
            self._changes = 0

        def __del__(self):
            gpu.need_context("destroying an execution context")
            gpu.insist(self._engine(), "an engine destroyed before its context")

        def set_device_memory(self, memory, size):
            self._memory = memory, size

        def set_tensor_address(self, name, memory):
            self._addresses[name], self._warm = memory, False
            self._changes += 1
            return name in self._engine()._shapes

        def execute_async_v3(self, stream_handle):
            stream, addresses, engine = gpu.streams[stream_handle], dict(self._addresses), self._engine()
            shapes, types, inputs, session = engine._shapes, engine._types, engine._inputs, engine._session
            alive, changes, (memory, size) = weakref.ref(self), self._changes, self._memory
            gpu.insist(set(addresses) == set(shapes), "a launch with an address unset")
            written = {address for name, address in addresses.items() if name not in inputs}
            gpu.insist(written.isdisjoint(map(addresses.get, inputs)), "an output written over an input")
            gpu.insist(self._warm or stream.captured is None, "a capture before the first plain launch")
            if gpu.fail_launch:
                return False
            captured = stream.captured is not None

            def work():
                gpu.insist(alive(), "a launch outlived its context")
                gpu.insist(not captured or alive()._changes == changes, "a graph outlived its context's state")
                gpu.view(memory, (size,), np.uint8)
                if gpu.computes:
                    tensors = {name: gpu.view(addresses[name], shapes[name], types[name]) for name in shapes}
                    outputs = [name for name in shapes if name not in inputs]
                    results = session().run(outputs, {name: tensors[name] for name in inputs})
                    for name, output in zip(outputs, results, strict=True):
                        tensors[name][:] = output[::-1] if gpu.wrong_output else output

            work.memory = memory
            self._warm, gpu.enqueues = True, gpu.enqueues + (not captured)
            stream._add(work)
            return True

    class ICudaEngine:
        def __init__(self, model):
            self._inputs, self._shapes, self._types, self._session = _loaded(model)
            gpu.insist(all(map(all, self._shapes.values())), "an engine with no fixed size and no profile")
            self.num_io_tensors, self.device_memory_size_v2 = len(self._shapes), ACTIVATION_BYTES

        def create_execution_context(self, strategy):
            gpu.need_context("an execution context")
            return IExecutionContext(self)

        def get_tensor_name(self, index):
            return list(self._shapes)[index]

        def get_tensor_mode(self, name):
            return "INPUT" if name in self._inputs else "OUTPUT"

        def get_tensor_dtype(self, name):
            return data_types[self._types[name].name.upper().replace("FLOAT32", "FLOAT")]

        def get_tensor_shape(self, name):
            return self._shapes[name]

    class Runtime:
        def __init__(self, logger):
            self._logger = logger

        def deserialize_cuda_engine(self, serialized_engine):
            gpu.need_context("loading an engine")
            if serialized_engine[:64] == stamp():
                return ICudaEngine(serialized_engine[64:])
            self._logger.log(ILogger.ERROR, "the engine plan file is not compatible with this version")
            return None

    module = _module(
        "tensorrt",
        **{name: value for name, value in locals().items() if isinstance(value, type) and name[0].isupper()},
        __version__="10.3.0",
        float32="float32",
        DataType=data_types,
        TensorIOMode=SimpleNamespace(INPUT="INPUT", OUTPUT="OUTPUT"),
        ExecutionContextAllocationStrategy=SimpleNamespace(USER_MANAGED="USER_MANAGED"),
        BuilderFlag=enum.Enum("BuilderFlag", "FP16 INT8 OBEY_PRECISION_CONSTRAINTS"),
        LayerType=SimpleNamespace(CAST="CAST"),
        MemoryPoolType=SimpleNamespace(WORKSPACE="WORKSPACE"),
        NetworkDefinitionCreationFlag=SimpleNamespace(STRONGLY_TYPED=1),
        ProfilingVerbosity=SimpleNamespace(DETAILED="DETAILED"),
    )
    return module
