"""A ZED camera's factory calibration, SN<serial>.conf. It describes each of the camera's modes."""

import cv2
import numpy as np

from twinsr.description import Size
from twinsr.runtime.rigs.fields import Fields
from twinsr.runtime.rigs.lenses import optics_of
from twinsr.runtime.rigs.stated import Stated
from twinsr.runtime.rigs.stereo_rig import Optics, StereoRig, camera_matrix

_MODES = {
    "4K": Size(3840, 2160),
    "QHDPLUS": Size(3200, 1800),
    "2K": Size(2208, 1242),
    "FHD1200": Size(1920, 1200),
    "FHD": Size(1920, 1080),
    "HD": Size(1280, 720),
    "SVGA": Size(960, 600),
    "VGA": Size(672, 376),
}
ZED_NAMES = tuple(f"LEFT_CAM_{mode}" for mode in _MODES)


def read_zed(fields: Fields, stated: Stated) -> list[StereoRig]:
    """Lengths are in millimetres in the file, and in metres in the rigs."""
    stereo, rigs = fields.section("STEREO"), []
    for mode, size in _MODES.items():
        if fields.has(f"LEFT_CAM_{mode}"):
            optics = [_optics(fields, side, mode, stated) for side in ("LEFT", "RIGHT")]
            turn = np.array([stereo.number(f"{axis}_{mode}") for axis in ("RX", "CV", "RZ")])
            down, forward = (stereo.number(f"{axis}_{mode}", axis, default=0) for axis in ("TY", "TZ"))
            shift = np.array([-stereo.number("Baseline"), down, forward]) / 1000
            rigs.append(StereoRig.from_pose(optics, cv2.Rodrigues(turn)[0], shift, size))
    return rigs


def _optics(fields: Fields, side: str, mode: str, stated: Stated) -> Optics:
    camera = fields.section(f"{side}_CAM_{mode}")
    matrix = camera_matrix(*map(camera.number, ("fx", "fy", "cx", "cy")))
    # Newer files add a finer model for all modes. The ZED Mini's is a fisheye's: k1 to k4, with no tangential terms.
    terms = fields.section(f"{side}_DISTO") if fields.has(f"{side}_DISTO") else camera
    fisheye = terms.has("k4") and not terms.has("p1")
    names = ("k3", "k4") if fisheye else ("p1", "p2", "k3", "k4", "k5", "k6")
    distortion = np.array([*map(terms.number, ("k1", "k2")), *(terms.number(name, default=0) for name in names)])
    return optics_of(matrix, distortion, stated.lens or ("fisheye" if fisheye else "pinhole"), camera.source)
