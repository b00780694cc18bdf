"""Bringing the other view to a view's rows, for the network's matching."""

import numpy as np
from onnx import NodeProto

from twinsr.runtime.graphs.builder import Builder, Side, Tensor, as_int32
from twinsr.runtime.graphs.graph import OTHER_VIEW
from twinsr.runtime.graphs.planes import Plane

_MOST_SHIFT = 8  # one part in this many of the height


def reader_of(node: NodeProto) -> int | None:
    """Which view reads the other one through this node; None for all but the network's `OtherView` marks."""
    return int(node.name.removeprefix(OTHER_VIEW)[0]) if node.name.startswith(OTHER_VIEW) else None


def offset_tables(offset: Tensor, like: Plane) -> list[Tensor]:
    """`spec.TABLES` for a right view whose picture lies (across, down) from the left one's."""
    graph, height, width = offset.graph, as_int32(like.height), as_int32(like.width)
    tables = []
    for shift in (offset, 0 - offset):
        columns = (graph.arange(like.width) + shift.part(0, 0, 1)).clip(0, width - 1)
        rows = (graph.arange(like.height) + shift.part(0, 1, 2)).clip(0, height - 1)
        tables.append((rows * width).reshape(1, -1, 1) + columns.reshape(1, 1, -1))
    return tables


def add_aligned(graph: Builder, mark: NodeProto, table: Tensor) -> None:
    """Add a mark, reading its tensor through `table`. It remembers its own input, so that this can be undone."""
    with graph.half_allowed():
        pixels = Tensor(graph, mark.input[0]).transpose(0, 2, 3, 1).op("Flatten", axis=3)
        picked = pixels.op("Gather", table).transpose(0, 3, 1, 2)
    mark.doc_string, mark.input[0] = mark.input[0], picked.name
    graph.nodes.append(mark)


def without_marks(nodes: list[NodeProto]) -> list[NodeProto]:
    """For views that are aligned already. What each view worked out from the other's picture is then shared."""
    same: dict[str, str] = {}
    known: dict[tuple, NodeProto] = {}
    kept = []
    for node in nodes:
        node.input[:] = [same.get(name, name) for name in node.input]
        work = (node.op_type, *node.input, *(attribute.SerializeToString() for attribute in node.attribute))
        if reader_of(node) is not None:
            same[node.output[0]] = node.input[0]
        elif work in known:
            same |= zip(node.output, known[work].output, strict=True)
        else:
            known[work] = node
            kept.append(node)
    return kept


class RowShift:
    """The network is given the right view moved towards the left one's rows, which is undone after.

    The few rows that this moves out of the frame are interpolated.
    """

    def __init__(self, right: Plane, down: Tensor, most: Side) -> None:
        self._right, self._most = right, most
        self._down = down.clip(0 - as_int32(most), as_int32(most))

    @classmethod
    def all_the_way(cls, right: Plane, offset: Tensor) -> "RowShift":
        """For a network without marks."""
        return cls(right, offset.part(0, 1, 2), right.height // _MOST_SHIFT + 1)

    @classmethod
    def to_an_even_offset(cls, right: Plane, offset: Tensor) -> tuple["RowShift", Tensor]:
        """For a network that works on cells, whose features on odd and even rows do not mean the same.

        With it comes the offset that remains.
        """
        down = offset.part(0, 1, 2)
        even = down // 2 * 2
        return cls(right, down - even, 1), offset.graph.concat([offset.part(0, 0, 1), even], 0)

    def moved(self) -> Plane:
        right = self._right
        rows = (right.values.graph.arange(right.height) + self._down).clip(0, as_int32(right.height) - 1)
        return right.holding(right.values.op("Gather", rows))

    def undone(self, enlarged: Plane, scale: int) -> Plane:
        right, graph = self._right, enlarged.values.graph
        top, bottom = (
            right.cut(0, first, right.width, self._most).enlarged(scale, scale)
            for first in (0, right.height - self._most)
        )
        stacked = graph.concat([top.values, enlarged.values, bottom.values], 0)
        own, strip = graph.arange(enlarged.height), as_int32(top.height)
        source = own - self._down * np.int32(scale)
        rows = source.where_less(0, own, source.where_less(as_int32(enlarged.height), source + strip, own + strip * 2))
        return enlarged.holding(stacked.op("Gather", rows))
