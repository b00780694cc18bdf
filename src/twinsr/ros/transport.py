"""Room for large images in Fast DDS, ROS's default middleware.

It sends through 512 kB of shared memory, so a larger image overwrites itself unless the reader keeps up. Best-effort
readers then lose it, and reliable ones ask for it again.
"""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_FAST_DDS_2, _FAST_DDS_3 = "FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE"
_SEGMENT_BYTES = 32 << 20
_PROFILE = """<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>memory</transport_id><type>SHM</type><segment_size>{segment_bytes}</segment_size>
    </transport_descriptor>
    <transport_descriptor><transport_id>network</transport_id><type>UDPv4</type></transport_descriptor>
  </transport_descriptors>
  <participant profile_name="twinsr" is_default_profile="true">
    <rtps>
      <userTransports><transport_id>memory</transport_id>{network}</userTransports>
      <useBuiltinTransports>false</useBuiltinTransports>
    </rtps>
  </participant>
</profiles>
"""


@contextmanager
def room_for_images() -> Iterator[None]:
    """For a node that is made inside the block. A user's own Fast DDS settings are left alone."""
    configured = any(map(os.environ.get, (_FAST_DDS_2, _FAST_DDS_3, "FASTDDS_BUILTIN_TRANSPORTS")))
    if configured or any(Path().glob("DEFAULT_FAST*_PROFILES.xml")):
        yield
        return
    # Where discovery is confined, ROS adds a transport that keeps to it, and ours would not.
    distro = os.environ.get("ROS_DISTRO")
    discovery = None if distro == "humble" else os.environ.get("ROS_AUTOMATIC_DISCOVERY_RANGE")
    confined = os.environ.get("ROS_LOCALHOST_ONLY") == "1" or discovery not in (None, "", "SUBNET", "SYSTEM_DEFAULT")
    network = "" if confined else "<transport_id>network</transport_id>"
    with tempfile.NamedTemporaryFile("w", suffix=".xml") as profile:
        profile.write(_PROFILE.format(segment_bytes=_SEGMENT_BYTES, network=network))
        profile.flush()
        variable = _FAST_DDS_2 if distro in ("humble", "iron", "jazzy") else _FAST_DDS_3
        os.environ[variable] = profile.name
        try:
            yield
        finally:
            del os.environ[variable]
