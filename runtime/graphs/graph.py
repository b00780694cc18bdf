"""Reading and writing a self-describing ONNX file, and looking inside one."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import onnx
from google.protobuf.message import DecodeError
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, helper

from twinsr.description import METADATA_KEY, Description, Size
from twinsr.errors import TwinsrError, first_line
from twinsr.files import atomic_write
from twinsr.runtime.geometry import Geometry
from twinsr.runtime.spec import FrameSpec

# Node names begin with these where the network marked the node; see models/regions.py.
ROW_WISE, FULL_PRECISION, OTHER_VIEW = "rows/", "fp32/", "other_view/"
STAGE = "pixels/"  # and with this, after any mark, in the stages around the network

OPSET, IR_VERSION = 19, 9  # what TensorRT 10.3 and ONNX Runtime 1.20 both read

MAX_GRAPH_PIXELS = 4096 * 2160
_TWO_SIZES = (Size(16, 16), Size(32, 32))

Shape = tuple[int | None, ...]


def read_graph(path: Path) -> ModelProto:
    try:
        graph = onnx.load_model_from_string(path.read_bytes())
    except (OSError, DecodeError) as error:
        raise TwinsrError(f"{path} is not a whole ONNX file ({first_line(error)}): export or copy it again") from error
    description_of(graph, path)
    if any(tensor.external_data or tensor.data_location == TensorProto.EXTERNAL for tensor in _tensors(graph)):
        raise TwinsrError(f"{path} refers to other files, which a model may not read: export it again with twinsr")
    return graph


def write_graph(graph: ModelProto, path: Path) -> None:
    with atomic_write(path) as aside:
        aside.write_bytes(graph.SerializeToString())


def description_of(graph: ModelProto, source: Path = Path("the graph")) -> Description:
    return Description.from_json({entry.key: entry.value for entry in graph.metadata_props}.get(METADATA_KEY), source)


def describe(graph: ModelProto, description: Description) -> ModelProto:
    helper.set_model_props(graph, {METADATA_KEY: description.to_json()})
    return graph


def copy_with(graph: ModelProto, **changes: Any) -> ModelProto:
    """A copy to edit, with `changes` made to its description and without the types inferred for the old one."""
    copy = ModelProto()
    copy.CopyFrom(graph)
    del copy.graph.value_info[:]
    return describe(copy, replace(description_of(graph), **changes))


def at_size(graph: ModelProto, size: Size) -> ModelProto:
    """The graph with its symbolic sides fixed."""
    description = description_of(graph)
    if description.size == size:
        return graph
    if description.size:
        raise TwinsrError(f"{description.name} was exported at {description.size}: for {size}, name its weights")
    check_graph_size(description, size)
    return declare_tensors(copy_with(graph, size=size))


def declare_tensors(graph: ModelProto) -> ModelProto:
    """Set the graph's inputs and outputs to what its description says."""
    description = description_of(graph)
    spec = FrameSpec.of(description)
    # With no size, a side is symbolic if it differs between two sizes.
    one, other = (Geometry(replace(spec, size=spec.size or size), description) for size in _TWO_SIZES)
    for values, types, others in (
        (graph.graph.input, one.inputs(), other.inputs()),
        (graph.graph.output, one.outputs(), other.outputs()),
    ):
        del values[:]
        for name, (dtype, shape) in types.items():
            suffix = "_state" if name.endswith("_state") else "_sr" if name.endswith("_sr") else ""
            symbols = iter((f"rows{suffix}", f"columns{suffix}"))
            sides = [a if a == b else next(symbols) for a, b in zip(shape, others[name].shape, strict=True)]
            values.append(helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), sides))
    return graph


def without_defaults(graph: ModelProto) -> ModelProto:
    """TensorRT takes an input that has a default for a constant."""
    inputs = {value.name for value in graph.graph.input}
    kept = [tensor for tensor in graph.graph.initializer if tensor.name not in inputs]
    if len(kept) < len(graph.graph.initializer):
        graph = copy_with(graph)
        del graph.graph.initializer[:]
        graph.graph.initializer.extend(kept)
    return graph


def keep_outputs(graph: ModelProto, outputs: list[str]) -> ModelProto:
    """A copy with only these outputs, and only the nodes and inputs that they need."""
    graph, needed, nodes = copy_with(graph), set(outputs), []
    body = graph.graph
    for node in reversed(body.node):
        if needed.intersection(node.output):
            needed.update(node.input)
            nodes.append(node)
    set_nodes(body, nodes[::-1])
    for values, names in ((body.input, needed), (body.output, outputs)):
        for value in [value for value in values if value.name not in names]:
            values.remove(value)
    return graph


def rename_tensors(nodes: list[NodeProto], names: dict[str, str]) -> None:
    for node in nodes:
        node.input[:] = [names.get(name, name) for name in node.input]
        node.output[:] = [names.get(name, name) for name in node.output]


def check_graph_size(description: Description, size: Size) -> None:
    if size.width * size.height > MAX_GRAPH_PIXELS:
        raise TwinsrError(
            f"{size} is over the {MAX_GRAPH_PIXELS:,} pixels of one graph: larger frames are tiled for you"
        )
    if any(side % description.size_multiple for side in size):
        raise TwinsrError(f"{description.name} needs sides divisible by {description.size_multiple}: change {size}")


def set_nodes(body: GraphProto, nodes: list[NodeProto]) -> None:
    """Replace the nodes, and drop the constants that no node reads any longer."""
    read = {name for node in all_nodes(nodes) for name in node.input}
    kept = GraphProto(node=nodes, initializer=[tensor for tensor in body.initializer if tensor.name in read])
    del body.node[:], body.initializer[:]
    body.MergeFrom(kept)


def all_nodes(nodes: Any) -> Iterator[NodeProto]:
    """The nodes, and those of their subgraphs."""
    for node in nodes:
        yield node
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from all_nodes(attribute.g.node)


def shapes_of(values: Any) -> dict[str, tuple[int, ...]]:
    """Of the inputs or outputs of a graph of one size."""
    return {value.name: tuple(side.dim_value for side in value.type.tensor_type.shape.dim) for value in values}


def tensor_types(graph: ModelProto) -> dict[str, tuple[int, Shape]]:
    """Each tensor's element type and shape. A symbolic side is None."""
    body = onnx.shape_inference.infer_shapes(graph, data_prop=True).graph
    types: dict[str, tuple[int, Shape]] = {}
    for value in (*body.input, *body.value_info, *body.output):
        tensor = value.type.tensor_type
        sides = tuple(side.dim_value if side.HasField("dim_value") else None for side in tensor.shape.dim)
        types[value.name] = tensor.elem_type, sides if tensor.HasField("shape") else (None,)
    return types | {tensor.name: (tensor.data_type, tuple(tensor.dims)) for tensor in body.initializer}


def _tensors(message: Any) -> Iterator[TensorProto]:
    """Every tensor, however deep: in subgraphs, functions, attributes and sparse tensors."""
    if isinstance(message, TensorProto):
        yield message
        return
    for field, value in message.ListFields():
        if field.message_type and field.name != "value_info":
            for child in [value] if hasattr(value, "ListFields") else value:
                yield from _tensors(child)
