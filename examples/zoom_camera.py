"""Continuous zoom from a wide + tele camera: learn the camera once, then crop its enlarged, fused frame.

python examples/zoom_camera.py wide.jpg tele.jpg lens.safetensors 1.6 zoomed.png
"""

import sys
from pathlib import Path

import cv2
import numpy as np

from twinsr.runtime import DualLensUpscaler


def zoomed(profile: DualLensUpscaler, wide: np.ndarray, tele: np.ndarray, zoom: float) -> np.ndarray:
    enlarged = profile(wide, tele)
    top, left = (round(side * (1 - 1 / zoom) / 2) for side in enlarged.shape[:2])
    return cv2.resize(
        enlarged[top : -top or None, left : -left or None], wide.shape[1::-1], interpolation=cv2.INTER_AREA
    )


def main(wide_file: str, tele_file: str, profile_file: str, zoom: str, output: str) -> None:
    wide, tele = (np.asarray(cv2.imread(file)) for file in (wide_file, tele_file))
    if not Path(profile_file).exists():
        DualLensUpscaler.adapt(wide, tele, scale=2, colour="bgr").save(profile_file)
    with DualLensUpscaler.load(profile_file, colour="bgr") as profile:
        cv2.imwrite(output, zoomed(profile, wide, tele, float(zoom)))


if __name__ == "__main__":
    main(*sys.argv[1:])
