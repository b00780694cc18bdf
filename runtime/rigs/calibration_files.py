"""Stereo rigs from OpenCV, ROS, KITTI, Middlebury and our own calibration files."""

import re
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from twinsr.description import Size, check_format
from twinsr.errors import TwinsrError
from twinsr.images import check_size
from twinsr.runtime.rigs.fields import Fields, read_fields
from twinsr.runtime.rigs.stereo_rig import RIG_FORMAT, StereoRig, View

_SUFFIXES = (".yml", ".yaml", ".json", ".xml", ".txt")
_DISTORTION_COUNTS = (0, 4, 5, 8, 12, 14)
_OPENCV_MATRIX = ("M{n}", "K{n}", "cameraMatrix{n}", "camera_matrix_{n}", "camera_matrix_{side}", "K_{side}", "CM{n}")
_OPENCV_DISTORTION = ("D{n}", "distCoeffs{n}", "dist_coeffs_{n}", "dist_coeffs_{side}", "D_{side}")


class Calibration:
    """What one or two files say. The rig itself can depend on the frames: KITTI's file describes four."""

    def __init__(self, paths: str | Path | Sequence[str | Path]) -> None:
        given = [Path(path) for path in ([paths] if isinstance(paths, (str, Path)) else paths)]
        files = [file for path in given for file in (_files_in(path) if path.is_dir() else [path])]
        self.name = " and ".join(map(str, given))
        if not 1 <= len(files) <= 2:
            raise TwinsrError(f"{self.name} holds {len(files)} calibration files: name the one or two of this camera")
        self._files = list(map(read_fields, files))
        self._rigs(Size(640, 480))  # whatever is wrong with the files, say so now

    def rig_for(self, frame: Size, mono: bool = False) -> StereoRig:
        rigs = self._rigs(frame)
        fitting = sorted((rig for rig in rigs if rig.fits(frame)), key=lambda rig: rig.mono != mono)
        if fitting:
            return fitting[0].sized(frame)
        sizes = " or ".join(dict.fromkeys(str(rig.size) for rig in rigs if rig.size))
        guess = "about {:.0f}x{:.0f}".format(*2 * rigs[0].left.matrix[:2, 2])
        raise TwinsrError(f"{self.name} is for {sizes or guess} frames, and these are {frame}: calibrate at this size")

    def _rigs(self, frame: Size) -> list[StereoRig]:
        merged = Fields({key: value for file in self._files for key, value in file.values.items()}, self.name)
        try:
            if merged.has("format_version"):
                check_format(int(merged.numbers("format_version", counts=(1,))[0]), RIG_FORMAT, Path(self.name))
                sides = [merged.values.get(side) for side in ("left", "right")]
                rigs = [_ros([Fields(side if isinstance(side, dict) else {}, self.name) for side in sides])]
            elif merged.has("projection_matrix", "P"):
                rigs = [_ros(self._files)]
            elif merged.has("P_rect_00", "P_rect_02", "P0"):
                rigs = _kitti(merged)
            else:
                rigs = [_middlebury(merged) if merged.has("cam0") else _opencv(merged, frame)]
        except cv2.error as error:
            raise TwinsrError(f"{self.name} describes no real pair of cameras: calibrate again") from error
        return [_checked(rig, self.name) for rig in rigs]


def _files_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("[!.]*") if path.suffix.lower() in _SUFFIXES)


def _checked(rig: StereoRig, name: str) -> StereoRig:
    for view in (rig.left, rig.right):
        focals = np.array([view.matrix.diagonal()[:2], view.projection.diagonal()[:2]])
        turns = np.allclose(view.rotation @ view.rotation.T, np.eye(3), atol=0.01)
        if not (turns and (focals > 0).all() and np.allclose(view.matrix[2], (0, 0, 1))):
            raise TwinsrError(f"{name} holds a matrix that is no camera's or no rotation: check for a transposed one")
    apart = rig.left.projection[:2, 3] - rig.right.projection[:2, 3]
    if apart[0] <= abs(apart[1]):
        raise TwinsrError(
            f"in {name} the second camera is not to the right of the first: calibrate them as left and right"
        )
    for size in filter(None, (rig.size, rig.rectified_size)):
        check_size(size, f"a frame of {name}")
    return rig


