import os
from xml.etree import ElementTree

import pytest

from twinsr.ros.transport import room_for_images

OLD, NEW = "FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE"


@pytest.mark.parametrize(
    ("settings", "variable", "transports"),
    [
        ({"ROS_DISTRO": "humble"}, OLD, ["memory", "network"]),
        ({"ROS_DISTRO": "humble", "ROS_LOCALHOST_ONLY": "1"}, OLD, ["memory"]),
        ({"ROS_DISTRO": "jazzy", "ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST"}, OLD, ["memory"]),
        ({"ROS_DISTRO": "kilted", "ROS_AUTOMATIC_DISCOVERY_RANGE": "SUBNET"}, NEW, ["memory", "network"]),
    ],
)
def test_the_profile_reaches_no_further_than_ros_would(settings, variable, transports, monkeypatch):
    monkeypatch.setattr(os, "environ", dict(settings))
    with room_for_images():
        assert [
            each.text for each in ElementTree.parse(os.environ[variable]).find(".//{*}userTransports")
        ] == transports
    assert os.environ == settings


def test_a_users_own_profile_is_left_alone(monkeypatch):
    monkeypatch.setattr(os, "environ", {OLD: "mine.xml"})
    with room_for_images():
        assert os.environ == {OLD: "mine.xml"}
