"""The node in a process of its own, and a camera and a listener in this one, over real DDS on localhost."""

import os
import re
import signal
import subprocess
import sys
import time
from array import array
from contextlib import contextmanager
from xml.etree import ElementTree

import cv2
import numpy as np
import pytest
from helpers import ROOT, real_pair, refusal

from twinsr.description import Size
from twinsr.runtime import StereoUpscaler, TwinsrError
from twinsr.runtime.rigs.stereo_rig import StereoRig

rclpy = pytest.importorskip("rclpy")
from sensor_msgs.msg import CameraInfo, Image  # noqa: E402

from twinsr.ros.messages import camera_info, pixels_of  # noqa: E402
from twinsr.ros.parameters import Parameters  # noqa: E402

SIZE, SIDES = Size(96, 64), ("left", "right")
OPTICS = np.array([[100.0, 0, 47], [0, 101, 33], [0, 0, 1]]), np.array([-0.1, 0.02, 0, 0, 0])
TURN, SHIFT = cv2.Rodrigues(np.array([0.02, -0.01, 0.015]))[0], np.array([-0.12, 0.002, 0.001])
RIG = StereoRig.from_pose([OPTICS] * 2, TURN, SHIFT, SIZE)


def packed_422(rgb, luma_at):
    yuv, packed = cv2.cvtColor(rgb, cv2.COLOR_RGB2YUV), np.empty((*rgb.shape[:2], 2), np.uint8)
    packed[..., luma_at], packed[..., 1 - luma_at] = yuv[..., 0], yuv[:, ::2, 1:].reshape(len(rgb), -1)
    return packed


