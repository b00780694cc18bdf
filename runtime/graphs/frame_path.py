"""The whole path of a frame as one graph: unpack, network, brightness, rectify, pack. It needs no PyTorch."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from onnx import ModelProto, TensorProto, helper, numpy_helper

from twinsr.description import Description, Size
from twinsr.errors import TwinsrError
from twinsr.runtime.geometry import Geometry
from twinsr.runtime.graphs.alignment import RowShift, add_aligned, offset_tables, reader_of, without_marks
from twinsr.runtime.graphs.brightness import cell_for
from twinsr.runtime.graphs.builder import Builder, Tensor
from twinsr.runtime.graphs.colours import Picture
from twinsr.runtime.graphs.graph import (
    FULL_PRECISION,
    IR_VERSION,
    OPSET,
    STAGE,
    check_graph_size,
    copy_with,
    declare_tensors,
    describe,
    description_of,
    keep_outputs,
    rename_tensors,
    set_nodes,
)
from twinsr.runtime.graphs.levels import given_or_measured
from twinsr.runtime.graphs.packing import pack, unpacked
from twinsr.runtime.graphs.planes import Plane
from twinsr.runtime.spec import LEVELS, OFFSET, TABLES, FrameSpec

# Adds a network that reads and writes the tensors which `inner` names. It is given the tables, if any.
_AddNetwork = Callable[[Builder, list[Tensor]], None]


def inner(name: str) -> str:
    """What one of the network's own inputs or outputs is called inside the frame path."""
    return f"{FULL_PRECISION}{STAGE}{name}"


def with_frame_path(network: ModelProto, spec: FrameSpec) -> ModelProto:
    """A bare network's graph, made to take and give the frames of `spec`."""
    description = description_of(network)
    graph = copy_with(network)
    nodes = list(graph.graph.node)
    rename_tensors(nodes, {name: inner(name) for name in (*description.inputs, *description.outputs)})
    has_marks = any(reader_of(node) is not None for node in nodes)

    def add_network(builder: Builder, tables: list[Tensor]) -> None:
        for node in without_marks(nodes) if has_marks and not tables else nodes:
            if (reader := reader_of(node)) is None:
                builder.nodes.append(node)
            else:
                add_aligned(builder, node, tables[reader])

    return _assembled(graph, description, spec, _frame_path(description, spec, add_network, has_marks))


def stages_around(description: Description, spec: FrameSpec, takes_tables: bool) -> tuple[ModelProto, ModelProto]:
    """The same path, cut open for a network that is not a graph of ours: what comes before it, and what comes after.

    Both take the frames. The tensors that the network takes and gives have `inner` names, and its own pixel type.
    """
    assert spec.size
    description = replace(description, state=None)
    plain = FrameSpec.plain(description, description.pixels, description.padded(Geometry(spec, description).window))
    taken = list(description.inputs)

    def add_network(builder: Builder, tables: list[Tensor]) -> None:
        for name, table in zip(TABLES, tables, strict=False):
            taken.append(name)
            table.named(inner(name))

    builder = _frame_path(description, spec, add_network, takes_tables, description.pixels == "uint8")
    empty = helper.make_model(helper.make_graph([], "stages", [], []), opset_imports=[helper.make_opsetid("", OPSET)])
    empty.ir_version = IR_VERSION
    whole = _assembled(empty, description, spec, builder)
    ends = Geometry(replace(plain, alignment="tables"), description)
    for values, types, names in (
        (whole.graph.output, ends.inputs(), taken),
        (whole.graph.input, ends.outputs(), description.outputs),
    ):
        for name in names:
            dtype, shape = types[name]
            values.append(helper.make_tensor_value_info(inner(name), helper.np_dtype_to_tensor_dtype(dtype), shape))
    return keep_outputs(whole, [inner(name) for name in taken]), keep_outputs(whole, list(description.outputs))


def bare_network(graph: ModelProto) -> ModelProto | None:
    """The network in a plain RGB graph, taking and giving floats. None for a graph that was made for one job."""
    description = description_of(graph)
    spec = FrameSpec.of(description)
    lost_its_marks = description.frames is not None and description.views == 2 and spec.alignment == "none"
    is_padded = spec.size is not None and description.padded(spec.size) != spec.size
    is_half = any(tensor.data_type == TensorProto.FLOAT16 for tensor in graph.graph.initializer)
    if not spec.is_plain or lost_its_marks or is_padded or is_half:
        return None
    graph = copy_with(graph, pixels="float32", frames=None)
    nodes = [node for node in graph.graph.node if not node.name.removeprefix(FULL_PRECISION).startswith(STAGE)]
    for mark in nodes:
        if reader_of(mark) is not None and mark.doc_string:
            mark.input[0], mark.doc_string = mark.doc_string, ""
    rename_tensors(nodes, {inner(name): name for name in (*description.inputs, *description.outputs)})
    set_nodes(graph.graph, nodes)
    return declare_tensors(graph)


def with_defaults(graph: ModelProto) -> ModelProto:
    """Let ONNX Runtime's callers leave out the small inputs. Each stays an input, so it can still be given."""
    defaults = FrameSpec.of(description_of(graph)).default_inputs()
    graph.graph.initializer.extend(numpy_helper.from_array(value, name) for name, value in defaults.items())
    return graph