def _size(fields: Fields, *whole_names: str) -> Size | None:
    if fields.has(*whole_names):
        return Size(*map(int, fields.numbers(*whole_names, counts=(2,))))
    if fields.has("image_width", "width"):
        return Size(*(int(fields.numbers(f"image_{side}", side, counts=(1,))[0]) for side in ("width", "height")))
    return None


def _distortion(fields: Fields, *names: str) -> np.ndarray:
    found = fields.numbers(*names, counts=_DISTORTION_COUNTS)
    return found if len(found) else np.zeros(4)


def _ros(files: list[Fields]) -> StereoRig:
    if len(files) != 2:
        raise TwinsrError(f"{files[0].source} describes one camera: give the left and the right file to --rig")
    views = []
    for fields in files:
        model = str(fields.values.get("distortion_model") or "plumb_bob")
        distortion = _distortion(fields, "distortion_coefficients", "D")
        fisheye = bool(re.fullmatch("equidistant|fisheye", model)) and len(distortion) == 4
        if not fisheye and model not in ("plumb_bob", "rational_polynomial"):
            raise TwinsrError(
                f"{fields.source} has distortion '{model}': use plumb_bob, rational_polynomial or equidistant"
            )
        matrix, rotation = fields.matrix("camera_matrix", "K"), fields.matrix("rectification_matrix", "R")
        views.append(View(matrix, distortion, rotation, fields.matrix("projection_matrix", "P", columns=4), fisheye))
    if _size(files[0]) != _size(files[1]):
        raise TwinsrError(
            f"{files[0].source} and {files[1].source} are for different frame sizes: give one rig's files"
        )
    left, right = sorted(views, key=lambda view: -view.projection[0, 3])  # the files say which is which
    return StereoRig(left, right, _size(files[0]))


def _kitti(fields: Fields) -> list[StereoRig]:
    """Its grey and its colour pair, each for raw and for rectified frames."""
    rigs = []
    for numbers, mono in (((2, 3), False), ((0, 1), True)):
        if not fields.has(f"P_rect_0{numbers[0]}", f"P{numbers[0]}"):
            continue
        projections = [fields.matrix(f"P_rect_0{n}", f"P{n}", columns=4) for n in numbers]
        raw, rectified = (_size(fields, f"{kind}_0{numbers[0]}") for kind in ("S", "S_rect"))
        left, right = map(View.rectified, projections)
        rigs.append(StereoRig(left, right, rectified, mono=mono))
        if raw:
            left, right = (
                View(
                    fields.matrix(f"K_0{n}"), _distortion(fields, f"D_0{n}"), fields.matrix(f"R_rect_0{n}"), projection
                )
                for n, projection in zip(numbers, projections, strict=True)
            )
            rigs.append(StereoRig(left, right, raw, rectified, mono))
    return rigs


def _middlebury(fields: Fields) -> StereoRig:
    left, right = fields.matrix("cam0"), fields.matrix("cam1")
    shift = np.array([-fields.numbers("baseline", counts=(1,))[0], 0, 0])
    projections = np.column_stack([left, np.zeros(3)]), np.column_stack([right, right @ shift])
    return StereoRig(View.rectified(projections[0]), View.rectified(projections[1]), _size(fields))


def _opencv(fields: Fields, frame: Size) -> StereoRig:
    def names(patterns: tuple[str, ...], n: int) -> list[str]:
        return [pattern.format(n=n, side=("left", "right")[n - 1]) for pattern in patterns]

    optics = [
        (fields.matrix(*names(_OPENCV_MATRIX, n)), _distortion(fields, *names(_OPENCV_DISTORTION, n))) for n in (1, 2)
    ]
    size = _size(fields, "image_size", "imageSize", "size")
    if fields.has("R1") and fields.has("P1"):
        left, right = (View(*optics[n - 1], fields.matrix(f"R{n}"), fields.matrix(f"P{n}", columns=4)) for n in (1, 2))
    else:
        rotation = fields.numbers("R", counts=(9, 3))
        rotation = rotation.reshape(3, 3) if len(rotation) == 9 else cv2.Rodrigues(rotation)[0]
        made = StereoRig.from_pose(optics, rotation, fields.numbers("T", counts=(3,)), size or frame)
        left, right = made.left, made.right
    return StereoRig(left, right, size)
