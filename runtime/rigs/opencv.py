"""What OpenCV's stereo calibration saves, under the names that its samples and tutorials use."""

from dataclasses import replace

import cv2
import numpy as np

from twinsr.description import Size
from twinsr.runtime.rigs.fields import Fields
from twinsr.runtime.rigs.lenses import DISTORTION_COUNTS, named_lens, optics_of, shared_lens
from twinsr.runtime.rigs.stated import Lens, Stated
from twinsr.runtime.rigs.stereo_rig import StereoRig, View


def _both(*patterns: str) -> list[list[str]]:
    return [[pattern.format(n=n, side=side) for pattern in patterns] for n, side in ((1, "left"), (2, "right"))]


_MATRICES = _both("M{n}", "K{n}", "cameraMatrix{n}", "camera_matrix_{n}", "camera_matrix_{side}", "K_{side}", "CM{n}")
_DISTORTIONS = _both("D{n}", "distCoeffs{n}", "dist_coeffs_{n}", "dist_coeffs_{side}", "D_{side}", "D_{side}_FE")
OPENCV_NAMES = (*(name for names in _MATRICES + _DISTORTIONS for name in names), "R", "T", "R1", "R2", "P1", "P2")


def read_opencv(fields: Fields, stated: Stated) -> list[StereoRig]:
    matrices = [fields.matrix(*names) for names in _MATRICES]
    distortions = [fields.numbers(*names, counts=DISTORTION_COUNTS) for names in _DISTORTIONS]
    size = fields.size("image_size", "imageSize", "size") or stated.size
    rectifies = fields.has("R1") and fields.has("P1")
    lens = stated.lens or ("fisheye" if fields.has("D_left_FE") else named_lens(fields)) or shared_lens(distortions)
    if not lens and rectifies and fields.has("R") and fields.has("T"):
        # With no size yet, the file is only being checked: it is read again for the first frame.
        lens = _lens_that_rectified(fields, matrices, distortions, size) if size else "pinhole"
    optics = [optics_of(*camera, lens, fields.source) for camera in zip(matrices, distortions, strict=True)]
    if rectifies:
        left, right = (
            View.through(optics[n - 1], fields.matrix(f"R{n}"), fields.matrix(f"P{n}", columns=4)) for n in (1, 2)
        )
        return [StereoRig(left, right, size)]
    return [replace(StereoRig.from_pose(optics, *_pose(fields), size or Size(640, 480)), size=size)]


def _pose(fields: Fields) -> tuple[np.ndarray, np.ndarray]:
    rotation = fields.numbers("R", counts=(9, 3))
    rotation = rotation.reshape(3, 3) if len(rotation) == 9 else cv2.Rodrigues(rotation)[0]
    return rotation, fields.matrix("T", columns=1)


def _lens_that_rectified(
    fields: Fields, matrices: list[np.ndarray], distortions: list[np.ndarray], size: Size
) -> Lens | None:
    """Each model's `stereoRectify` chooses another focal length, so the file's own shows which was called."""
    arguments = (matrices[0], distortions[0], matrices[1], distortions[1], size, *_pose(fields))
    projections: dict[Lens, list[np.ndarray]] = {
        "pinhole": [cv2.stereoRectify(*arguments, alpha=alpha)[2] for alpha in (0, 1)],
        "fisheye": [cv2.fisheye.stereoRectify(*arguments, 0, balance=balance)[2] for balance in (0, 0.5, 1)],
    }
    focal = fields.matrix("P1", columns=4)[0, 0]
    matching = [lens for lens, made in projections.items() if np.isclose(np.array(made)[:, 0, 0], focal, 1e-5).any()]
    return matching[0] if len(matching) == 1 else None