def _frame_path(
    description: Description, spec: FrameSpec, add_network: _AddNetwork, takes_tables: bool, in_bytes: bool = False
) -> Builder:
    graph, scale = Builder(), description.scale
    geometry = Geometry(spec, description) if spec.size else None
    offset, levels = Tensor(graph, OFFSET, np.dtype(np.int32)), Tensor(graph, LEVELS)

    windows = _windows(graph, description, spec, geometry)
    if deep := [index for index, each in enumerate(spec.formats) if each.pixels == "uint16"]:
        levels = given_or_measured(levels, [windows[index] for index in deep], spec.formats[deep[0]], spec.bits)
    pictures = [Picture(planes, each, levels) for planes, each in zip(windows, spec.formats, strict=True)]
    views = [picture.rgb.padded(description.size_multiple) if geometry else picture.rgb for picture in pictures]

    tables, shift = [], None
    if takes_tables and spec.alignment == "offset":
        if description.size_multiple > 1:
            shift, offset = RowShift.to_an_even_offset(views[1], offset)
        tables = offset_tables(offset, views[0])
    elif takes_tables and spec.alignment == "tables":
        tables = [Tensor(graph, name, np.dtype(np.int32)) for name in TABLES]
    elif takes_tables and spec.alignment == "rig" and geometry:
        arrays = geometry.tables(0, 0, description.padded(geometry.window))
        if any((table.ravel() != np.arange(table.size)).any() for table in arrays):
            tables = [graph.constant(table) for table in arrays]
    elif spec.alignment == "offset":
        shift = RowShift.all_the_way(views[1], offset)
    if shift:
        with graph.half_allowed(spec.formats[1].pixels == "uint8"):
            views[1] = shift.moved()

    for name, view in zip(description.inputs, views, strict=True):
        network_format = FrameSpec.plain(description, "uint8" if in_bytes else "float32", None).formats[0]
        pack([view.holding(view.values * 255) if in_bytes else view], network_format, None, inner(name))
    add_network(graph, tables)

    for index, (name, view, picture) in enumerate(zip(description.outputs, views, pictures, strict=True)):
        pixel_format, values = spec.formats[index], Tensor(graph, inner(name))
        if in_bytes:
            values = values.cast(np.float32) * (1 / 255)
        with graph.half_allowed(pixel_format.pixels == "uint8"):  # the enlarged planes are most of the memory traffic
            enlarged = Plane(values, view.height * scale, view.width * scale, 3)
            if shift and index == 1:
                enlarged = shift.undone(enlarged, scale)
            if geometry:
                enlarged = enlarged.cut(0, 0, geometry.window.width * scale, geometry.window.height * scale)
            planes = picture.from_rgb(enlarged, scale, cell_for(description))
            if geometry:
                steps = zip(planes, pixel_format.steps, strict=True)
                planes = [_rectified(plane, step, geometry, index) for plane, step in steps]
            pack(planes, pixel_format, spec.bits, name)
    return graph


def _windows(graph: Builder, description: Description, spec: FrameSpec, geometry: Geometry | None) -> list[list[Plane]]:
    """The planes of what the network is to see of each view."""
    size = geometry.window if geometry and spec.cropped else spec.size
    buffers = [
        unpacked(Tensor(graph, name), each, size and spec.buffer_size(size), spec.pitch)
        for name, each in zip(spec.frame_names(description), spec.formats, strict=False)
    ]
    if geometry is None or size is None or spec.cropped:
        return buffers
    windows = []
    for index, (left, top) in enumerate(geometry.corners):
        if spec.layout == "top-bottom":
            top += index * size.height
        elif spec.layout:
            left += (1 - index if spec.layout == "cross-eyed" else index) * size.width
        planes = zip(buffers[0 if spec.layout else index], spec.formats[index].steps, strict=True)
        windows.append([_cut(plane, step, left, top, geometry.window) for plane, step in planes])
    return windows


def _rectified(plane: Plane, step: Size, geometry: Geometry, index: int) -> Plane:
    if geometry.resamples(index):
        return plane.sampled(geometry.map(index, step))
    return _cut(plane, step, *geometry.output_corner(index), geometry.output)


def _cut(plane: Plane, step: Size, left: int, top: int, size: Size) -> Plane:
    return plane.cut(left // step.width, top // step.height, size.width // step.width, size.height // step.height)


def _assembled(graph: ModelProto, description: Description, spec: FrameSpec, builder: Builder) -> ModelProto:
    if spec.size:
        needed = description.padded(Geometry(spec, description).window)
        check_graph_size(description, needed)
        if description.size not in (None, needed):
            raise TwinsrError(f"{description.name} was exported at {description.size}: for {needed}, name its weights")
    graph.graph.initializer.extend(builder.constants)
    set_nodes(graph.graph, builder.nodes)
    describe(graph, replace(description, size=spec.size, pixels=spec.formats[0].pixels, frames=spec.record()))
    return declare_tensors(graph)
