"""What a camera does to a scene: blur, sampling, noise and compression. Pixel centres stay aligned throughout."""

import cv2
import numpy as np


def gaussian_kernel(taps: int, variances: tuple[float, float], angle: float = 0.0) -> np.ndarray:
    """A rotated Gaussian, centred in a square. Variances are in pixels squared."""
    y, x = np.mgrid[:taps, :taps] - (taps - 1) / 2
    along, across = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
    kernel = np.exp(-(along**2 / variances[0] + across**2 / variances[1]) / 2)
    return (kernel / kernel.sum()).astype(np.float32)


def centred_taps(reach: int, scale: int) -> int:
    """A kernel side that centres on a block of `scale` pixels: even for an even scale."""
    return 2 * reach + 2 - scale % 2


def blur_and_sample(image: np.ndarray, kernel: np.ndarray, scale: int) -> np.ndarray:
    """One float32 pixel for each block of `scale` pixels, with the kernel's middle on the block's."""
    anchor = (len(kernel) - scale) // 2
    blurred = cv2.filter2D(image.astype(np.float32), -1, kernel, anchor=(anchor, anchor), borderType=cv2.BORDER_REFLECT)
    return np.ascontiguousarray(blurred[::scale, ::scale])


def quantised(levels: np.ndarray) -> np.ndarray:
    """Float grey levels, rounded and clipped to uint8."""
    return np.clip(levels + 0.5, 0, 255).astype(np.uint8)


def jpeg_compressed(rgb: np.ndarray, quality: int) -> np.ndarray:
    encoded = cv2.imencode(".jpg", cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR), (cv2.IMWRITE_JPEG_QUALITY, quality))[1]
    return cv2.cvtColor(np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR)), cv2.COLOR_BGR2RGB)
