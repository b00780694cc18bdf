"""ONNX Runtime, on a CPU or with CUDA."""

from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np
import onnxruntime
from onnx import ModelProto
from onnxruntime import InferenceSession, SessionOptions

from twinsr.description import Size, size_of
from twinsr.errors import TwinsrError, first_line
from twinsr.host import gpu_index, usable_cores
from twinsr.runtime.backends.backend import Backend
from twinsr.runtime.backends.staged_session import StagedSession
from twinsr.runtime.graphs.graph import at_size, description_of
from twinsr.runtime.graphs.half import in_half
from twinsr.runtime.graphs.stages import has_row_wise_parts

_CUDA, _CPU = "CUDAExecutionProvider", "CPUExecutionProvider"
_ERRORS_ONLY_AS_EXCEPTIONS = 4


class OnnxBackend(Backend):
    session: InferenceSession | StagedSession

    def __init__(self, graph: ModelProto, device: str = "auto", half: bool = False, profile: str | None = None) -> None:
        """With `profile`, a file name's prefix, the graph runs as one session that records each node's time there."""
        graph = in_half(graph) if half else graph
        self.description = description_of(graph)
        gpu, cores, options = gpu_index(device), usable_cores(), partial(_options, profile)
        try:
            on_gpu = device != "cpu" and _CUDA in onnxruntime.get_available_providers()
            if on_gpu:
                providers = [(_CUDA, {"device_id": gpu or 0}), _CPU]
                self.session = InferenceSession(graph.SerializeToString(), options(cores), providers)
                self.session.disable_fallback()
                on_gpu = _CUDA in self.session.get_providers()  # without a driver it falls back silently
            if not on_gpu and gpu is None:
                staged = has_row_wise_parts(graph) and not profile
                self.session = StagedSession(graph, options, cores) if staged else _on_cpu(graph, options(cores))
        except Exception as error:  # ONNX Runtime's errors have no common base
            raise TwinsrError(
                f"ONNX Runtime cannot load {self.description.name} ({first_line(error)}): export or copy it again"
            ) from error
        if gpu is not None and not on_gpu:
            raise TwinsrError(
                f"ONNX Runtime cannot use '{device}' here: install onnxruntime-gpu and a CUDA driver, or use the cpu"
            )
        self.name = f"onnxruntime on {f'cuda:{gpu or 0}' if on_gpu else 'cpu'}"
        self._session_at: Callable[[Size], InferenceSession] | None = None
        if not (on_gpu or self.description.size):
            # Only with known sizes does a product of two tensors stay in the CPU provider's blocked layout.
            self._session_at = lru_cache(1)(lambda size: _on_cpu(at_size(graph, size), options(cores)))

    def run(self, views: list[np.ndarray]) -> list[np.ndarray]:
        try:
            session = self._session_at(size_of(views[0])) if self._session_at else self.session
            return session.run(self.description.outputs, dict(zip(self.description.inputs, views, strict=True)))
        except Exception as error:
            raise TwinsrError(f"{self.name} failed ({first_line(error)}): try a smaller tile or model") from error

    def close(self) -> None:
        self._session_at = None
        self.__dict__.pop("session", None)


def _on_cpu(graph: ModelProto, options: SessionOptions) -> InferenceSession:
    # With known sizes, ONNX Runtime's own plans hold buffers for so long that they take three times the memory.
    options.enable_mem_pattern = options.enable_mem_reuse = False
    return InferenceSession(graph.SerializeToString(), options, [_CPU])


def _options(profile: str | None, threads: int) -> SessionOptions:
    options = SessionOptions()
    options.log_severity_level = _ERRORS_ONLY_AS_EXCEPTIONS
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.force_spinning_stop", "1")  # OpenCV wants the cores between runs
    options.add_session_config_entry("session.x64quantprecision", "1")  # or INT8 sums saturate on AVX2
    if profile:
        options.enable_profiling, options.profile_file_prefix = True, profile
    return options
