"""ONNX Runtime, on a CPU or with CUDA."""

from dataclasses import replace
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from onnx import ModelProto, TensorProto, helper

from twinsr.errors import TwinsrError, first_line
from twinsr.host import gpu_index, usable_cores
from twinsr.runtime.backends import onnx_library
from twinsr.runtime.backends.backend import Session, State, Tensors
from twinsr.runtime.backends.graph_backend import GraphBackend
from twinsr.runtime.backends.staged_session import StagedSession
from twinsr.runtime.graphs.graph import IR_VERSION, OPSET, description_of, shapes_of
from twinsr.runtime.graphs.half import in_half
from twinsr.runtime.graphs.slices import has_row_wise_parts
from twinsr.runtime.spec import FrameSpec

ON_CPU = "onnxruntime on cpu"
_CUDA, _CPU = "CUDAExecutionProvider", "CPUExecutionProvider"
_ERRORS_ONLY_AS_EXCEPTIONS = 4


class OnnxBackend(GraphBackend):
    """Each size has its own session: only with known sizes does a product stay in the CPU's blocked layout."""

    def __init__(self, graph: ModelProto, device: str = "auto", half: bool = False) -> None:
        super().__init__(graph)
        self._gpu, self._half = usable_gpu(device), half
        self.name = ON_CPU if self._gpu is None else f"onnxruntime on cuda:{self._gpu}"
        if half and self.description.precision == "fp32":
            self.description = replace(self.description, precision="fp16")
        self._sessions: WeakValueDictionary[FrameSpec, Session] = WeakValueDictionary()  # for as long as a plan is kept

    def session(self, spec: FrameSpec) -> Session:
        session = self._sessions[spec] = self._sessions.get(spec) or self._new_session(spec)
        return session

    def close(self) -> None:
        self._sessions.clear()

    def _open(self, graph: ModelProto) -> Session:
        return OnnxSession(in_half(graph) if self._half else graph, self._gpu)


class OnnxSession(Session):
    def __init__(self, graph: ModelProto, gpu: int | None = None, profile: str | None = None) -> None:
        """With `profile`, a file name's prefix, the graph runs as one session that records each node's time there."""
        description, shapes = description_of(graph), shapes_of(graph.graph.input)
        self._name, self._device = description.name, ("cpu", 0) if gpu is None else ("cuda", gpu)
        self._states = dict(zip(description.state_outputs, description.state_inputs, strict=True))
        self._zeros = {name: np.zeros(shapes[name], np.float32) for name in description.state_inputs}
        self._inputs = [name for name in shapes if name not in self._zeros]
        self._outputs = [value.name for value in graph.graph.output if value.name not in self._states]
        options = partial(_options, profile)
        self.session: Any
        try:
            if gpu is None and has_row_wise_parts(graph) and not (profile or self._states):
                self.session = StagedSession(graph, options, usable_cores())
            else:
                self.session = _whole_session(graph, options(usable_cores()), gpu)
        except Exception as error:  # ONNX Runtime's errors have no common base
            fix = "use smaller tiles" if "alloc" in str(error).lower() else "export or copy it again"
            raise TwinsrError(f"ONNX Runtime cannot load {self._name} ({first_line(error)}): {fix}") from error

    def run(self, feed: Tensors, state: State | None = None, into: Tensors | None = None) -> Tensors:
        inputs = {name: np.ascontiguousarray(feed[name]) for name in self._inputs}
        try:
            if self._states and state is not None:
                return self._run_with_state(inputs, state)
            return dict(zip(self._outputs, self.session.run(self._outputs, inputs | self._zeros), strict=True))
        except Exception as error:
            raise TwinsrError(f"{self._name} failed ({first_line(error)}): try a smaller tile or model") from error

    def _run_with_state(self, inputs: Tensors, state: State) -> Tensors:
        """Bound tensors stay on the session's device."""
        binding = self.session.io_binding()
        for name, array in (inputs if state else inputs | self._zeros).items():
            binding.bind_cpu_input(name, array)
        for name, value in state.items():
            binding.bind_ortvalue_input(name, value)
        for name in self._outputs:
            binding.bind_output(name, "cpu")
        for name in self._states:
            binding.bind_output(name, *self._device)
        self.session.run_with_iobinding(binding)
        results = binding.get_outputs()
        state.update(zip(self._states.values(), results[len(self._outputs) :], strict=True))
        return {name: np.array(value.numpy()) for name, value in zip(self._outputs, results, strict=False)}


def usable_gpu(device: str) -> int | None:
    """The GPU that ONNX Runtime will run on, or None for the CPU."""
    wanted, library = gpu_index(device), onnx_library.load()
    if device != "cpu" and _CUDA in library.get_available_providers():
        x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [1]) for name in "xy")
        body = helper.make_graph([helper.make_node("Relu", ["x"], ["y"])], "trial", [x], [y])
        trial = helper.make_model(body, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=IR_VERSION)
        # Without a driver it falls back to the CPU, and does not say so.
        if _CUDA in _whole_session(trial, _options(None, 1), wanted or 0).get_providers():
            return wanted or 0
    if wanted is not None:
        raise TwinsrError(
            f"ONNX Runtime cannot use '{device}' here: install onnxruntime-gpu and a CUDA driver, or use the cpu"
        )
    return None


def _whole_session(graph: ModelProto, options: Any, gpu: int | None) -> Any:
    if gpu is None:
        # With known sizes, ONNX Runtime's own plans hold buffers for so long that they take three times the memory.
        options.enable_mem_pattern = options.enable_mem_reuse = False
    providers = [_CPU] if gpu is None else [(_CUDA, {"device_id": gpu}), _CPU]
    session = onnx_library.load().InferenceSession(graph.SerializeToString(), options, providers)
    session.disable_fallback()
    return session


def _options(profile: str | None, threads: int) -> Any:
    options = onnx_library.load().SessionOptions()
    options.log_severity_level = _ERRORS_ONLY_AS_EXCEPTIONS
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.force_spinning_stop", "1")  # OpenCV wants the cores between runs
    options.add_session_config_entry("session.x64quantprecision", "1")  # or INT8 sums saturate on AVX2
    if profile:
        options.enable_profiling, options.profile_file_prefix = True, profile
    return options
