"""Writing ONNX nodes as arithmetic."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

from twinsr.runtime.graphs.graph import FULL_PRECISION, STAGE

_FLOAT = np.dtype(np.float32)


@dataclass(frozen=True)
class Tensor:
    """A number or an array that meets a tensor in arithmetic becomes a constant of the tensor's type."""

    graph: "Builder"
    name: str
    dtype: np.dtype = _FLOAT

    __array_ufunc__ = None  # so that NumPy leaves `array * tensor` to us

    def op(self, kind: str, *operands: Any, **attributes: Any) -> "Tensor":
        return self.graph.op(kind, self, *operands, dtype=self.dtype, **attributes)

    def like(self, value: Any) -> Any:
        return value if isinstance(value, Tensor) else np.asarray(value, self.dtype)

    def __add__(self, other: Any) -> "Tensor":
        return self.op("Add", self.like(other))

    def __sub__(self, other: Any) -> "Tensor":
        return self.op("Sub", self.like(other))

    def __rsub__(self, other: Any) -> "Tensor":
        return self.graph.op("Sub", self.like(other), self, dtype=self.dtype)

    def __mul__(self, other: Any) -> "Tensor":
        return self.op("Mul", self.like(other))

    def __truediv__(self, other: Any) -> "Tensor":
        return self.op("Div", self.like(other))

    def __matmul__(self, other: Any) -> "Tensor":
        return self.op("MatMul", self.like(other))

    __radd__, __rmul__ = __add__, __mul__
    __floordiv__ = __truediv__  # on integers, ONNX's division is whole

    def clip(self, least: Any, most: Any) -> "Tensor":
        if self.dtype.kind == "i":  # TensorRT clips only floats
            return self.op("Max", self.like(least)).op("Min", self.like(most))
        return self.op("Clip", self.like(least), self.like(most))

    def cast(self, dtype: type) -> "Tensor":
        return self.graph.op("Cast", self, dtype=np.dtype(dtype), to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def where_less(self, bound: Any, then: Any, otherwise: Any) -> "Tensor":
        return self.graph.op(
            "Where", self.op("Less", self.like(bound)), self.like(then), self.like(otherwise), dtype=self.dtype
        )

    def reshape(self, *sides: "Side") -> "Tensor":
        return self.op("Reshape", self.graph.integers(*sides))

    def transpose(self, *order: int) -> "Tensor":
        return self.op("Transpose", perm=order)

    def part(self, axis: int, start: "Side", stop: "Side") -> "Tensor":
        return self.op("Slice", self.graph.integers(start), self.graph.integers(stop), [axis])

    def side(self, axis: int) -> "Tensor":
        return self.graph.op("Shape", self, dtype=np.dtype(np.int64)).part(0, axis, axis + 1)

    def named(self, name: str) -> "Tensor":
        return self.op("Identity", output=name)


Side = int | Tensor
"""A length: a number, or in a graph of any size, a tensor of one element."""


class Builder:
    def __init__(self, label: str = "") -> None:
        """`label` keeps its names apart from those of an earlier builder in the same graph."""
        self._label = label
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self._prefix = FULL_PRECISION + STAGE

    def op(self, kind: str, *operands: Any, dtype: np.dtype = _FLOAT, output: str = "", **attributes: Any) -> Tensor:
        """An operand is a tensor, an array, a list of integers, or None for one that is left out."""
        name = f"{self._prefix}{self._label}{kind}_{len(self.nodes)}"
        inputs = list(map(self._name_of, operands))
        self.nodes.append(helper.make_node(kind, inputs, [output or name], name, **attributes))
        return Tensor(self, output or name, dtype)

    def constant(self, values: np.ndarray) -> Tensor:
        name = f"{STAGE}{self._label}constant_{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(values, name))
        return Tensor(self, name, values.dtype)

    def concat(self, tensors: list[Tensor], axis: int) -> Tensor:
        return tensors[0].op("Concat", *tensors[1:], axis=axis) if len(tensors) > 1 else tensors[0]

    def integers(self, *sides: Side) -> Tensor:
        if not any(isinstance(side, Tensor) for side in sides):
            return self.constant(np.array(sides, np.int64))
        return self.concat([side if isinstance(side, Tensor) else self.integers(side) for side in sides], 0)

    def arange(self, count: Side) -> Tensor:
        """As int32."""
        if isinstance(count, Tensor):
            stop = count.op("Squeeze", [0])
            return self.op("Range", stop.like(0), stop, stop.like(1)).cast(np.int32)
        return self.constant(np.arange(count, dtype=np.int32))

    def inlined(self, model: ModelProto, inputs: list[Tensor]) -> Tensor:
        """The one output of another graph, of the same opset."""
        values = {value.name: tensor for value, tensor in zip(model.graph.input, inputs, strict=True)}
        values |= {tensor.name: self.constant(numpy_helper.to_array(tensor)) for tensor in model.graph.initializer}
        for node in model.graph.node:
            attributes = {each.name: helper.get_attribute_value(each) for each in node.attribute}
            values[node.output[0]] = self.op(node.op_type, *map(values.get, node.input), **attributes)
        return values[model.graph.output[0].name]

    @contextmanager
    def half_allowed(self, allowed: bool = True) -> Iterator[None]:
        """Nodes stay in fp32 when the graph is narrowed, but for those that are made in here."""
        before, self._prefix = self._prefix, STAGE if allowed else FULL_PRECISION + STAGE
        try:
            yield
        finally:
            self._prefix = before

    def _name_of(self, operand: Any) -> str:
        if operand is None:
            return ""
        if isinstance(operand, Tensor):
            return operand.name
        return self.constant(np.array(operand, np.int64) if isinstance(operand, list) else operand).name


def as_int32(side: Side) -> Side:
    return side.cast(np.int32) if isinstance(side, Tensor) else side
