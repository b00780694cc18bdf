"""Which lens model a calibration's coefficients belong to. Four can be a pinhole's or a fisheye's."""

import numpy as np

from twinsr.errors import TwinsrError
from twinsr.runtime.rigs.fields import Fields
from twinsr.runtime.rigs.stated import Lens
from twinsr.runtime.rigs.stereo_rig import Optics

DISTORTION_COUNTS = (0, 4, 5, 8, 12, 14)
_MODELS: dict[str, Lens] = {
    **dict.fromkeys(("pinhole", "plumb_bob", "rational_polynomial", "radtan", "radial-tangential", "none"), "pinhole"),
    **dict.fromkeys(("fisheye", "equidistant", "equi", "kannala_brandt", "kannalabrandt8"), "fisheye"),
}
_LARGEST_TANGENTIAL, _USUAL_TANGENTIAL = 0.05, 0.01
_LEAST_FISHEYE_K1 = -0.2  # the orthographic projection, which squeezes most, has -1/6


def named_lens(fields: Fields) -> Lens | None:
    """Kalibr calls a fisheye 'pinhole' with 'equidistant' distortion, so either word for a fisheye decides."""
    found = set()
    for key in ("distortion_model", "camera_model"):
        if name := fields.text(key).lower():
            if name not in _MODELS:
                raise TwinsrError(
                    f"{fields.source} has {key} '{name}': calibrate as plumb_bob, rational_polynomial or equidistant"
                )
            found.add(_MODELS[name])
    if fields.has("fisheye_model"):
        found.add("fisheye" if fields.number("fisheye_model") else "pinhole")
    return "fisheye" if "fisheye" in found else next(iter(found), None)


def evident_lens(distortion: np.ndarray) -> Lens | None:
    """The model that the coefficients themselves leave, if they leave only one."""
    if len(distortion) != 4 or not distortion.any():
        return "pinhole"
    tangential = np.abs(distortion[2:]).max()
    if tangential > _LARGEST_TANGENTIAL:
        return "fisheye"
    return "pinhole" if tangential < _USUAL_TANGENTIAL and distortion[0] < _LEAST_FISHEYE_K1 else None


def shared_lens(distortions: list[np.ndarray]) -> Lens | None:
    """One tool calibrated both cameras, so what shows in one holds for the other."""
    evident = set(filter(None, map(evident_lens, distortions)))
    return evident.pop() if len(evident) == 1 else None


def optics_of(matrix: np.ndarray, distortion: np.ndarray, lens: Lens | None, source: str) -> Optics:
    if lens is None:
        raise TwinsrError(
            f"{source} does not say whether its four distortion coefficients are a fisheye's or a pinhole's: "
            "give --lens fisheye or --lens pinhole (in Python, Calibration(rig, lens=...))"
        )
    if lens == "pinhole":
        return Optics(matrix, distortion if len(distortion) else np.zeros(4))
    if distortion[4:].any():  # some drivers pad a fisheye's four with a zero
        raise TwinsrError(
            f"{source} has {len(distortion)} distortion coefficients, and a fisheye has 4: give --lens pinhole"
        )
    return Optics(matrix, distortion[:4] if len(distortion) else np.zeros(4), fisheye=True)
