"""The same arithmetic, in forms that TensorRT fuses into their neighbours.

Graphs are written with the matrix products and convolutions that are fastest on a CPU. On a GPU each of those is a
kernel of its own, and so one more trip through memory.
"""

import numpy as np
from onnx import ModelProto, NodeProto, helper, numpy_helper

from twinsr.runtime.graphs.builder import Builder, Tensor
from twinsr.runtime.graphs.graph import FULL_PRECISION, STAGE, Shape, copy_with, set_nodes, tensor_types

_MOST_TERMS = 12


def in_fusable_form(graph: ModelProto) -> ModelProto:
    shapes = {name: shape for name, (_, shape) in tensor_types(graph).items()}
    graph = copy_with(graph)
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.graph.initializer}
    nodes, builder = list(graph.graph.node), Builder("fusable_")
    for node in nodes:
        weight = _pointwise_weight(node, constants)
        terms = shapes[node.input[1]][0] if node.op_type == "MatMul" and STAGE in node.name else None
        if terms and terms <= _MOST_TERMS:
            with builder.half_allowed(FULL_PRECISION not in node.name):
                _add_as_products(builder, node, terms)
        elif len(weight) == 1 and (weight == np.float32(1 / weight.size)).all():
            # In fp32, as a convolution sums.
            Tensor(builder, node.input[0]).op("ReduceMean", [1], output=node.output[0])
        elif weight.shape[1] == 1 and (weight == 1).all() and _would_be_broadcast(node.output[0], nodes, shapes):
            with builder.half_allowed(FULL_PRECISION not in node.name):
                Tensor(builder, node.input[0]).named(node.output[0])
        else:
            builder.nodes.append(node)
    graph.graph.initializer.extend(builder.constants)
    set_nodes(graph.graph, builder.nodes)
    return graph


def _add_as_products(builder: Builder, product: NodeProto, terms: int) -> None:
    pixels, matrix = (Tensor(builder, name) for name in product.input)
    first, *others = (pixels.part(-1, row, row + 1) * matrix.part(0, row, row + 1) for row in range(terms))
    sum(others, first).named(product.output[0])


def _pointwise_weight(node: NodeProto, constants: dict[str, np.ndarray]) -> np.ndarray:
    """The (outputs, inputs) of a 1x1 convolution that does nothing else. Empty for any other node."""
    if node.op_type == "Conv" and all(name in constants for name in node.input[1:]):
        weight, *bias = (constants[name] for name in node.input[1:])
        settings = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
        steps = (*weight.shape[2:], *settings.get("strides", ()), settings.get("group", 1))
        if weight.ndim == 4 and max(steps) == 1 and not any(settings.get("pads", ())) and not np.any(bias):
            return weight[:, :, 0, 0]
    return np.empty((0, 0))


def _would_be_broadcast(name: str, nodes: list[NodeProto], shapes: dict[str, Shape]) -> bool:
    """Whether a tensor only ever multiplies others of its own shape."""
    readers = [node for node in nodes if name in node.input]
    others = [[shapes.get(other) for other in node.input if other != name] for node in readers if node.op_type == "Mul"]
    return bool(readers) and others == [[shapes.get(name, ())]] * len(readers)
