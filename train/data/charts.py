"""Generated flat pictures of what photographs seldom show: flat colours, text and smooth stripes."""

import string

import cv2
import numpy as np
from numpy.random import Generator

from twinsr.description import Size
from twinsr.optics import quantised

_LETTERS = list(string.ascii_letters + string.digits + " " * 10)
_FONTS = (cv2.FONT_HERSHEY_SIMPLEX, cv2.FONT_HERSHEY_DUPLEX, cv2.FONT_HERSHEY_COMPLEX)


def generate_chart(size: Size, random: Generator) -> np.ndarray:
    """A (1, H, W, 3) uint8 picture."""
    paper, ink = (random.uniform(-80, 335, random.choice((1, 3))).clip(0, 255) * np.ones(3) for _ in range(2))
    coverage = (_text, _text, _stripes, _stripes, _flat)[random.integers(5)](size, random)
    return quantised(paper + (ink - paper) * coverage[..., None])[None]


def _flat(size: Size, random: Generator) -> np.ndarray:
    return np.zeros((size.height, size.width))


def _stripes(size: Size, random: Generator) -> np.ndarray:
    """From 7 to 60 pixels apart; often upright or level."""
    angle = random.uniform(0, np.pi) if random.random() < 0.6 else random.integers(2) * np.pi / 2
    y, x = np.indices((size.height, size.width))
    period = np.exp(random.uniform(np.log(7), np.log(60)))
    return 0.5 + 0.5 * np.sin((x * np.cos(angle) + y * np.sin(angle)) * 2 * np.pi / period)


def _text(size: Size, random: Generator) -> np.ndarray:
    page, row = np.zeros((2 * size.height, 2 * size.width), np.uint8), 0
    while row < len(page):
        height = random.uniform(0.7, 3.0)
        row += round(36 * height)
        line, font = "".join(random.choice(_LETTERS, size.width // 5)), int(random.choice(_FONTS))
        cv2.putText(page, line, (0, row), font, height, (255,), round(height * random.uniform(1, 2.5)), cv2.LINE_AA)
    return cv2.resize(page, size, interpolation=cv2.INTER_AREA) / 255
