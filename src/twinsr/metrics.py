"""PSNR and SSIM as the papers measure them: whole pictures, with no border cut."""

import math

import cv2
import numpy as np

PSNR_CEILING = 100.0
"""Reported for identical pictures, since JSON has no infinity."""
SSIM_WINDOW = 7
_LUMA = np.array([65.738, 129.057, 25.064]) / 256


def psnr(picture: np.ndarray, truth: np.ndarray, peak: float = 255.0) -> float:
    error = cv2.norm(picture, truth, cv2.NORM_L2SQR) / truth.size
    return min(10 * math.log10(peak**2 / error), PSNR_CEILING) if error else PSNR_CEILING


def ssim(picture: np.ndarray, truth: np.ndarray) -> float:
    """scikit-image's default on uint8: a 7x7 uniform window, sample covariance, the mean of the channels."""
    count, edge = SSIM_WINDOW**2, SSIM_WINDOW // 2

    def window_sum(values: np.ndarray) -> np.ndarray:
        return cv2.boxFilter(values, -1, (SSIM_WINDOW, SSIM_WINDOW), normalize=False)[edge:-edge, edge:-edge]

    # Centred on 128, the sums of 8-bit values and of their squares are exact in float32.
    a, b = picture.astype(np.float32) - 128, truth.astype(np.float32) - 128
    sum_a, sum_b = window_sum(a), window_sum(b)
    variances = (window_sum(a * a + b * b) - (sum_a * sum_a + sum_b * sum_b) / count) / (count - 1)
    covariance = (window_sum(a * b) - sum_a * sum_b / count) / (count - 1)
    return _similarity(sum_a / count + 128, sum_b / count + 128, variances, covariance)


def luma_scores(picture: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    """ZeDuSR's protocol: PSNR, and SSIM with an 11x11 Gaussian window, on luma."""
    a, b = picture @ _LUMA, truth @ _LUMA

    def window_mean(values: np.ndarray) -> np.ndarray:
        return cv2.GaussianBlur(values, (11, 11), 1.5)[5:-5, 5:-5]

    mean_a, mean_b = window_mean(a), window_mean(b)
    variances = window_mean(a * a + b * b) - mean_a * mean_a - mean_b * mean_b
    return {"psnr": psnr(a, b), "ssim": _similarity(mean_a, mean_b, variances, window_mean(a * b) - mean_a * mean_b)}


def _similarity(mean_a: np.ndarray, mean_b: np.ndarray, variances: np.ndarray, covariance: np.ndarray) -> float:
    """SSIM from each window's statistics. `variances` is the sum of the two."""
    c1, c2 = (0.01 * 255) ** 2, (0.03 * 255) ** 2
    similarity = (2 * mean_a * mean_b + c1) * (2 * covariance + c2)
    return float(np.mean(similarity / ((mean_a * mean_a + mean_b * mean_b + c1) * (variances + c2)), dtype=np.float64))
