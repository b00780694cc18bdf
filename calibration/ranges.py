"""The range of each layer's input: the clipping point that loses least on the calibration frames."""

import math
from collections.abc import Iterator

import numpy as np
from onnx import ModelProto, TensorProto, helper

from twinsr.calibration.frames import Frame
from twinsr.calibration.quantise import LEVELS
from twinsr.runtime.backends.backend import State
from twinsr.runtime.backends.onnx_runtime import OnnxSession
from twinsr.runtime.graphs.graph import copy_with, description_of, tensor_types

_ELEMENTS_AT_ONCE = 200_000_000
# Magnitudes are counted by the top 16 bits of their float32 form: 128 bins an octave, with no range to guess.
_BIN_VALUES = (np.arange(0x7F80, dtype=np.uint32) << 16 | 0x8000).view(np.float32).astype(np.float64)
_SAMPLE_STRIDE = 7  # shares no factor with the usual channel counts


def collect_ranges(graph: ModelProto, tensors: list[str], frames: list[Frame]) -> dict[str, float]:
    counts = {name: np.zeros(len(_BIN_VALUES)) for name in tensors}
    for group in _groups(graph, list(counts)):
        tapped = copy_with(graph)
        taps = {name: f"{name}/tap" for name in group}  # a tensor may be a state, which a session keeps to itself
        for name, tap in taps.items():
            tapped.graph.node.append(helper.make_node("Identity", [name], [tap], tap))
            tapped.graph.output.append(helper.make_tensor_value_info(tap, TensorProto.FLOAT, None))
        session = OnnxSession(tapped)
        for frame in frames:
            state: State = {}
            for feed in frame.feeds(description_of(graph)):
                outputs = session.run(feed, state)
                for name, tap in taps.items():
                    counts[name] += magnitude_counts(outputs[tap].ravel()[::_SAMPLE_STRIDE])
    return {name: best_range(histogram) for name, histogram in counts.items()}


def magnitude_counts(values: np.ndarray) -> np.ndarray:
    return np.bincount(np.abs(values).view(np.uint32) >> 16, minlength=len(_BIN_VALUES))[: len(_BIN_VALUES)]


def best_range(counts: np.ndarray) -> float:
    """Least squared error: a narrow range clips the tail, and a wide one rounds everything else coarsely."""
    values, weights = _BIN_VALUES[counts > 0], counts[counts > 0]
    candidates = values[-1] * np.linspace(0.2, 1.01, 82)[:, None]
    rounding = np.minimum((candidates / LEVELS) ** 2 / 12, values**2)
    errors = np.where(values > candidates, (values - candidates) ** 2, rounding) @ weights
    return float(candidates[errors.argmin(), 0])


def _groups(graph: ModelProto, tensors: list[str]) -> Iterator[list[str]]:
    """As many tensors at a time as fit in memory."""
    types = tensor_types(graph)
    group: list[str] = []
    elements = 0
    for name in tensors:
        group.append(name)
        elements += math.prod(side or 1 for side in types[name][1])
        if elements > _ELEMENTS_AT_ONCE or name == tensors[-1]:
            yield group
            group, elements = [], 0
