"""A subscription with sensor-data QoS that is as reliable as its publishers allow."""

from collections.abc import Callable
from copy import copy
from typing import Any

from rclpy.node import Node
from rclpy.qos import ReliabilityPolicy, qos_profile_sensor_data

_CHECK_SECONDS = 0.25


class MatchedSubscription:
    """A best-effort reader loses an image to one lost fragment; a reliable one cannot hear a best-effort camera."""

    def __init__(self, node: Node, kind: type, topic: str, callback: Callable[[Any], None]) -> None:
        self._node, self._kind, self._topic, self._callback = node, kind, topic, callback
        self._qos = copy(qos_profile_sensor_data)
        self._subscription = node.create_subscription(kind, topic, callback, self._qos)
        node.create_timer(_CHECK_SECONDS, self._match)

    def _match(self) -> None:
        offered = {each.qos_profile.reliability for each in self._node.get_publishers_info_by_topic(self._topic)}
        wanted = (
            ReliabilityPolicy.RELIABLE if offered == {ReliabilityPolicy.RELIABLE} else ReliabilityPolicy.BEST_EFFORT
        )
        if wanted != self._qos.reliability:
            self._qos.reliability = wanted
            self._node.destroy_subscription(self._subscription)
            self._subscription = self._node.create_subscription(self._kind, self._topic, self._callback, self._qos)
