"""A stereo camera's calibration, from files or from memory, and the rig that it gives for a frame."""

import logging
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

import cv2
import numpy as np

from twinsr.description import Size, check_size
from twinsr.errors import TwinsrError
from twinsr.runtime.rigs.fields import Fields, read_fields
from twinsr.runtime.rigs.formats import calibrations_in, read_rigs
from twinsr.runtime.rigs.sides import STATE_SIDES
from twinsr.runtime.rigs.stated import LeftCamera, Lens, Stated
from twinsr.runtime.rigs.stereo_rig import StereoRig

log = logging.getLogger(__name__)

_STATE_SIZE = "--rig-size (in Python, Calibration(rig, size=...))"
_FURTHEST_OFF_CENTRE = 0.05
"""Of the frame's side. A calibration for 1280x800 is 0.056 off on 1280x720 frames."""


class Calibration:
    """What a calibration says. The rig itself can depend on the frames: a ZED's file describes each of its modes."""

    name: str
    _records: list[Fields]
    _stated: Stated
    _rigs: list[StereoRig]

    def __init__(
        self,
        rig: Any,
        *,
        lens: Lens | None = None,
        left_camera: LeftCamera | None = None,
        size: str | tuple[int, int] | None = None,
    ) -> None:
        """Whatever is wrong with the calibration is raised now.

        Args:
            rig: A file, a folder, a dict of what a file would hold, or a pair of files, dicts or ROS CameraInfo.
            lens: 'pinhole' or 'fisheye', where the calibration does not say.
            left_camera: 'first' or 'second', where it does not say.
            size: The frame size that was calibrated, where it gives none or several.
        """
        if lens not in (None, *get_args(Lens)) or left_camera not in (None, *get_args(LeftCamera)):
            raise TwinsrError("lens must be 'pinhole' or 'fisheye', and left_camera 'first' or 'second'")
        stated_size = Size.parse(size) if isinstance(size, str) else Size(*size) if size else None
        self._stated = Stated(lens, left_camera, stated_size)
        if isinstance(rig, Calibration):
            if self._stated != Stated():
                raise TwinsrError("this Calibration is already read: give lens, left_camera and size with its files")
            vars(self).update(vars(rig))
            return
        parts = list(rig) if isinstance(rig, Sequence) and not isinstance(rig, str) else [rig]
        places = [f"rig[{index}]" for index in range(len(parts))] if len(parts) > 1 else ["the rig"]
        self._records = [record for part, place in zip(parts, places, strict=False) for record in _records(part, place)]
        self.name = " and ".join(record.source for record in self._records)
        self._rigs = self._read(self._stated)

    @property
    def size(self) -> Size | None:
        """The frame size that was calibrated; None if it states none, or several."""
        sizes = {rig.size for rig in self._rigs}
        return sizes.pop() if len(sizes) == 1 else None

    def rig_for(self, frame: Size, mono: bool = False) -> StereoRig:
        """`mono` chooses the grey pair of a device that has two."""
        rigs = self._rigs
        sizes = {rig.size for rig in rigs}
        if None in sizes and frame not in sizes:
            self._check_centred(frame)
            rigs = self._read(replace(self._stated, size=frame))
        rigs = sorted(rigs, key=lambda rig: rig.mono != mono)
        by_factor = {factor: rig for rig in reversed(rigs) if (factor := rig.binning_for(frame))}
        if 1 in by_factor:
            return by_factor[1]
        if not by_factor:
            raise TwinsrError(
                f"{self.name} is for {_sizes(rigs)} frames, and these are {frame}, which no binning gives: "
                "calibrate at this size"
            )
        if len(by_factor) > 1:
            raise TwinsrError(
                f"{frame} frames could be reduced from {_sizes(list(by_factor.values()))} in {self.name}: "
                f"give the camera's mode with {_STATE_SIZE}"
            )
        factor, rig = by_factor.popitem()
        log.info("%s is for %s frames, so these of %s are taken as binned by %d", self.name, rig.size, frame, factor)
        return rig.binned(factor)

    def _read(self, stated: Stated) -> list[StereoRig]:
        if stated.size:
            check_size(stated.size, f"a frame of {self.name}")
        try:
            rigs = read_rigs(self._records, stated)
        except (cv2.error, np.linalg.LinAlgError, OverflowError) as error:
            raise TwinsrError(f"{self.name} describes no real pair of cameras: calibrate again") from error
        for rig in rigs:
            _check(rig, self.name)
        if not stated.size:
            return rigs
        chosen = [rig.sized(stated.size) for rig in rigs if rig.size in (None, stated.size)]
        if not chosen:
            raise TwinsrError(f"{self.name} is for {_sizes(rigs)} frames, not {stated.size}: leave out --rig-size")
        return chosen

    def _check_centred(self, frame: Size) -> None:
        """Where a file has no size, only its principal points can show that it is for another."""
        rig = self._rigs[0]
        centre = (rig.left.matrix[:2, 2] + rig.right.matrix[:2, 2]) / 2 + 0.5
        if np.abs(centre / frame - 0.5).max() > _FURTHEST_OFF_CENTRE:
            raise TwinsrError(
                f"{self.name} states no size, but seems to be for about {2 * centre[0]:.0f}x{2 * centre[1]:.0f} "
                f"frames, and these are {frame}: give the size that was calibrated with {_STATE_SIZE}"
            )


def _records(part: Any, place: str) -> list[Fields]:
    if isinstance(part, (str, os.PathLike)):
        path = Path(part)
        return calibrations_in(path) if path.is_dir() else [read_fields(path)]
    return [Fields(part.to_record() if isinstance(part, StereoRig) else part, place)]


def _sizes(rigs: list[StereoRig]) -> str:
    return " or ".join(dict.fromkeys(str(rig.size) for rig in rigs))


def _check(rig: StereoRig, name: str) -> None:
    for size in filter(None, (rig.size, rig.rectified_size)):
        check_size(Size(*(max(side, 0) for side in size)), f"a frame of {name}")
    for view in (rig.left, rig.right):
        focals = np.array([view.matrix.diagonal()[:2], view.projection.diagonal()[:2]])
        turns = np.allclose(view.rotation @ view.rotation.T, np.eye(3), atol=0.01)
        finite = np.isfinite(view.projection).all()
        if not (turns and finite and (focals > 0).all() and np.allclose(view.matrix[2], (0, 0, 1))):
            raise TwinsrError(f"{name} holds a matrix that is no camera's or no rotation: check for a transposed one")
    across, down = rig.left.projection[:2, 3] - rig.right.projection[:2, 3]
    if abs(across) <= abs(down):
        raise TwinsrError(f"in {name} the cameras are not side by side: mount and calibrate them as left and right")
    if across < 0:
        raise TwinsrError(
            f"in {name} the right camera is not to the right of the left one: give the left one's frames first, and "
            f"name it with {STATE_SIDES.format('first or second')}"
        )
