"""The layers of a graph that could run in INT8."""

import math
import re
from dataclasses import dataclass, field

from onnx import ModelProto

from twinsr.runtime.graphs.graph import FULL_PRECISION, ROW_WISE, tensor_types

_FEWEST_CHANNELS = 8
_HASH_INPUT = re.compile(r"global_attention\.\d+\.match/")


@dataclass
class Layer:
    """One weight tensor, wherever it is used: both views share most of theirs. The paper's 1x1 convolutions are
    partly MatMul nodes here, and count alike."""

    name: str
    weight: str
    axis: int
    """The weight's output channels."""
    inputs: list[str] = field(default_factory=list)
    macs: int = 0
    kept: str | None = None
    """Why it must stay in floating point, whatever it would cost."""


def find_layers(graph: ModelProto) -> list[Layer]:
    """`graph` has one size, so that the work can be counted."""
    types, body = tensor_types(graph), graph.graph
    constants = {tensor.name for tensor in body.initializer}
    hashed = {node.input[0] for node in body.node if node.op_type == "ArgMax"}
    layers: dict[str, Layer] = {}
    for node in body.node:
        if node.op_type not in ("Conv", "MatMul") or node.input[1] not in constants or node.input[0] in constants:
            continue
        source, weight = node.input[:2]
        shape = [side or 1 for side in types[weight][1]]
        axis = 0 if node.op_type == "Conv" else len(shape) - 1
        name = node.name.removeprefix(ROW_WISE).replace(".by_rows", "")
        layer = layers.setdefault(weight, Layer(name, weight, axis))
        layer.inputs.append(source)
        layer.macs += math.prod(side or 1 for side in types[node.output[0]][1]) * math.prod(shape) // shape[axis]
        if node.output[0] in hashed or _HASH_INPUT.search(node.name):
            layer.kept = "hashing"
        elif FULL_PRECISION in node.name:
            layer.kept = "full precision"
        elif shape[1 if axis == 0 else 0] < _FEWEST_CHANNELS or shape[axis] < _FEWEST_CHANNELS:
            layer.kept = "too narrow to gain"  # depthwise layers, and those on the picture itself
    return list(layers.values())
