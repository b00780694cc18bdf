"""The node's parameters. They are read once, at the start."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Any

from rcl_interfaces.msg import ParameterDescriptor
from rclpy.node import Node

from twinsr.errors import TwinsrError
from twinsr.runtime.catalogue import DEFAULT_MODEL, model_path


@dataclass(frozen=True)
class Parameters:
    """ROS has no None, so '' and 0 mean that a value is not given."""

    model: str = DEFAULT_MODEL
    backend: str = "auto"
    device: str = "auto"
    region: tuple[int, ...] = (0, 0, 0, 0)
    bits: int = 0
    rig: str = ""
    queue_size: int = 1
    approximate_sync: bool = False
    approximate_sync_tolerance_seconds: float = 0.017
    report_seconds: float = 5.0

    def __post_init__(self) -> None:
        model_path(self.model)
        if len(self.region) != 4:
            raise TwinsrError("region has four numbers: write [x, y, width, height]")
        times = (self.report_seconds, self.approximate_sync_tolerance_seconds)
        if self.queue_size < 1 or not all(0 < seconds < math.inf for seconds in times):
            raise TwinsrError("queue_size, report_seconds and approximate_sync_tolerance_seconds must be positive")

    @classmethod
    def declared_on(cls, node: Node) -> "Parameters":
        values: dict[str, Any] = {}
        for field in fields(cls):
            default: Any = field.default
            # We check the types ourselves, since ROS would refuse 5 for 5.0.
            descriptor = ParameterDescriptor(read_only=True, dynamic_typing=True)
            values[field.name] = _like(
                default, node.declare_parameter(field.name, default, descriptor).value, field.name
            )
        return cls(**values)


def _like(default: Any, value: Any, name: str) -> Any:
    if isinstance(default, tuple):
        if isinstance(value, Iterable) and all(type(item) is int for item in value):
            return tuple(value)
        default = list(default)
    elif type(value) is type(default) or (type(default), type(value)) == (float, int):
        return value
    raise TwinsrError(f"the parameter {name} is {value!r}: give a value such as {default!r}")
