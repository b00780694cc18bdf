"""One graph, running where the network does: on TensorRT if the network is, and otherwise on ONNX Runtime."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import ModelProto, helper

from twinsr.description import Description, Size
from twinsr.runtime import device_arrays
from twinsr.runtime.backends.backend import Session
from twinsr.runtime.backends.onnx_runtime import OnnxSession
from twinsr.runtime.backends.tensorrt.cache import cached_session
from twinsr.runtime.backends.tensorrt.cuda import DeviceArray, Gpu
from twinsr.runtime.graphs.builder import Builder
from twinsr.runtime.graphs.graph import IR_VERSION, OPSET, describe, keep_outputs
from twinsr.runtime.spec import TensorType


@dataclass(frozen=True)
class StageGraph:
    name: str
    size: Size
    builder: Builder
    inputs: dict[str, TensorType]
    outputs: dict[str, TensorType]

    def model(self) -> ModelProto:
        inputs, outputs = (
            [
                helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), shape or None)
                for name, (dtype, shape) in types.items()
            ]
            for types in (self.inputs, self.outputs)
        )
        body = helper.make_graph(self.builder.nodes, self.name, inputs, outputs, self.builder.constants)
        model = helper.make_model(body, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=IR_VERSION)
        describe(model, Description(self.name, "stage", {}, scale=1, views=1, margin=Size(0, 0), size=self.size))
        return keep_outputs(model, list(self.outputs))


class Stage:
    def __init__(self, graph: StageGraph, backend: str) -> None:
        """`backend` is an upscaler's, such as 'tensorrt on cuda:0'."""
        library, *_, device = backend.split()
        index = None if device == "cpu" else int(device.partition(":")[2] or 0)
        self._outputs = dict(sorted(graph.outputs.items()))  # an engine's order
        self._kept: dict[str, DeviceArray] = {}
        self._session: Session
        if library == "tensorrt":
            self._gpu = Gpu(index or 0)
            self._session = cached_session(graph.model(), self._gpu, half=False, checked=False)
        else:
            self._session = OnnxSession(graph.model(), index if library == "onnxruntime" else None)

    def run(self, feed: dict[str, Any], out: dict[str, Any] | None = None) -> dict[str, Any]:
        """If any input is a GPU array, so are the outputs: those of `out`, or arrays that the next run overwrites."""
        arrays = {name: array for name, array in feed.items() if device_arrays.is_on_device(array)}
        if not arrays:
            return self._session.run(feed)
        given = out or {}
        out = {name: given[name] if name in given else self._kept_array(name) for name in self._outputs}
        self._session.run_on_device(arrays, feed, None, list(out.values()), None)
        return out

    def new_array(self, name: str) -> DeviceArray:
        with self._gpu.current():
            return DeviceArray(self._gpu, *self._outputs[name])

    def on_host(self, output: Any) -> np.ndarray:
        if isinstance(output, np.ndarray):
            return output
        copy = np.empty(output.shape, output.dtype)
        with self._gpu.current():
            self._gpu.driver.memcpy_dtoh(copy, output.address)
        return copy

    def close(self) -> None:
        self._session.close()
        self._kept.clear()

    def _kept_array(self, name: str) -> DeviceArray:
        if name not in self._kept:
            self._kept[name] = self.new_array(name)
        return self._kept[name]
