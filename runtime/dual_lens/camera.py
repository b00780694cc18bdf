"""The wide camera as the tele sees it: a blur, noise and JPEG compression, all measured from the overlap."""

import io
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from operator import itemgetter
from typing import Any

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.random import Generator
from PIL import Image

from twinsr.optics import blur_and_sample, centred_taps, gaussian_kernel, jpeg_compressed, quantised

_KERNEL_SAMPLES = 12_000
_SMOOTH_CHANGE, _TAP_CHANGE = 0.003, 0.07
"""How far a kernel is expected to lie from a Gaussian: in broad shape, and tap by tap as a share of the tap."""
_JPEG_QUALITIES = range(20, 97)
_JPEG_BLOCKS = 3000
_SEARCH_STEPS = 400
_FINEST_SHARE_OF_NOISE = 0.5  # at least; demosaicing smooths it


@dataclass(frozen=True)
class Camera:
    scale: int
    kernel: np.ndarray
    """On the output's grid."""
    noise: float = 0.0
    """Standard deviation in grey levels, before any compression."""
    jpeg_quality: int | None = None

    @classmethod
    def typical(cls, scale: int) -> "Camera":
        return cls(scale, gaussian_kernel(centred_taps(2 * scale + 2, scale), ((scale / 2) ** 2,) * 2))

    def blurred(self, sharp: np.ndarray) -> np.ndarray:
        """What the camera's optics alone make of a picture on the output's grid, as floats."""
        return blur_and_sample(sharp, self.kernel, self.scale)

    def developed(self, blurred: np.ndarray, random: Generator | None = None) -> np.ndarray:
        """The uint8 RGB frame that comes of that; with no noise, unless given `random`."""
        if random and self.noise:
            blurred = blurred + self.noise * random.standard_normal(blurred.shape, np.float32)
        frame = quantised(blurred)
        return jpeg_compressed(frame, self.jpeg_quality) if self.jpeg_quality else frame

    @property
    def blur(self) -> float:
        """The sigma, in output pixels, of the Gaussian that passes as much of the wide frame's middle frequencies."""
        offsets, frequency = np.arange(len(self.kernel)) - (len(self.kernel) - 1) / 2, 0.4 * np.pi / self.scale
        passed = (self.kernel.sum(0) + self.kernel.sum(1)) / 2 @ np.cos(frequency * offsets)
        return float(np.sqrt(-2 * np.log(np.clip(passed, 0.05, 1))) / frequency)

    def to_record(self) -> dict[str, Any]:
        return {**vars(self), "kernel": self.kernel.astype(float).round(6).tolist()}

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "Camera":
        return cls(**{**record, "kernel": np.array(record["kernel"], np.float32)})


def mean_camera(cameras: list[Camera], weights: list[float]) -> Camera:
    kernel = np.average([camera.kernel for camera in cameras], 0, weights).astype(np.float32)
    noise = float(np.average([camera.noise for camera in cameras], weights=weights))
    return Camera(cameras[0].scale, kernel, noise, cameras[int(np.argmax(weights))].jpeg_quality)


