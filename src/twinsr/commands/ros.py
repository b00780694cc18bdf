"""usage: twinsr ros [--ros-args -p NAME:=VALUE -r TOPIC:=OTHER ...]

A ROS 2 node that rectifies and upscales a stereo camera.

subscribes  left/image_raw, left/camera_info, and the same for right
publishes   upscaled/left/image_rect, upscaled/left/camera_info, and the same for right

model             a shipped name, or an .onnx or .engine file
region            [x, y, width, height] of the rectified left view, to upscale only that part
queue_size        how many pairs may wait before the oldest is dropped (1)
approximate_sync  pair stamps that differ by up to approximate_sync_tolerance_seconds (false; 0.017)
rig               a calibration file or folder, to use instead of camera_info
bits              how many bits of mono16 are in use
backend, device   as for twinsr stereo
report_seconds    how often rates and latency are logged (5)"""

from contextlib import suppress

from twinsr.errors import TwinsrError, first_line
from twinsr.ros.stopping import Stop, stop_requests
from twinsr.ros.transport import room_for_images

_SPIN_SECONDS = 0.1
"""Python handles a signal only between two of the executor's waits."""


def main(arguments: list[str]) -> None:
    if {"-h", "--help"} & set(arguments):
        print(__doc__)
        return
    if arguments and arguments[0] != "--ros-args":
        raise TwinsrError("the node's options are ROS parameters: write, say, twinsr ros --ros-args -p model:=edge-x4")
    with stop_requests() as stop, suppress(KeyboardInterrupt), room_for_images():
        _spin(arguments, stop)


def _spin(arguments: list[str], stop: Stop) -> None:
    try:
        from rclpy.context import Context
        from rclpy.executors import SingleThreadedExecutor

        from twinsr.ros.node import StereoNode
    except ImportError as error:
        raise TwinsrError(
            f"the node needs ROS 2 ({first_line(error)}): source /opt/ros/DISTRO/setup.bash, and install twinsr with "
            "the Python that ROS uses"
        ) from error
    context = Context()  # unlike rclpy.init, it leaves the signals to us
    try:
        context.init(["twinsr", *arguments])
    except RuntimeError as error:
        raise TwinsrError(f"ROS cannot start ({first_line(error)}): check what follows --ros-args") from error
    try:
        node, executor = StereoNode(context), SingleThreadedExecutor(context=context)
        executor.add_node(node)
        try:
            while not stop.requested:
                executor.spin_once(_SPIN_SECONDS)
        finally:
            executor.shutdown(timeout_sec=0)
            node.close()
    finally:
        context.try_shutdown()
