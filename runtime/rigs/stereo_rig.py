"""A calibrated stereo camera."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from twinsr.description import Size
from twinsr.files import atomic_write
from twinsr.resize import rescaling

RIG_FORMAT = 1


class Optics(NamedTuple):
    """One camera on its own."""

    matrix: np.ndarray
    distortion: np.ndarray
    fisheye: bool = False


def camera_matrix(focal_across: float, focal_down: float, across: float, down: float) -> np.ndarray:
    return np.array([[focal_across, 0, across], [0, focal_down, down], [0, 0, 1]])


@dataclass(frozen=True)
class View:
    """One camera, in OpenCV's and ROS's terms."""

    matrix: np.ndarray
    distortion: np.ndarray
    rotation: np.ndarray
    """From the camera's frame to the rectified one."""
    projection: np.ndarray
    """3x4, from the left rectified frame to this view's rectified pixels."""
    fisheye: bool = False

    @classmethod
    def rectified(cls, projection: np.ndarray) -> "View":
        return cls(projection[:, :3], np.zeros(5), np.eye(3), projection)

    @classmethod
    def through(cls, optics: Optics, rotation: np.ndarray, projection: np.ndarray) -> "View":
        return cls(optics.matrix, optics.distortion, rotation, projection, optics.fisheye)

    @property
    def is_rectified(self) -> bool:
        plain = not (self.fisheye or self.distortion.any()) and np.array_equal(self.rotation, np.eye(3))
        return plain and np.array_equal(self.matrix, self.projection[:, :3])

    @property
    def distortion_model(self) -> str:
        """ROS's name for it."""
        if self.fisheye:
            return "equidistant"
        return "rational_polynomial" if len(self.distortion.ravel()) > 5 else "plumb_bob"

    def rectify_points(self, points: np.ndarray) -> np.ndarray:
        """(N, 2) pixels of a raw frame to those of the rectified one."""
        pixels, optics = points.reshape(-1, 1, 2).astype(float), (self.matrix, self.distortion)
        undistort = cv2.fisheye.undistortPoints if self.fisheye else cv2.undistortPoints
        return undistort(pixels, *optics, R=self.rotation, P=self.projection[:, :3]).reshape(-1, 2)


@dataclass(frozen=True)
class StereoRig:
    left: View
    right: View
    size: Size | None
    """Of a raw frame. Some formats do not say."""
    rectified_size: Size | None = None
    """If it differs."""
    mono: bool = False
    """Whether it is the grey pair of a device that also has a colour one."""

    @classmethod
    def from_pose(
        cls, optics: Sequence[tuple], rotation: np.ndarray, translation: np.ndarray, size: Size
    ) -> "StereoRig":
        """From each camera's `Optics`, and the pose that takes the left one's points to the right's."""
        left, right = (Optics(*camera) for camera in optics)
        # A fisheye's view is chosen as if it had no distortion, and so keeps the detail of the frame's middle.
        # cv2.fisheye's own choice shrinks that to fit the rim, and fails on lenses that see 180 degrees.
        bends = [np.zeros(4) if camera.fisheye else camera.distortion for camera in (left, right)]
        left_turn, right_turn, *projections = cv2.stereoRectify(
            left.matrix, bends[0], right.matrix, bends[1], size, rotation, translation.reshape(3, 1), alpha=0
        )[:4]
        return cls(View.through(left, left_turn, projections[0]), View.through(right, right_turn, projections[1]), size)

    def binning_for(self, frame: Size) -> int | None:
        """The whole factor that reduces this rig's frames to `frame`, if there is one."""
        factor = self.size.width // frame.width if self.size else 0
        return factor if (frame.width * factor, frame.height * factor) == self.size else None

    def binned(self, factor: int) -> "StereoRig":
        reduce = rescaling(1 / factor, 1 / factor)
        left, right = (
            replace(view, matrix=reduce @ view.matrix, projection=reduce @ view.projection)
            for view in (self.left, self.right)
        )
        size, rectified_size = (
            size and Size(max(size.width // factor, 1), max(size.height // factor, 1))
            for size in (self.size, self.rectified_size)
        )
        return StereoRig(left, right, size, rectified_size, self.mono)

    def swapped(self) -> "StereoRig":
        """The same cameras with their sides exchanged."""
        return replace(self, left=self.right, right=self.left).from_left()

    def from_left(self) -> "StereoRig":
        """The same rig with its origin in the left camera, as ROS requires. KITTI's and some drivers' is elsewhere."""
        origin = np.linalg.lstsq(self.left.projection[:, :3], -self.left.projection[:, 3], rcond=None)[0]
        left, right = (view.projection.copy() for view in (self.left, self.right))
        left[:, 3], right[:, 3] = 0, right @ (*origin, 1)
        return replace(self, left=replace(self.left, projection=left), right=replace(self.right, projection=right))

    @property
    def baseline(self) -> float:
        """In the calibration's unit of length."""
        return float((self.left.projection[0, 3] - self.right.projection[0, 3]) / self.left.projection[0, 0])

    @property
    def disparity_to_depth(self) -> np.ndarray:
        """OpenCV's Q, for `reprojectImageTo3D` on the rectified views."""
        (focal, _, across), (_, focal_down, down) = self.left.projection[:2, :3]
        aspect, shift = focal / focal_down, self.right.projection[0, 2] - across
        last_row = np.array([0, 0, 1, shift]) / self.baseline
        return np.array([[1, 0, 0, -across], [0, aspect, 0, -down * aspect], [0, 0, 0, focal], last_row])

    def rectify(self, frames: list[np.ndarray]) -> list[np.ndarray]:
        return [
            np.atleast_3d(cv2.remap(frame, *maps, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)).reshape(
                *maps[0].shape[:2], *frame.shape[2:]
            )
            if maps
            else frame
            for frame, maps in zip(frames, self._maps, strict=True)
        ]

    def enlarged(self, scale: int) -> "StereoRig":
        """The rig of the rectified frames once they are upscaled. Depth from it is as metric as from this one."""
        left, right = (View.rectified(rescaling(scale, scale) @ view.projection) for view in (self.left, self.right))
        size = self.rectified_size or self.size
        return StereoRig(left, right, size and Size(size.width * scale, size.height * scale))

    def sized(self, frame: Size) -> "StereoRig":
        return replace(self, size=frame)

    def to_record(self) -> dict[str, Any]:
        """With ROS's names for each view's matrices."""
        assert self.size
        views = {
            side: {
                "width": self.size.width,
                "height": self.size.height,
                "distortion_model": view.distortion_model,
                **{key: value.ravel().tolist() for key, value in zip("KDRP", vars(view).values(), strict=False)},
            }
            for side, view in (("left", self.left), ("right", self.right))
        }
        return {"format_version": RIG_FORMAT, **views, "Q": self.disparity_to_depth.ravel().tolist()}

    def save(self, path: Path, **notes: object) -> None:
        with atomic_write(path) as aside:
            aside.write_text(json.dumps(self.to_record() | notes, indent=1))

    @cached_property
    def _maps(self) -> list[tuple[np.ndarray, np.ndarray] | None]:
        size = self.rectified_size or self.size
        assert size
        return [
            None
            if view.is_rectified and size == self.size
            else (cv2.fisheye if view.fisheye else cv2).initUndistortRectifyMap(
                view.matrix, view.distortion, view.rotation, view.projection[:, :3], size, cv2.CV_32FC1
            )
            for view in (self.left, self.right)
        ]
