"""Ways to make a network's input from full-size views."""

from collections.abc import Callable
from typing import Literal

import cv2
import numpy as np
from numpy.random import Generator

from twinsr.optics import blur_and_sample, centred_taps, gaussian_kernel, jpeg_compressed, quantised
from twinsr.resize import reduce_bicubic

Degradation = Literal["bicubic", "given", "track3", "camera", "lens"]

BORDER = 12
"""Full-size pixels at each edge of a crop that a degradation may spoil. A multiple of every scale."""

_GAMMA = 2.2


def degrade(kind: Degradation, views: np.ndarray, scale: int, random: Generator) -> tuple[np.ndarray, np.ndarray]:
    """(input, truth) from (views, H, W, 3) uint8. The truth changes where the two cameras are made to differ."""
    if kind == "camera":
        views = _mismatched(views, scale, random)
    return np.stack(_REDUCERS[kind](views, scale, random)), views


def _bicubic(views: np.ndarray, scale: int, random: Generator) -> list[np.ndarray]:
    return [reduce_bicubic(view, scale) for view in views]


def _track3(views: np.ndarray, scale: int, random: Generator) -> list[np.ndarray]:
    """Blur, reduction, noise and JPEG, in NTIRE's order. The challenge's strengths are unpublished: these are ours."""
    kernel = _random_kernel(random, 1, 0.1 * scale, 0.55 * scale)
    noise, quality = random.uniform(1, 15), int(random.integers(30, 96))
    reduced = [reduce_bicubic(quantised(blur_and_sample(view, kernel, 1)), scale) for view in views]
    return [jpeg_compressed(quantised(view + noise * _noise(view, random)), quality) for view in reduced]


def _lens(views: np.ndarray, scale: int, random: Generator) -> list[np.ndarray]:
    """An unknown wide camera: any blur, and sometimes noise or JPEG."""
    kernel = _random_kernel(random, scale, 0.2 * scale, 0.9 * scale)
    noise = random.uniform(0, 6) * (random.random() < 0.3)
    quality = int(random.integers(60, 96)) * (random.random() < 0.3)
    sampled = [blur_and_sample(view, kernel, scale) for view in views]
    noisy = [quantised(view + noise * _noise(view, random) if noise else view) for view in sampled]
    return [jpeg_compressed(view, quality) if quality else view for view in noisy]


def _camera(views: np.ndarray, scale: int, random: Generator) -> list[np.ndarray]:
    """Optics, sensor noise in linear light, then a camera's processing. One in eight is left clean."""
    if random.random() < 1 / 8:
        return _bicubic(views, scale, random)
    softness = random.uniform(0.3, 0.55) * scale
    shot = np.exp(random.uniform(np.log(2e-5), np.log(2e-3)))
    grain = random.uniform(0.3, 0.8)
    sharpening = random.uniform(0, 1.5) * (softness / scale - 0.25)  # a camera sharpens to make up for its own blur
    quality = int(random.integers(65, 98)) * (random.random() < 0.4)
    frames = []
    for view in views:
        kernel = _random_kernel(random, scale, softness * 0.9, softness * 1.1)  # no two lenses focus alike
        # Blur in linear light would brighten fine texture, and outputs must keep their input's brightness.
        light = (blur_and_sample(view, kernel, scale).clip(0) / 255) ** np.float32(_GAMMA)
        noise = _noise(light, random)
        noise = cv2.GaussianBlur(0.7 * noise + 0.7 * noise[..., 1:2], (3, 3), grain)  # demosaicing spreads it
        light = light + noise * np.sqrt(shot * (light.clip(0) + 0.01), dtype=np.float32)
        levels = 255 * light.clip(0, 1) ** np.float32(1 / _GAMMA)
        frame = quantised(levels + sharpening * (levels - cv2.GaussianBlur(levels, (5, 5), 1.0)))
        frames.append(jpeg_compressed(frame, quality) if quality else frame)
    return frames


def _mismatched(views: np.ndarray, scale: int, random: Generator) -> np.ndarray:
    """One camera a little higher than the other, with its own exposure and white balance."""
    views, which = views.copy(), random.integers(len(views))
    rows = round(random.normal(0, 0.4 * scale))  # whole full-size rows, so that the truth is not resampled
    gains = random.uniform(0.92, 1.08) * random.uniform(0.97, 1.03, 3)
    source_rows = (np.arange(views.shape[1]) + rows).clip(0, views.shape[1] - 1)
    views[which] = cv2.transform(views[which, source_rows], np.diag(gains))
    return views


def _random_kernel(random: Generator, scale: int, narrowest: float, widest: float) -> np.ndarray:
    first = random.uniform(narrowest, widest)
    second = first if random.random() < 0.5 else random.uniform(narrowest, widest)
    taps = centred_taps(max(scale, round(2.7 * max(first, second))), scale)
    return gaussian_kernel(taps, (first**2, second**2), random.uniform(0, np.pi))


def _noise(like: np.ndarray, random: Generator) -> np.ndarray:
    return random.standard_normal(like.shape, np.float32)


_REDUCERS: dict[str, Callable[[np.ndarray, int, Generator], list[np.ndarray]]] = {
    "bicubic": _bicubic,
    "track3": _track3,
    "camera": _camera,
    "lens": _lens,
}
