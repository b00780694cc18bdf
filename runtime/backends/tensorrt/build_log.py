"""What TensorRT's verbose build log says about the engine. With no GPU to load it on, there is no other source."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass

_KERNEL = re.compile(
    r"^Name: (.+?), LayerType: (\w+), Inputs: (.*?), (?:Constants: (.*?), )?Outputs: (.*)$", re.MULTILINE
)
_TENSOR = re.compile(r"Name: (.+?), Dimensions: \[([\d,]*)\].*?Datatype: (\w+)")
_ACTIVATIONS = re.compile(r"Total Activation Memory: (\d+)")
_BYTES = {"Half": 2, "BFloat16": 2, "Int8": 1, "UInt8": 1, "Bool": 1, "Int64": 8}


@dataclass(frozen=True)
class Operand:
    shape: tuple[int, ...]
    datatype: str

    @property
    def bytes(self) -> int:
        return math.prod(self.shape) * _BYTES.get(self.datatype, 4)


@dataclass(frozen=True)
class Kernel:
    name: str
    kind: str
    inputs: list[Operand]
    constants: list[Operand]
    outputs: list[Operand]

    @property
    def is_fused_attention(self) -> bool:
        return "_mha_" in self.name


class BuildLog:
    """TensorRT-RTX lists its kernels in this form. With another wording, `kernels` is empty."""

    def __init__(self, messages: Iterable[str]) -> None:
        text = "\n".join(messages)
        self.kernels = [Kernel(name, kind, *map(_operands, rest)) for name, kind, *rest in _KERNEL.findall(text)]
        self.activation_bytes = max(map(int, _ACTIVATIONS.findall(text)), default=None)


def _operands(text: str) -> list[Operand]:
    """A tensor is listed once for each time the kernel's code names it, and is counted once."""
    by_name = {name: (sides, kind) for name, sides, kind in _TENSOR.findall(text)}
    return [Operand(tuple(map(int, filter(None, sides.split(",")))), kind) for sides, kind in by_name.values()]
