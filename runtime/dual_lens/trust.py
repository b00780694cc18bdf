"""How far each aligned tele pixel can be believed: not where the scene moved, was hidden, or was out of focus."""

import cv2
import numpy as np

_WINDOW = 1.0
_HALF_TRUSTED, _MOST_FORGIVEN = 0.07, 0.15  # in wide pixels squared
_FLAT, _EDGE = 2.0, 20.0  # slopes, in grey levels squared


def trust(wide: np.ndarray, seen: np.ndarray, noise_energy: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """0 to 1 where `inside` is 1. `seen` is the tele as the wide camera would have seen it, and both are RGB floats.

    The mismatch that noise does not explain, over the local slope squared, is about the misalignment squared.
    """
    mismatch = np.maximum(local_energy(wide - seen) - noise_energy, 0)
    wide_slope, seen_slope = (_slope_energy(x) for x in (wide, seen))
    error = mismatch / (np.minimum(wide_slope, seen_slope) + _FLAT + noise_energy)
    # A phone's processing differs between its cameras everywhere. What even the best-aligned edges show is forgiven.
    edges = error[::2, ::2][(inside * wide_slope)[::2, ::2] > _EDGE]
    usual = min(float(np.quantile(edges, 0.3)), _MOST_FORGIVEN) if edges.size else 0.0
    aligned = 1 / (1 + np.maximum(error - usual, 0) / (_HALF_TRUSTED + 2 * usual))
    # A defocused tele has lost even the detail that the wide camera kept.
    sharpness = (seen_slope + 1 + 2 * noise_energy) / (wide_slope + 1)
    trusted = (aligned * np.clip(3 * sharpness - 1, 0, 1)).astype(np.float32)
    return inside * cv2.GaussianBlur(trusted, (0, 0), _WINDOW)


def local_energy(difference: np.ndarray) -> np.ndarray:
    return cv2.GaussianBlur(np.square(grey_of(difference)), (0, 0), _WINDOW)


def grey_of(levels: np.ndarray) -> np.ndarray:
    return levels if levels.ndim == 2 else cv2.cvtColor(levels, cv2.COLOR_RGB2GRAY)


def _slope_energy(levels: np.ndarray) -> np.ndarray:
    grey = grey_of(levels)
    across, down = (cv2.Sobel(grey, -1, *order, ksize=1, scale=0.5) for order in ((1, 0), (0, 1)))
    return local_energy(across) + local_energy(down)