def nv12(rgb):
    yuv = cv2.cvtColor(rgb, cv2.COLOR_RGB2YUV)
    return np.vstack([yuv[..., 0], yuv[::2, ::2, 1:].reshape(len(rgb) // 2, -1)])


FORMS = {
    "rgb8": ("rgb", lambda rgb: rgb),
    "bgr8": ("bgr", lambda rgb: rgb[..., ::-1]),
    "mono8": ("grey", lambda rgb: rgb[..., 1]),
    "mono16": ("grey", lambda rgb: rgb[..., 1] * np.uint16(250)),
    "yuv422": ("uyvy", lambda rgb: packed_422(rgb, 1)),
    "yuv422_yuy2": ("yuyv", lambda rgb: packed_422(rgb, 0)),
    "nv12": ("nv12", nv12),
}


def message(pixels, encoding, nanoseconds=0, frame_id=""):
    """With padded rows, and big-endian."""
    rows = np.ascontiguousarray(pixels, pixels.dtype.newbyteorder(">")).reshape(len(pixels), -1).view(np.uint8)
    rows = np.pad(rows, ((0, 0), (0, 6)))
    image = Image(width=SIZE.width, height=SIZE.height, encoding=encoding, step=rows.shape[1], is_bigendian=1)
    image.data, image.header.frame_id = array("B", rows.tobytes()), frame_id
    image.header.stamp.sec, image.header.stamp.nanosec = divmod(nanoseconds, 10**9)
    return image


@pytest.fixture(scope="module", autouse=True)
def localhost_only(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ROS_AUTOMATIC_DISCOVERY_RANGE", "LOCALHOST")
        patch.setenv("ROS_LOCALHOST_ONLY", "1")  # Humble's way
        patch.delenv("ROS_STATIC_PEERS", raising=False)
        patch.setenv("ROS_DOMAIN_ID", str(1 + os.getpid() % 100))
        patch.setenv("ROS_HOME", str(tmp_path_factory.mktemp("ros")))
        yield


class Camera:
    def __init__(self, node, log, image_topic, qos):
        self.node, self._log, self.heard = node, log, {}
        self.images = [node.create_publisher(Image, f"{side}/{image_topic}", qos) for side in SIDES]
        self.infos = [node.create_publisher(CameraInfo, f"{side}/camera_info", 5) for side in SIDES]
        for side in SIDES:
            for kind, topic in ((Image, "image_rect"), (CameraInfo, "camera_info")):
                heard = self.heard[side, kind] = []
                node.create_subscription(kind, f"upscaled/{side}/{topic}", heard.append, 50)

    @property
    def log(self):
        return self._log.read_text()

    def reliability_of_readers(self, topic):
        return [each.qos_profile.reliability for each in self.node.get_subscriptions_info_by_topic(topic)]

    def until(self, condition, again=lambda: None):
        """Sensor data may be lost, so `again` sends it every half second."""
        start, sent = time.monotonic(), 0
        while not condition():
            assert time.monotonic() < start + 60, self.log
            if time.monotonic() > sent + 0.5:
                again()
                sent = time.monotonic()
            rclpy.spin_once(self.node, timeout_sec=0.02)

    def send(self, images, rig=RIG):
        for publisher, view in zip(self.infos, (rig.left, rig.right) if rig else (), strict=False):
            publisher.publish(camera_info(view, SIZE))
        for publisher, image in zip(self.images, images, strict=True):
            publisher.publish(image)

    def answer_to(self, images):
        """The node's (image, info) for each side, known by their headers."""

        def found():
            return [
                [
                    next((each for each in self.heard[side, kind] if each.header == sent.header), None)
                    for kind in (Image, CameraInfo)
                ]
                for side, sent in zip(SIDES, images, strict=True)
            ]

        self.until(lambda: all(map(all, found())), lambda: self.send(images))
        return found()


@contextmanager
def running(folder, *arguments, stop, image_topic="image_raw", qos=5):
    """The node is started as `ros2 run` starts it, and must end cleanly at the signal `stop`."""
    command = folder / "twinsr"
    command.write_text(f'#!/bin/sh\nexec "{sys.executable}" -m twinsr "$@"\n')
    command.chmod(0o755)
    start = [sys.executable, "-c", "import twinsr_ros; twinsr_ros.main()", "--ros-args", "-p", "report_seconds:=0.2"]
    with (folder / "log").open("w") as log:
        variables = os.environ | {"TWINSR": str(command)}
        process = subprocess.Popen([*start, *arguments], cwd=ROOT / "ros/twinsr_ros", env=variables, stderr=log)
    rclpy.init(signal_handler_options=rclpy.signals.SignalHandlerOptions.NO)
    try:
        camera = Camera(rclpy.create_node("camera"), folder / "log", image_topic, qos)
        yield camera
        process.send_signal(stop)
        process.send_signal(stop)  # as under ros2 launch
        assert process.wait(30) == 0 and "Traceback" not in camera.log, camera.log
    finally:
        process.kill()
        process.wait()
        rclpy.shutdown()


def check_depth(left, right, corner):
    """As stereo_image_proc finds it: from the right camera's Tx alone."""
    points = np.random.default_rng(0).uniform((-0.2, -0.1, 2), (0.2, 0.1, 4), (20, 3))
    seen = []
    for view, info, moved in ((RIG.left, left, points), (RIG.right, right, points @ TURN.T + SHIFT)):
        raw = cv2.projectPoints(moved, np.zeros(3), np.zeros(3), *OPTICS)[0]
        seen.append((view.rectify_points(raw) - corner + 0.5) * 2 - 0.5)
        assert not any(info.d) and list(info.r) == list(np.eye(3).ravel()) and info.p[2] == left.p[2]
    depth = -right.p[3] / (seen[0] - seen[1])[:, 0]
    found = np.column_stack([(seen[0] - left.p[[2, 6]]) / left.p[[0, 5]], np.ones(20)]) * depth[:, None]
    np.testing.assert_allclose(found, points @ RIG.left.rotation.T, atol=2e-3)


def test_every_encoding_comes_out_as_from_the_api_with_its_header(tmp_path):
    with running(tmp_path, stop=signal.SIGTERM) as camera:
        camera.until(lambda: "nothing on /left/image_raw, /right/image_raw, /left/camera_info" in camera.log)
        for second, (encoding, (colour, form)) in enumerate(FORMS.items()):
            views = list(map(form, real_pair(*SIZE)))
            sent = [message(view, encoding, second * 10**9 + 7, side) for view, side in zip(views, SIDES, strict=True)]
            answer = camera.answer_to(sent)
            with StereoUpscaler(rig=RIG, colour=colour) as upscale:
                for (image, info), expected in zip(answer, upscale(*views), strict=True):
                    assert (image.encoding, image.width, image.height) == (encoding, 192, 128)
                    assert (info.width, info.height, image.step * len(expected)) == (192, 128, expected.nbytes)
                    assert image.data.tobytes() == expected.tobytes() and not image.is_bigendian
        check_depth(answer[0][1], answer[1][1], (0, 0))
        reliable = [rclpy.qos.ReliabilityPolicy.RELIABLE]
        camera.until(lambda: camera.reliability_of_readers("left/image_raw") == reliable)

        grey = real_pair(*SIZE)[0][..., 0]
        camera.until(lambda: "debayer" in camera.log, lambda: camera.send([message(grey, "bayer_rggb8")] * 2))
        apart = [message(grey, "mono8", stamp) for stamp in (10, 11)]
        camera.until(lambda: "set approximate_sync" in camera.log, lambda: camera.send(apart))
        camera.answer_to([message(grey, "mono8", 99)] * 2)  # and it goes on


def test_a_region_of_remapped_unsynchronised_cameras_drops_stale_pairs(tmp_path):
    remapped = [word for side in SIDES for word in ("-r", f"{side}/image_raw:={side}/picture")]
    parameters = ["-p", "approximate_sync:=true", "-p", "region:=[16, 8, 64, 32]"]
    best_effort = rclpy.qos.qos_profile_sensor_data
    with running(
        tmp_path, *remapped, *parameters, stop=signal.SIGINT, image_topic="picture", qos=best_effort
    ) as camera:
        views = real_pair(*SIZE)

        def pair(frame):
            return [message(view, "rgb8", frame * 10**8 + side * 5 * 10**6) for side, view in enumerate(views)]

        (left, left_info), (_, right_info) = camera.answer_to(pair(0))
        assert (left.width, left.height) == (left_info.width, left_info.height) == (128, 64)
        check_depth(left_info, right_info, (16, 8))

        burst = list(map(pair, range(1, 40)))
        camera.until(
            lambda: re.search(r"p50 \d.* [1-9]\d* dropped, 0 failed", camera.log),
            lambda: [camera.send(images, rig=None) for images in burst],
        )
        camera.answer_to(pair(40))  # the newest is never the one dropped


def test_a_short_buffer_is_named():
    image = message(np.zeros((64, 96), np.uint8), "nv12")
    with pytest.raises(TwinsrError, match="needs 96 rows"):
        pixels_of(image)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--model edge-x4", "ROS parameters"),
        ("--ros-args -p", "check what follows --ros-args"),
        ("--ros-args -p model:=nothing", "nothing"),
        ("--ros-args -p queue_size:=0", "must be positive"),
        ("--ros-args -p queue_size:=many", "such as 1"),
        ("--ros-args -p region:=[1,2]", "four numbers"),
        ("--ros-args -p rig:=missing.yaml", "cannot read missing.yaml"),
    ],
)
def test_bad_parameters_get_one_line(arguments, cause, capsys):
    assert cause in refusal(capsys, "ros", *arguments.split())


def test_the_launch_file_has_the_nodes_parameters_and_defaults():
    launch = ElementTree.parse(ROOT / "ros/twinsr_ros/launch/stereo.launch.xml")
    defaults = {argument.get("name"): argument.get("default") for argument in launch.iter("arg")}
    for name in (parameter.get("name") for parameter in launch.iter("param")):
        assert defaults[name].strip("[]") == str(getattr(Parameters, name)).strip("()").lower()
