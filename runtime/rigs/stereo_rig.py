"""A calibrated stereo camera."""

import json
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np

from twinsr.description import Size
from twinsr.files import atomic_write
from twinsr.resize import rescaling

RIG_FORMAT = 1
_CENTRAL = (0.35, 0.65)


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

    @property
    def is_rectified(self) -> bool:
        plain = not (self.fisheye or self.distortion.any()) and np.array_equal(self.rotation, np.eye(3))
        return plain and np.array_equal(self.matrix, self.projection[:, :3])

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
        cls, optics: list[tuple[np.ndarray, np.ndarray]], rotation: np.ndarray, translation: np.ndarray, size: Size
    ) -> "StereoRig":
        """From each camera's (matrix, distortion), and the pose that takes the left one's points to the right's."""
        found = cv2.stereoRectify(*optics[0], *optics[1], size, rotation, translation.reshape(3, 1), alpha=0)
        return cls(View(*optics[0], found[0], found[2]), View(*optics[1], found[1], found[3]), size)

    def fits(self, frame: Size) -> bool:
        """Where the file has no size, the principal points must lie near the frame's middle."""
        centres = np.array([view.matrix[:2, 2] for view in (self.left, self.right)]) / frame
        return self.size == frame if self.size else bool(((centres > _CENTRAL[0]) & (centres < _CENTRAL[1])).all())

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

    def save(self, path: Path, **notes: object) -> None:
        """JSON, with ROS's names for each view's matrices."""
        assert self.size
        views = {
            side: {
                "width": self.size.width,
                "height": self.size.height,
                "distortion_model": "equidistant" if view.fisheye else "plumb_bob",
                **{key: value.ravel().tolist() for key, value in zip("KDRP", vars(view).values(), strict=False)},
            }
            for side, view in (("left", self.left), ("right", self.right))
        }
        record = {"format_version": RIG_FORMAT, **views, "Q": self.disparity_to_depth.ravel().tolist(), **notes}
        with atomic_write(path) as aside:
            aside.write_text(json.dumps(record, indent=1))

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
