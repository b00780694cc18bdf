"""ONNX Runtime on a CPU, with each core taking its own slices of a graph's row-wise parts.

Whole attention scores are hundreds of megabytes, and ONNX Runtime shares out each operator anew, so they would cross
memory and cores at every step. A slice stays in one core's cache from its first operator to its last.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import numpy as np
from onnx import ModelProto, helper

from twinsr.runtime.backends import onnx_library
from twinsr.runtime.graphs.slices import Stage, stages_of

SLICE_BYTES = 600_000  # of a slice's largest tensor: two or three of them fit in a core's L2 cache
_MOST_THREADS_IN_A_WHOLE_STAGE = 8  # every stage has a pool of its own, and a network has dozens


class StagedSession:
    def __init__(self, graph: ModelProto, options: Callable[[int], Any], cores: int) -> None:
        """`options` makes session options for a number of threads."""
        self._cores, self._pool = cores, ThreadPoolExecutor(cores, "twinsr-slices")
        self._stages = []
        for stage in stages_of(graph, SLICE_BYTES):
            own = options(1 if stage.slice_rows else min(cores, _MOST_THREADS_IN_A_WHOLE_STAGE))
            own.enable_mem_pattern = False
            if stage.slice_rows:
                own.enable_cpu_mem_arena = False  # malloc keeps each thread's blocks apart; an arena mixes them
            else:
                _register_shared_arena()
                own.add_session_config_entry("session.use_env_allocators", "1")
            session = onnx_library.load().InferenceSession(
                stage.graph.SerializeToString(), own, ["CPUExecutionProvider"]
            )
            self._stages.append((stage, session, [value.name for value in stage.graph.graph.input]))

    def run(self, outputs: Sequence[str], feed: dict[str, np.ndarray]) -> list[np.ndarray]:
        tensors = dict(feed)
        for stage, session, inputs in self._stages:
            own = {name: tensors.pop(name) if name in stage.last_use_of else tensors[name] for name in inputs}
            results = self._in_slices(stage, session, own) if stage.slice_rows else session.run(None, own)
            tensors.update(zip(stage.output_shapes, results, strict=True))
        return [tensors[name] for name in outputs]

    def _in_slices(self, stage: Stage, session: Any, feed: dict[str, np.ndarray]) -> list[np.ndarray]:
        results = [
            np.empty(stage.output_shapes[value.name], helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type))
            for value in stage.graph.graph.output
        ]

        def work(starts: Iterator[int]) -> None:
            for start in starts:
                rows = np.s_[:, start : start + stage.slice_rows]
                pieces = session.run(None, {name: x[rows] if name in stage.sliced else x for name, x in feed.items()})
                for result, piece in zip(results, pieces, strict=True):
                    result[rows] = piece

        remaining = iter(range(0, stage.rows, stage.slice_rows))  # shared, so that a slow core takes fewer
        helpers = [self._pool.submit(work, remaining) for _ in range(self._cores - 1)]
        work(remaining)
        for other in helpers:
            other.result()
        return results


@cache
def _register_shared_arena() -> None:
    """One arena for all stages; each would otherwise keep its own peak. Only sessions that ask for it use it."""
    onnxruntime = onnx_library.load()
    memory = onnxruntime.OrtMemoryInfo(
        "Cpu", onnxruntime.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, onnxruntime.OrtMemType.DEFAULT
    )
    onnxruntime.create_and_register_allocator(memory, onnxruntime.OrtArenaCfg({}))
