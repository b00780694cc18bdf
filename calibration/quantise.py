"""Writing Q/DQ pairs as TensorRT wants them: symmetric, on a layer's input and weights, never on its bias."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, helper, numpy_helper

from twinsr.calibration.layers import Layer
from twinsr.runtime.graphs.graph import ROW_WISE, copy_with, set_nodes

LEVELS = 127
_SMALLEST_SCALE = 2.0**-20


def quantised_graph(graph: ModelProto, layers: Iterable[Layer], ranges: Mapping[str, float]) -> ModelProto:
    """`ranges` holds the magnitude at which each layer input clips."""
    graph = copy_with(graph, precision="int8")
    body = graph.graph
    constants = {tensor.name: tensor for tensor in body.initializer}
    chosen = {layer.weight: layer for layer in layers}

    def pair(source: str, scope: str, reach: np.ndarray, **axis: Any) -> list[NodeProto]:
        # Scales that fp16 holds exactly keep their meaning when the rest of the graph is narrowed.
        scale = np.maximum(reach / LEVELS, _SMALLEST_SCALE).astype(np.float16).astype(np.float32)
        operands = [f"{scope}/scale", f"{scope}/zero"]
        body.initializer.extend(
            map(numpy_helper.from_array, (np.asarray(scale), np.zeros_like(scale, np.int8)), operands)
        )
        return [
            helper.make_node("QuantizeLinear", [source, *operands], [f"{scope}/q"], f"{scope}_Q", **axis),
            helper.make_node("DequantizeLinear", [f"{scope}/q", *operands], [f"{scope}/dq"], f"{scope}_DQ", **axis),
        ]

    weight_nodes: list[NodeProto] = []
    nodes: list[NodeProto] = []
    for node in body.node:
        if node.op_type in ("Conv", "MatMul") and (layer := chosen.get(node.input[1])):
            # Each use has pairs of its own, so that TensorRT can fuse them into it.
            weights = np.moveaxis(numpy_helper.to_array(constants[layer.weight]), layer.axis, 0)
            per_channel = np.abs(weights).reshape(len(weights), -1).max(1)
            weight_nodes += pair(
                layer.weight, f"{node.name.removeprefix(ROW_WISE)}_weight", per_channel, axis=layer.axis
            )
            nodes += pair(node.input[0], f"{node.name}_input", np.array(ranges[node.input[0]]))
            node.input[:2] = [nodes[-1].output[0], weight_nodes[-1].output[0]]
        nodes.append(node)
    set_nodes(body, weight_nodes + nodes)
    return graph
