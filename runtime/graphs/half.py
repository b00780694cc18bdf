"""Putting fp16 in the graph itself, as strongly typed TensorRT needs."""

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

from twinsr.errors import TwinsrError
from twinsr.runtime.graphs.graph import FULL_PRECISION, ROW_WISE, copy_with, description_of, set_nodes, tensor_types

FLOAT, HALF = TensorProto.FLOAT, TensorProto.FLOAT16
# Their float type is fixed by the standard or by an attribute.
_ALWAYS_WIDE = ("Range", "ConstantOfShape", "Constant")
_FIRST_INPUT_ONLY = ("Resize",)


def in_half(graph: ModelProto) -> ModelProto:
    """Every float node in fp16, but those the network marked. Inputs, outputs and integers keep their types.

    LayerNormalization takes fp16 and, by its definition, computes in fp32.
    """
    description = description_of(graph)
    held = {name: kind for name, (kind, _) in tensor_types(graph).items() if kind in (FLOAT, HALF)}
    if HALF in held.values():
        return graph
    graph = copy_with(graph, precision="int8" if description.precision == "int8" else "fp16")
    body = graph.graph
    constants = {tensor.name: tensor for tensor in body.initializer}
    float_outputs = {value.name for value in body.output if value.name in held}
    nodes: list[NodeProto] = []
    homes: dict[tuple[str, int], str] = {
        (name, FLOAT): name for name in (*constants, *(value.name for value in body.input))
    }

    def as_type(name: str, kind: int, reader: NodeProto) -> str:
        if (name, kind) not in homes:
            homes[name, kind] = converted = f"{name}/{'fp16' if kind == HALF else 'fp32'}"
            if name in constants:
                body.initializer.append(_narrowed(constants[name], converted))
            else:
                cast_name = f"{ROW_WISE if reader.name.startswith(ROW_WISE) else ''}Cast_{len(nodes)}"
                nodes.append(helper.make_node("Cast", [homes[name, held[name]]], [converted], cast_name, to=kind))
        return homes[name, kind]

    for node in body.node:
        kind = FLOAT if FULL_PRECISION in node.name or node.op_type in _ALWAYS_WIDE else HALF
        for index, name in enumerate(node.input):
            if name in held:
                node.input[index] = as_type(name, FLOAT if index and node.op_type in _FIRST_INPUT_ONLY else kind, node)
        for attribute in node.attribute:
            if node.op_type == "Cast" and attribute.name == "to" and attribute.i == FLOAT:
                attribute.i = kind
        nodes.append(node)
        for index, name in enumerate(node.output):
            if name in held:
                held[name], homes[name, kind] = kind, name
                if name in float_outputs and kind == HALF:
                    node.output[index] = homes[name, HALF] = f"{name}/fp16"
                    nodes.append(helper.make_node("Cast", [node.output[index]], [name], f"Cast_{name}", to=FLOAT))
    set_nodes(body, nodes)
    return graph


def _narrowed(tensor: TensorProto, name: str) -> TensorProto:
    values = numpy_helper.to_array(tensor)
    if np.abs(values).max(initial=0) > np.finfo(np.float16).max:
        raise TwinsrError(f"{tensor.name} has values too large for fp16: build in fp32")
    return numpy_helper.from_array(values.astype(np.float16), name)
