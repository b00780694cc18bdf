"""Kalibr's camera chains, and EuRoC's sensor files, which describe a camera in the same words."""

import re

import numpy as np

from twinsr.errors import TwinsrError
from twinsr.runtime.rigs.fields import Fields
from twinsr.runtime.rigs.lenses import DISTORTION_COUNTS, named_lens, optics_of
from twinsr.runtime.rigs.sides import second_is_left
from twinsr.runtime.rigs.stated import Stated
from twinsr.runtime.rigs.stereo_rig import Optics, StereoRig, camera_matrix


def chain_names(fields: Fields) -> list[str]:
    return sorted(
        name for name in fields.values if re.fullmatch(r"cam\d", name) and fields.section(name).has("intrinsics")
    )


def read_kalibr(fields: Fields, stated: Stated) -> list[StereoRig]:
    names = chain_names(fields)
    if len(names) != 2 or int(names[1][-1]) != int(names[0][-1]) + 1:
        raise TwinsrError(f"{fields.source} describes {', '.join(names)}: keep the two neighbours that are your pair")
    first, second = map(fields.section, names)
    return [_rig(first, second, second.matrix("T_cn_cnm1", rows=4, columns=4), stated)]


def read_euroc(first: Fields, second: Fields, stated: Stated) -> list[StereoRig]:
    to_body = [camera.matrix("T_BS", rows=4, columns=4) for camera in (first, second)]
    return [_rig(first, second, np.linalg.solve(to_body[1], to_body[0]), stated)]


def _rig(first: Fields, second: Fields, first_to_second: np.ndarray, stated: Stated) -> StereoRig:
    optics = [_optics(camera, stated) for camera in (first, second)]
    size, other_size = (camera.size("resolution") for camera in (first, second))
    if not size or size != other_size:
        raise TwinsrError(f"{first.source} and {second.source} need the same resolution: give one rig's cameras")
    rig = StereoRig.from_pose(optics, first_to_second[:3, :3], first_to_second[:3, 3], size)
    return rig.swapped() if second_is_left(first, second, stated, numbered=True) else rig


def _optics(camera: Fields, stated: Stated) -> Optics:
    lens = named_lens(camera)  # first, since the models that are refused have more intrinsics
    distortion = camera.numbers("distortion_coeffs", "distortion_coefficients", counts=DISTORTION_COUNTS)
    matrix = camera_matrix(*camera.numbers("intrinsics", counts=(4,)))
    return optics_of(matrix, distortion, stated.lens or lens, camera.source)
