"""Cutting a graph into stages at the edges of its row-wise parts, which a CPU runs in slices."""

import math
from dataclasses import dataclass
from itertools import groupby

from onnx import ModelProto, NodeProto, ValueInfoProto, helper

from twinsr.runtime.graphs.graph import ROW_WISE, tensor_types

_ELEMENT_BYTES = 4


@dataclass(frozen=True)
class Stage:
    graph: ModelProto
    sliced: frozenset[str]
    """The inputs that are cut along their second axis, as every output is. The rest are tables, read whole."""
    rows: int
    slice_rows: int
    """0 for a stage that runs whole."""
    output_shapes: dict[str, tuple]
    last_use_of: frozenset[str]


def has_row_wise_parts(graph: ModelProto) -> bool:
    return any(node.name.startswith(ROW_WISE) for node in graph.graph.node)


def stages_of(graph: ModelProto, slice_bytes: int) -> list[Stage]:
    """`slice_bytes` is what the largest tensor of a slice should come to. The arithmetic does not change."""
    body, types = graph.graph, tensor_types(graph)
    initializers = {tensor.name: tensor for tensor in body.initializer}
    # What comes from constants alone is repeated in each stage that reads it, where it folds away.
    constant_nodes: dict[str, NodeProto] = {}
    working = []
    for node in body.node:
        if all(name in initializers or name in constant_nodes for name in filter(None, node.input)):
            constant_nodes |= dict.fromkeys(node.output, node)
        else:
            working.append(node)
    runs = [list(run) for _, run in groupby(working, lambda node: node.name.startswith(ROW_WISE))]
    last_reader = {name: index for index, run in enumerate(runs) for node in run for name in node.input}
    last_reader |= {value.name: len(runs) for value in body.output}

    def with_constants(nodes: list[NodeProto], ordered: dict[str, NodeProto]) -> dict[str, NodeProto]:
        for node in nodes:
            if node.output[0] not in ordered:
                with_constants([constant_nodes[name] for name in node.input if name in constant_nodes], ordered)
                ordered[node.output[0]] = node
        return ordered

    def declared(name: str, sliced: bool) -> ValueInfoProto:
        kind, shape = types[name]
        return helper.make_tensor_value_info(name, kind, (shape[0], "rows", *shape[2:]) if sliced else shape)

    stages = []
    for index, run in enumerate(runs):
        nodes = list(with_constants(run, {}).values())
        made = [name for node in run for name in node.output]
        read = sorted({name for node in nodes for name in node.input if name} - {*made, *constant_nodes})
        inputs = [name for name in read if name not in initializers]
        shapes = {name: types[name][1] for name in made if last_reader.get(name, index) > index}
        if not shapes:
            continue
        leading = {shape[:2] for shape in shapes.values()}
        # PyTorch 2.5 exports matrix products with reshapes, which hold the number of rows.
        can_slice = run[0].name.startswith(ROW_WISE) and all(node.op_type != "Reshape" for node in run)
        rows = next(iter(leading))[-1] or 0 if can_slice and len(leading) == 1 else 0
        largest = max(math.prod(side or 1 for side in types[name][1]) for name in made) * _ELEMENT_BYTES
        slice_rows = math.ceil(rows * slice_bytes / largest) if largest > slice_bytes else 0
        sliced = frozenset(name for name in inputs if slice_rows and types[name][1][:2] in leading)
        piece = helper.make_graph(
            nodes,
            f"stage{index}",
            [declared(name, name in sliced) for name in inputs],
            [declared(name, bool(slice_rows)) for name in shapes],
            [initializers[name] for name in read if name in initializers],
        )
        model = helper.make_model(piece, opset_imports=graph.opset_import, ir_version=graph.ir_version)
        finished = frozenset(name for name in inputs if last_reader[name] == index)
        stages.append(Stage(model, sliced, rows, slice_rows, shapes, finished))
    return stages
