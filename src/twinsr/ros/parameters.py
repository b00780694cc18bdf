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
            kind = type(field.default)
            # We check the types, since ROS would refuse 5 for 5.0.
            descriptor = ParameterDescriptor(read_only=True, dynamic_typing=True)
            value: Any = node.declare_parameter(field.name, field.default, descriptor).value
            if kind is tuple and isinstance(value, Iterable):
                value = tuple(value)
            if kind is float and type(value) is int:
                value = float(value)
            if type(value) is not kind or (kind is tuple and any(type(item) is not int for item in value)):
                example = list(field.default) if isinstance(field.default, tuple) else field.default
                raise TwinsrError(f"the parameter {field.name} is {value!r}: give a value such as {example!r}")
            values[field.name] = value
        return cls(**values)