def fit_kernel(sharp: np.ndarray, seen: np.ndarray, weight: np.ndarray, camera: Camera) -> np.ndarray:
    """The kernel that best turns grey `sharp` into grey `seen`, by weighted least squares.

    It is centred, since any shift belongs to the flow, and is pulled towards the best Gaussian, which decides what
    the scene's edges leave open. Its small irregularities matter: undoing a blur magnifies what they let through.
    """
    scale, taps = camera.scale, len(camera.kernel)
    detail = cv2.blur(np.abs(seen - cv2.blur(seen, (5, 5))), (3, 3))
    usefulness = (weight * detail).ravel()
    count = min(_KERNEL_SAMPLES, usefulness.size // 2)
    rows, columns = np.unravel_index(np.argpartition(usefulness, -count)[-count:], seen.shape)
    padded = np.pad(sharp, (taps - scale) // 2, "symmetric")
    windows = sliding_window_view(padded, (taps, taps))[rows * scale, columns * scale].reshape(count, -1)
    means, root = windows.mean(1), np.sqrt(weight[rows, columns])
    design = (windows - means[:, None]) * root[:, None]
    target = (seen[rows, columns] - means) * root
    gram, moment = (design.T @ design).astype(float), (design.T @ target).astype(float)

    def gaussian(shape: np.ndarray) -> np.ndarray:
        variances = np.exp(shape[:2].clip(-4, 2)) * scale**2 / 4
        return gaussian_kernel(taps, tuple(variances), shape[2]).ravel().astype(float)

    def misfit(kernel: np.ndarray) -> float:
        return float(kernel @ gram @ kernel - 2 * moment @ kernel + target @ target)

    start = np.array([(0, 0, 0), (0.5, 0, 0), (0, 0.5, 0), (-0.3, 0.3, 0.8)])
    prior = gaussian(nelder_mead(lambda shape: misfit(gaussian(shape)), start, tolerance=0.01))
    # Changes from it fade with distance, and keep its sum and its centre.
    y, x = (np.mgrid[:taps, :taps].reshape(2, -1) - (taps - 1) / 2) / scale
    fade = _SMOOTH_CHANGE * np.exp(-(x**2 + y**2) / 4) / scale**2
    covariance = np.outer(fade, fade) * np.exp(-((x[:, None] - x) ** 2 + (y[:, None] - y) ** 2) / 0.5)
    if not camera.jpeg_quality:  # compression removes the fine detail that would tell of single taps
        covariance += np.diag(np.square(_TAP_CHANGE * prior))
    kept = np.stack([np.ones_like(x), x, y])
    covariance -= covariance @ kept.T @ np.linalg.solve(kept @ covariance @ kept.T, kept @ covariance)
    error_variance = max(misfit(prior) / count, 1e-3) * np.eye(taps**2)
    change = np.linalg.solve(covariance @ gram + error_variance, covariance @ (moment - gram @ prior))
    return (prior + change).reshape(taps, taps).astype(np.float32)


def nelder_mead(cost: Callable[[np.ndarray], float], simplex: np.ndarray, tolerance: float) -> np.ndarray:
    """A point of least cost, searched for until the simplex is within `tolerance` of its best corner."""

    def corner(point: np.ndarray) -> tuple[float, np.ndarray]:
        return cost(point), point

    corners = list(map(corner, simplex))
    for _ in range(_SEARCH_STEPS):
        corners.sort(key=itemgetter(0))
        (best_cost, best), (worst_cost, worst) = corners[0], corners[-1]
        if max(np.abs(point - best).max() for _, point in corners) <= tolerance:
            break
        centre = np.mean([point for _, point in corners[:-1]], 0)
        away = centre - worst
        reflected = corner(centre + away)
        if reflected[0] < best_cost:
            corners[-1] = min(reflected, corner(centre + 2 * away), key=itemgetter(0))
        elif reflected[0] < corners[-2][0]:
            corners[-1] = reflected
        else:
            contracted = corner(centre + away / 2 if reflected[0] < worst_cost else centre - away / 2)
            if contracted[0] < min(reflected[0], worst_cost):
                corners[-1] = contracted
            else:
                corners[1:] = [corner((point + best) / 2) for _, point in corners[1:]]
    return min(corners, key=itemgetter(0))[1]


def fit_noise(blurred: np.ndarray, wide: np.ndarray, usable: np.ndarray, camera: Camera) -> float:
    """What the flattest parts of the wide frame hold beyond the blurred tele, its rounding and its compression."""

    def fine_energy(difference: np.ndarray) -> np.ndarray:
        return np.square(difference - cv2.blur(difference, (3, 3))).mean(2) * 9 / 8

    def finest_energy(difference: np.ndarray) -> np.ndarray:
        curvature = np.array([1, -2, 1], np.float32) / 6**0.5
        return np.square(cv2.sepFilter2D(difference, -1, curvature, curvature)).mean(2)

    texture = cv2.blur(fine_energy(blurred), (5, 5))
    flat = usable & (texture <= np.quantile(texture[usable], 0.2)) & (blurred.min(2) > 8) & (blurred.max(2) < 247)
    if flat.sum() < 50:
        return 0.0
    differences = wide - blurred, camera.developed(blurred) - blurred

    def unexplained(energy: Callable[[np.ndarray], np.ndarray]) -> float:
        seen, explained = (np.quantile(cv2.blur(energy(each), (7, 7))[flat], 0.3) for each in differences)
        return float(np.sqrt(max(seen - explained, 0)))

    if camera.jpeg_quality:
        return unexplained(fine_energy)
    # What differs between the views has been through the blur, and a sensor's noise has not.
    return min(unexplained(fine_energy), unexplained(finest_energy) / _FINEST_SHARE_OF_NOISE)


def find_jpeg_quality(picture: np.ndarray) -> int | None:
    """The quality that a picture was compressed at, even if it was saved again losslessly.

    JPEG leaves each 8x8 block's DCT coefficients on multiples of a table of steps.
    """
    luma = cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)
    rows, columns = luma.shape[0] // 8, luma.shape[1] // 8
    blocks = luma[: rows * 8, : columns * 8].reshape(rows, 8, columns, 8).swapaxes(1, 2).reshape(-1, 8, 8)
    basis = cv2.dct(np.eye(8, dtype=np.float32), flags=cv2.DCT_ROWS)
    coefficients = basis.T @ blocks[:: len(blocks) // _JPEG_BLOCKS + 1].astype(np.float32) @ basis
    coefficients = coefficients.reshape(-1, 64)[:, 1:]

    def fit(quality: int) -> float:
        steps = _luma_steps(quality)[1:]
        multiples = (coefficients / steps)[(np.abs(coefficients) > steps / 2) & (steps > 2)]
        return float(np.cos(2 * np.pi * multiples).sum() / (len(multiples) + 50))

    best = max(_JPEG_QUALITIES, key=fit)
    return best if fit(best) > 0.45 else None


@cache
def _luma_steps(quality: int) -> np.ndarray:
    file = io.BytesIO()
    Image.new("L", (8, 8)).save(file, "JPEG", quality=quality)
    return np.array(Image.open(file).quantization[0], np.float32)  # type: ignore[attr-defined]
