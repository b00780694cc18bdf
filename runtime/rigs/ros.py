"""ROS's camera_info, from its calibrator's files, an echoed topic or messages; and our own file, which holds two."""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np

from twinsr.description import Size, check_format
from twinsr.errors import TwinsrError
from twinsr.runtime.rigs.fields import Fields
from twinsr.runtime.rigs.lenses import DISTORTION_COUNTS, named_lens, optics_of, shared_lens
from twinsr.runtime.rigs.sides import STATE_SIDES, second_is_left
from twinsr.runtime.rigs.stated import Stated
from twinsr.runtime.rigs.stereo_rig import RIG_FORMAT, StereoRig, View

log = logging.getLogger(__name__)

_CALIBRATOR_NAME = "narrow_stereo/"


def read_twinsr(fields: Fields, stated: Stated) -> list[StereoRig]:
    check_format(int(fields.number("format_version", default=RIG_FORMAT)), RIG_FORMAT, Path(fields.source))
    return read_ros(fields.section("left"), fields.section("right"), stated)


def read_ros(first: Fields, second: Fields, stated: Stated) -> list[StereoRig]:
    cameras = [first, second]
    distortions = [camera.numbers("distortion_coefficients", "D", counts=DISTORTION_COUNTS) for camera in cameras]
    views = []
    for camera, distortion in zip(cameras, distortions, strict=True):
        matrix = camera.matrix("camera_matrix", "K")
        if not matrix.any():
            raise TwinsrError(f"{camera.source} is of an uncalibrated camera, as its K is zero: calibrate the pair")
        optics = optics_of(
            matrix, distortion, stated.lens or named_lens(camera) or shared_lens(distortions), camera.source
        )
        rotation, projection = (
            camera.matrix("rectification_matrix", "R"),
            camera.matrix("projection_matrix", "P", columns=4),
        )
        views.append(View.through(optics, rotation, projection))
    corners, sizes = zip(*map(_window, cameras), strict=True)
    if sizes[0] != sizes[1]:
        raise TwinsrError(f"{first.source} and {second.source} are for different frame sizes: give one rig's files")
    views = [_cropped(view, corner, corners[0][1]) for view, corner in zip(views, corners, strict=True)]
    return [_left_first(StereoRig(views[0], views[1], sizes[0]), first, second, stated)]


def _window(camera: Fields) -> tuple[tuple[float, float], Size | None]:
    """The corner and size of the part of the sensor that is read."""
    roi = camera.section("roi")
    size = roi.size()
    if size and any(size):
        return (roi.number("x_offset"), roi.number("y_offset")), size
    return (0, 0), camera.size()


def _cropped(view: View, corner: tuple[float, float], rectified_top: float) -> View:
    raw, rectified = (np.array([[1, 0, -corner[0]], [0, 1, -top], [0, 0, 1]]) for top in (corner[1], rectified_top))
    return replace(view, matrix=raw @ view.matrix, projection=rectified @ view.projection)


def _left_first(rig: StereoRig, first: Fields, second: Fields, stated: Stated) -> StereoRig:
    """By ROS's rule the left camera's Tx is 0 and the right one's negative. Drivers break it, so names come first."""
    both = f"{first.source} and {second.source}"
    offsets = np.array([view.projection[:2, 3] for view in (rig.left, rig.right)])
    if not offsets.any():
        raise TwinsrError(f"{both} give no baseline, as Tx is 0 in both: calibrate the cameras as a stereo pair")
    swap = second_is_left(first, second, stated)
    if swap is None:
        if offsets[:, 0].min() >= 0 and offsets[:, 0].any():
            raise TwinsrError(
                f"{both} do not name their sides, and drivers give a positive Tx to either: call them left and right, "
                f"or give {STATE_SIDES.format('first or second')}"
            )
        swap = offsets[0, 0] < offsets[1, 0]
    rig = rig.swapped() if swap else rig
    # The calibrator's sign is measured: there, a positive Tx means that the cameras are plugged in the wrong way round.
    if rig.baseline >= 0 or first.text("camera_name").startswith(_CALIBRATOR_NAME):
        return rig
    log.warning("Tx in %s puts the right camera on the left; going by their sides, its sign is turned", both)
    left, right = (replace(view, projection=view.projection * (1, 1, 1, -1)) for view in (rig.left, rig.right))
    return replace(rig, left=left, right=right)
