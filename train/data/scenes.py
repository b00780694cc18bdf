"""Generated stereo scenes: textured shapes on slanted planes, with true occlusion and sub-pixel disparity."""

from collections.abc import Iterator
from functools import cache

import cv2
import numpy as np
from numpy.random import Generator

from twinsr.description import Size
from twinsr.optics import quantised
from twinsr.runtime.sample import photographs

CREDIT = "Generated scenes are textured with public-domain and CC0 photographs from scikit-image."
_TILE = 300
_OVERSAMPLING = 2
_FRACTION_BITS = 4


def generate_scene(size: Size, random: Generator) -> np.ndarray:
    """A (2, H, W, 3) uint8 pair."""
    width, height = size.width * _OVERSAMPLING, size.height * _OVERSAMPLING
    labels = np.zeros((2, height, width), np.int32)
    # Disparity is a + b * x + c * y on each plane. Nearer planes are painted later.
    planes = [_plane(random, depth, width, height) for depth in np.sort(random.uniform(4, 110, random.integers(4, 12)))]
    surfaces = [(*planes[0], *_material(random, random.uniform(0, 255, 3)))]
    for plane in planes:
        tint = random.uniform(20, 235) + random.normal(0, 25, 3)
        contrast, material = random.uniform(15, 80), _material(random, tint)
        for outlines in _cluster(random, width, height):
            colour = tint + random.normal(0, contrast) + random.normal(0, contrast / 5, 3)
            for outline in outlines:
                moved = outline - np.outer(plane[0] + outline @ plane[1:], (1, 0))
                for view, points in zip(labels, (outline, moved), strict=True):
                    fixed_point = np.round(points * 2**_FRACTION_BITS).astype(np.int32)
                    cv2.fillPoly(view, [fixed_point], (len(surfaces),), shift=_FRACTION_BITS)
            surfaces.append((*plane, *colour, *material[3:]))

    table = np.array(surfaces, np.float32)
    blur, noise = random.uniform(0.3, 1.3), random.uniform(0, 2)
    views = []
    for is_right, view in enumerate(labels):
        painted = cv2.GaussianBlur(_paint(table, view, bool(is_right)), (0, 0), blur)
        levels = cv2.resize(painted, size, interpolation=cv2.INTER_AREA) * random.uniform(0.96, 1.04)
        views.append(quantised(levels + noise * random.standard_normal(levels.shape, np.float32)))
    return np.stack(views)


def _plane(random: Generator, disparity: float, width: int, height: int) -> np.ndarray:
    slope = random.normal(0, (0.02, 0.03)).clip(-0.15, 0.15)
    if random.random() < 0.15:  # a floor or a road, seen from a few baselines above it
        slope[1] = random.uniform(0.1, 0.4)
    return np.array([disparity - slope @ (width / 2, height / 2), *slope])


def _material(random: Generator, colour: np.ndarray) -> tuple[float, ...]:
    """Colour, texture strength, and the affine map from the left view into the texture atlas."""
    strength = random.choice((0.08, 0.4, 1.0, 1.3)) * random.uniform(0.7, 1.1)
    angle, zoom = random.uniform(0, 2 * np.pi) * (random.random() < 0.6), random.uniform(0.8, 1.7) / _OVERSAMPLING
    return (*colour, strength, zoom * np.cos(angle), zoom * np.sin(angle), *random.uniform(0, 4 * _TILE, 2))


def _paint(table: np.ndarray, labels: np.ndarray, is_right: bool) -> np.ndarray:
    y, x = np.indices(labels.shape, np.float32)
    if is_right:
        a, b, c = (column.take(labels) for column in table.T[:3])
        x = (x + a + c * y) / (1 - b)
    strength, cos, sin, u, v = (column.take(labels) for column in table.T[6:])
    texture = cv2.remap(_atlas(), u + cos * x - sin * y, v + sin * x + cos * y, cv2.INTER_CUBIC, None, cv2.BORDER_WRAP)
    return table[:, 3:6].take(labels, 0) + strength[..., None] * texture


def _cluster(random: Generator, width: int, height: int) -> Iterator[list[np.ndarray]]:
    """Objects near one place, largest first; each is the outlines that share one colour."""
    centre, spread = random.uniform(0, (width, height)), random.uniform(0.1, 0.35) * width
    lean = random.normal(0, 0.08) if random.random() < 0.6 else random.uniform(0, np.pi)
    square = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)])
    leafy = random.random() < 0.3
    count = random.integers(150, 500) if leafy else random.integers(5, 50)
    smallest = 3 if leafy else 8
    for radius in np.sort((smallest / random.uniform(0, 1, count) ** 0.75).clip(0, spread))[::-1]:
        kind = "blob" if leafy else random.choice(("box", "pole", "fence", "blob", "ellipse"))
        angle = lean + np.pi / 2 * random.integers(2) if kind in ("box", "pole", "fence") else random.uniform(0, np.pi)
        if kind == "box":
            outlines = [square * radius * random.uniform(0.4, 2, 2) + random.normal(0, radius / 12, (4, 2))]
        elif kind == "pole":
            outlines = [square * (random.uniform(1, 8), radius * random.uniform(3, 10))]
        elif kind == "fence":
            pitch = random.uniform(10, 50)
            bar = square * (pitch * random.uniform(0.1, 0.35), radius * random.uniform(0.7, 3))
            outlines = [bar + np.array((pitch * index, 0)) for index in range(random.integers(3, 12))]
        else:
            turns = np.linspace(0, 2 * np.pi, 40 if kind == "ellipse" else random.integers(3, 12), endpoint=False)
            reach = radius * (1 if kind == "ellipse" else random.uniform(0.4, 1.4, (len(turns), 1)))
            outlines = [np.stack([np.cos(turns), random.uniform(0.4, 1) * np.sin(turns)], 1) * reach]
        rotation = np.array([(np.cos(angle), np.sin(angle)), (-np.sin(angle), np.cos(angle))])
        place = centre + random.normal(0, spread / 2, 2)
        yield [outline @ rotation + place for outline in outlines]


@cache
def _atlas() -> np.ndarray:
    """The photographs side by side, each less its mean."""
    tiles = []
    for photograph in photographs():
        side = min(photograph.shape[:2])
        tile = cv2.resize(photograph[:side, :side].astype(np.float32), (_TILE, _TILE), interpolation=cv2.INTER_AREA)
        tiles.append(tile - tile.mean((0, 1)))
    return np.vstack([np.hstack(tiles[::2]), np.hstack(tiles[1::2])])
