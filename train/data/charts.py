"""Generated flat pictures of what photographs seldom show: flat colours, text, dots and smooth stripes."""

import string

import cv2
import numpy as np
from numpy.random import Generator

from twinsr.description import Size
from twinsr.optics import quantised

_LETTERS = list(string.ascii_letters + string.digits + " " * 10)
_FONTS = (cv2.FONT_HERSHEY_SIMPLEX, cv2.FONT_HERSHEY_DUPLEX, cv2.FONT_HERSHEY_COMPLEX)


def generate_chart(size: Size, random: Generator) -> np.ndarray:
    """A (1, H, W, 3) uint8 picture of text, of dots, or of one colour."""
    coverage = (_text, _text, _dots, _dots, _flat)[random.integers(5)](size, random)
    paper, ink = (random.uniform(-80, 335, random.choice((1, 3))).clip(0, 255) * np.ones(3) for _ in range(2))
    return quantised(paper + (ink - paper) * coverage[..., None])[None]


def generate_stripes(size: Size, random: Generator) -> np.ndarray:
    """The same of a sine wave, with 8 to 30 pixels between crests; often upright or level."""
    angle = random.uniform(0, np.pi) if random.random() < 0.5 else random.integers(2) * np.pi / 2
    y, x = np.indices((size.height, size.width))
    period = np.exp(random.uniform(np.log(8), np.log(30)))
    wave = np.sin((x * np.cos(angle) + y * np.sin(angle)) * 2 * np.pi / period)
    amplitude = 125 * random.random(random.choice((1, 3))) ** 0.4 * np.ones(3)  # strong ones are the hardest
    middle = 127.5 + (127.5 - amplitude) * random.uniform(-1, 1)
    return quantised(middle + amplitude * wave[..., None])[None]


def _flat(size: Size, random: Generator) -> np.ndarray:
    return np.zeros((size.height, size.width))


def _dots(size: Size, random: Generator) -> np.ndarray:
    """Such as a depth camera's projector casts. A network that has seen none takes them for noise."""
    side = int(random.integers(2, 6))
    centres = random.random((size.height, size.width)) < random.uniform(0.01, 0.1) / side**2
    return cv2.dilate(centres.astype(np.float32), np.ones((side, side), np.uint8))


def _text(size: Size, random: Generator) -> np.ndarray:
    page, row = np.zeros((2 * size.height, 2 * size.width), np.uint8), 0
    while row < len(page):
        height = random.uniform(0.7, 3.0)
        row += round(36 * height)
        line, font = "".join(random.choice(_LETTERS, size.width // 5)), int(random.choice(_FONTS))
        cv2.putText(page, line, (0, row), font, height, (255,), round(height * random.uniform(1, 2.5)), cv2.LINE_AA)
    return cv2.resize(page, size, interpolation=cv2.INTER_AREA) / 255
