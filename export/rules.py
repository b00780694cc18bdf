"""The rules that keep a graph buildable, and right, on every TensorRT from 10.3."""

import math
from collections.abc import Iterator

import onnx
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

from twinsr.errors import TwinsrError, first_line
from twinsr.runtime.graphs.graph import Shape, all_nodes, description_of, tensor_types

NEWEST_OPSET = 20
MOST_TOP_K = 3840
MOST_ELEMENTS = 2**31 - 1
_FORBIDDEN = {
    "CumSum": "is serial or wrong in TensorRT, and overflows fp16",
    "Attention": "needs TensorRT 10.14",
    **dict.fromkeys(("NonZero", "Unique", "Compress", "NonMaxSuppression", "If", "Loop"), "has a data-dependent shape"),
}


def check_rules(graph: ModelProto) -> None:
    try:
        onnx.checker.check_model(graph)
    except onnx.checker.ValidationError as error:
        raise TwinsrError(f"the graph is not valid ONNX ({first_line(error)}): export it again") from error
    if broken := list(broken_rules(graph)):
        more = f", and {len(broken) - 1} more" * (len(broken) > 1)
        raise TwinsrError(f"the graph would not work in TensorRT: {broken[0]}{more}")


def broken_rules(graph: ModelProto) -> Iterator[str]:
    body, types = graph.graph, tensor_types(graph)
    constants = {tensor.name: tensor for tensor in body.initializer}
    ends = {value.name for value in (*body.input, *body.output)}
    makers = {name: node for node in body.node for name in node.output}
    description = description_of(graph)
    for opset in graph.opset_import:
        if opset.domain or opset.version > NEWEST_OPSET:
            yield f"opset {opset.domain} {opset.version} is beyond TensorRT 10.3"
    for node in all_nodes(body.node):
        faults = [*_operator_faults(node, constants), *_uint8_faults(node, types, ends, makers)]
        if _is_hand_written_variance(node, makers):
            faults.append("is part of a hand-written norm, which collapses in fp16: use LayerNormalization")
        for shape in (types.get(name, (0, (None,)))[1] for name in node.output if name):
            if None in shape and not description.dynamic_size:
                faults.append("has a shape that is not known before it runs")
            if math.prod(side or 1 for side in shape) > MOST_ELEMENTS:
                faults.append("has 2^31 elements or more: choose a smaller --size, and larger frames will be tiled")
        yield from (f"{node.op_type} '{node.name}' {fault}" for fault in faults)


def _operator_faults(node: NodeProto, constants: dict[str, TensorProto]) -> Iterator[str]:
    attributes = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
    operands = [constants.get(name) for name in node.input]
    if node.op_type in _FORBIDDEN:
        yield _FORBIDDEN[node.op_type]
    if node.op_type == "TopK" and not (operands[1] and numpy_helper.to_array(operands[1]).max() <= MOST_TOP_K):
        yield f"may take more than {MOST_TOP_K} items"
    if attributes.get("reduction", b"none") != b"none":
        yield "scatters with a reduction"
    if attributes.get("antialias"):
        yield "is antialiased"
    if node.op_type in ("QuantizeLinear", "DequantizeLinear"):
        zero = operands[2] if len(operands) > 2 else None
        if not zero or zero.data_type != TensorProto.INT8 or numpy_helper.to_array(zero).any():
            yield "is not symmetric int8 (a bias stays in floating point)"


def _uint8_faults(
    node: NodeProto, types: dict[str, tuple[int, Shape]], ends: set[str], makers: dict[str, NodeProto]
) -> Iterator[str]:
    for name in (*node.input, *node.output):
        if name in types and types[name][0] == TensorProto.UINT8:
            if node.op_type != "Cast" or name not in ends:
                yield "uses uint8, which only the first and last Cast may"
            elif name in node.output and set(_ancestry(node, makers, 2)) != {"Clip", "Round"}:
                yield "casts to uint8 without Clip and Round before it"


def _is_hand_written_variance(node: NodeProto, makers: dict[str, NodeProto]) -> bool:
    return node.op_type == "ReduceMean" and _ancestry(node, makers, 2) in (["Pow", "Sub"], ["Mul", "Sub"])


def _ancestry(node: NodeProto, makers: dict[str, NodeProto], depth: int) -> list[str]:
    """The operators that lead to the node's first input, nearest first."""
    parent = makers.get(node.input[0]) if node.input and depth else None
    return [parent.op_type, *_ancestry(parent, makers, depth - 1)] if parent else []
