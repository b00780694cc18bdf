"""The two forms of one graph: uint8 in and out, or unclipped floats from 0 to 1."""

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

from twinsr.description import Pixels
from twinsr.runtime.graphs.graph import FULL_PRECISION, copy_with, description_of, set_nodes

_PREFIX = f"{FULL_PRECISION}pixels/"
_CONSTANTS = {f"{_PREFIX}black": 0.0, f"{_PREFIX}white": 255.0, f"{_PREFIX}level": 1 / 255}


def with_pixels(graph: ModelProto, pixels: Pixels) -> ModelProto:
    description = description_of(graph)
    if description.pixels == pixels:
        return graph
    graph = copy_with(graph, pixels=pixels)
    body = graph.graph
    inner = {name: f"{_PREFIX}{name}" for name in (*description.inputs, *description.outputs)}
    nodes = [node for node in body.node if not node.name.startswith(_PREFIX)]
    _rename(nodes, inner if pixels == "uint8" else {new: old for old, new in inner.items()})
    if pixels == "uint8":
        black, white, level = _CONSTANTS
        body.initializer.extend(numpy_helper.from_array(np.array(v, np.float32), k) for k, v in _CONSTANTS.items())
        for name in description.inputs:
            nodes[:0] = _chain(name, inner[name], [("Cast", TensorProto.FLOAT), ("Mul", level)])
        for name in description.outputs:
            # A cast truncates and wraps, so rounding and clipping come first.
            steps = [("Mul", white), ("Clip", black, white), ("Round",), ("Cast", TensorProto.UINT8)]
            nodes += _chain(inner[name], name, steps)
    for value in (*body.input, *body.output):
        value.type.tensor_type.elem_type = TensorProto.UINT8 if pixels == "uint8" else TensorProto.FLOAT
    set_nodes(body, nodes)
    return graph


def _chain(source: str, target: str, steps: list[tuple]) -> list[NodeProto]:
    names = [f"{_PREFIX}{operator}_{source.removeprefix(_PREFIX)}" for operator, *_ in steps]
    tensors = [source, *names[:-1], target]
    return [
        helper.make_node(operator, tensors[n : n + 1], tensors[n + 1 : n + 2], name, to=operands[0])
        if operator == "Cast"
        else helper.make_node(operator, [tensors[n], *operands], tensors[n + 1 : n + 2], name)
        for n, (name, (operator, *operands)) in enumerate(zip(names, steps, strict=True))
    ]


def _rename(nodes: list[NodeProto], names: dict[str, str]) -> None:
    for node in nodes:
        node.input[:] = [names.get(name, name) for name in node.input]
        node.output[:] = [names.get(name, name) for name in node.output]
