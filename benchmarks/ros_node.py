"""What the ROS 2 node adds to the bare API: python benchmarks/ros_node.py [--encoding nv12]

One pair at a time goes from this process to the node and back, and the same pair is then upscaled here. So the node's
time includes both trips through DDS, and this side's publishing and receiving.
"""

import os
import subprocess
import sys
import time

import cv2
import numpy as np
import rclpy
from common import run_script
from rclpy.node import Node
from sensor_msgs.msg import CameraInfo, Image

from twinsr.description import Size
from twinsr.ros.messages import ENCODINGS, blank_image, camera_info, pixels_of
from twinsr.ros.node import SIDES
from twinsr.runtime import StereoUpscaler
from twinsr.runtime.catalogue import DEFAULT_MODEL
from twinsr.runtime.rigs.stereo_rig import StereoRig, camera_matrix
from twinsr.runtime.sample import motorcycle

WARM_UP = 2
LOST_AFTER_SECONDS = 3.0


class Camera(Node):
    def __init__(self, rig: StereoRig, images: list[Image]) -> None:
        super().__init__("camera")
        assert rig.size
        self._heard: list[Image] = []
        self._images, self._sent = images, []
        for side, view, image in zip(SIDES, (rig.left, rig.right), images, strict=True):
            self._sent.append(
                (self.create_publisher(CameraInfo, f"{side}/camera_info", 5), camera_info(view, rig.size))
            )
            self._sent.append((self.create_publisher(Image, f"{side}/image_raw", 5), image))
            self.create_subscription(Image, f"upscaled/{side}/image_rect", self._heard.append, 5)

    def round_trip(self) -> float | None:
        """Seconds, or None if the pair was lost."""
        stamp, start = self.get_clock().now().to_msg(), time.perf_counter()
        self._heard.clear()
        for publisher, message in self._sent:
            message.header.stamp = stamp
            publisher.publish(message)
        while sum(image.header.stamp == stamp for image in self._heard) < 2:
            if time.perf_counter() > start + LOST_AFTER_SECONDS:
                return None
            rclpy.spin_once(self, timeout_sec=0.5)
        return time.perf_counter() - start


def main(model: str = DEFAULT_MODEL, size: str = "640x360", encoding: str = "rgb8", pairs: int = 20) -> None:
    os.environ.update(ROS_AUTOMATIC_DISCOVERY_RANGE="LOCALHOST", ROS_LOCALHOST_ONLY="1", ROS_DOMAIN_ID="101")
    frame = Size.parse(size)
    optics = camera_matrix(frame.width, frame.width, frame.width / 2, frame.height / 2), np.array([-0.1, 0.02, 0, 0, 0])
    rig = StereoRig.from_pose([optics] * 2, cv2.Rodrigues(np.full(3, 0.005))[0], np.array([-0.1, 0, 0]), frame)
    images = [blank_image(frame, encoding) for _ in SIDES]
    views = list(map(pixels_of, images))
    for view, picture in zip(views, motorcycle(), strict=True):
        grey = cv2.resize(picture[..., 1], view.shape[1::-1])
        view[:] = grey[..., None] if view.ndim == 3 else grey

    rclpy.init()
    camera, lost = Camera(rig, images), 0
    times: list[tuple[float, float]] = []
    node = subprocess.Popen([sys.executable, "-m", "twinsr", "ros", "--ros-args", "-p", f"model:={model}"])
    try:
        with StereoUpscaler(model, rig=rig, colour=ENCODINGS[encoding].colour) as upscale:
            while len(times) < WARM_UP + pairs and node.poll() is None:
                through_node = camera.round_trip()
                if through_node is None:
                    lost += bool(times)
                    continue
                start = time.perf_counter()
                upscale(*views)
                times.append((time.perf_counter() - start, through_node))
    finally:
        node.terminate()
        node.wait()
        rclpy.shutdown()
    bare, whole = 1000 * np.median(times[WARM_UP:], 0)
    print(f"bare API {bare:.1f} ms; through the node {whole:.1f} ms: {whole - bare:+.1f} ms, {whole / bare - 1:+.1%}")
    print(f"{lost} of {pairs + lost} pairs lost")


if __name__ == "__main__":
    run_script(main)
