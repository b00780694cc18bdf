"""How far each aligned tele pixel can be believed: not where the scene moved, was hidden, or was out of focus."""

import cv2
import numpy as np

_WINDOW = 1.0
_STRICTNESS = 10.0
_FLAT = 2.0


def trust(wide: np.ndarray, seen: np.ndarray, noise_energy: np.ndarray | float) -> np.ndarray:
    """0 to 1. `seen` is the tele as the wide camera would have seen it; both are RGB or grey floats.

    The mismatch that noise does not explain, over the local slope squared, is about the misalignment squared.
    """
    mismatch = np.maximum(local_energy(wide - seen) - noise_energy, 0)
    wide_slope, seen_slope = (_slope_energy(x) for x in (wide, seen))
    error = mismatch / (np.minimum(wide_slope, seen_slope) + _FLAT + noise_energy)
    aligned = 1 / (1 + _STRICTNESS * error)
    # A defocused tele has lost even the detail that the wide camera kept.
    sharpness = (seen_slope + 1 + 2 * noise_energy) / (wide_slope + 1)
    trusted = (aligned * np.clip(3 * sharpness - 1, 0, 1)).astype(np.float32)
    return cv2.GaussianBlur(trusted, (0, 0), _WINDOW)


def local_energy(difference: np.ndarray) -> np.ndarray:
    return cv2.GaussianBlur(np.square(grey_of(difference)), (0, 0), _WINDOW)


def grey_of(levels: np.ndarray) -> np.ndarray:
    return levels if levels.ndim == 2 else cv2.cvtColor(levels, cv2.COLOR_RGB2GRAY)


def _slope_energy(levels: np.ndarray) -> np.ndarray:
    grey = grey_of(levels)
    across, down = (cv2.Sobel(grey, -1, *order, ksize=1, scale=0.5) for order in ((1, 0), (0, 1)))
    return local_energy(across) + local_energy(down)
