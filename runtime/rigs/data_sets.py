"""The calibrations that come with KITTI's and Middlebury's pictures."""

import numpy as np

from twinsr.runtime.rigs.fields import Fields
from twinsr.runtime.rigs.lenses import DISTORTION_COUNTS, optics_of
from twinsr.runtime.rigs.stated import Stated
from twinsr.runtime.rigs.stereo_rig import StereoRig, View


def read_kitti(fields: Fields, stated: Stated) -> list[StereoRig]:
    """Its grey and its colour pair, each for raw and for rectified frames."""
    rigs = []
    for numbers, mono in (((2, 3), False), ((0, 1), True)):
        if not fields.has(f"P_rect_0{numbers[0]}", f"P{numbers[0]}"):
            continue
        projections = {n: fields.matrix(f"P_rect_0{n}", f"P{n}", columns=4) for n in numbers}
        rectified_size = fields.size(f"S_rect_0{numbers[0]}")
        left, right = map(View.rectified, projections.values())
        rigs.append(StereoRig(left, right, rectified_size, mono=mono))
        if fields.has(f"S_0{numbers[0]}"):
            left, right = (_raw_view(fields, n, projections[n], stated) for n in numbers)
            rigs.append(StereoRig(left, right, fields.size(f"S_0{numbers[0]}"), rectified_size, mono))
    return rigs


def _raw_view(fields: Fields, n: int, projection: np.ndarray, stated: Stated) -> View:
    distortion = fields.numbers(f"D_0{n}", counts=DISTORTION_COUNTS)
    optics = optics_of(fields.matrix(f"K_0{n}"), distortion, stated.lens or "pinhole", fields.source)
    return View.through(optics, fields.matrix(f"R_rect_0{n}"), projection)


def read_middlebury(fields: Fields, stated: Stated) -> list[StereoRig]:
    left, right = fields.matrix("cam0"), fields.matrix("cam1")
    shift = np.array([-fields.number("baseline"), 0, 0])
    projections = np.column_stack([left, np.zeros(3)]), np.column_stack([right, right @ shift])
    return [StereoRig(View.rectified(projections[0]), View.rectified(projections[1]), fields.size())]
