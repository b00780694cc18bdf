"""Made wide and tele frames with the faults of real ones, put through the very stages that run before the network."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from twinsr.description import Size, size_of
from twinsr.errors import TwinsrError
from twinsr.optics import centred_taps, gaussian_kernel, jpeg_compressed, quantised
from twinsr.runtime import DualLensUpscaler
from twinsr.runtime.backends.onnx_runtime import ON_CPU
from twinsr.runtime.dual_lens.camera import Camera
from twinsr.runtime.dual_lens.frames import Frame, Stages
from twinsr.runtime.dual_lens.fusing import Fuser
from twinsr.runtime.dual_lens.graphs.fusion import evidence_graph
from twinsr.runtime.dual_lens.graphs.stage import Stage
from twinsr.runtime.dual_lens.profile import Profile
from twinsr.runtime.spec import Region
from twinsr.train.evaluation.dual_lens_cases import middle_of

log = logging.getLogger(__name__)

_WIDE = Size(256, 192)
_ADAPTATION_STEPS = 200
_TRIES = 3  # for each shot: some scenes are too plain to align

Scenes = Callable[[Generator], np.ndarray]
"""Draws a (views, H, W, 3) uint8 pair or photograph."""


class Example(NamedTuple):
    """Each is (maps, H, W) float16."""

    fine: np.ndarray
    coarse: np.ndarray
    guides: np.ndarray
    weight: np.ndarray
    wanted: np.ndarray
    """The truth less the enlarged frame."""


class _Cameras(NamedTuple):
    wide: Camera
    tele_zoom: float
    """The tele's resolution, over the output's."""
    processing: float
    """How hard a phone smooths and sharpens the wide frame, which no kernel explains."""


def examples_of_a_camera(scenes: Scenes, scale: int, count: int, device: str, random: Generator) -> list[Example]:
    """A profile is adapted to one clean shot of a random camera, and then shown `count` others."""
    cameras = _random_cameras(scale, random)
    shots = (_shot(scenes(random), cameras, random) for _ in range(_TRIES * (count + 1)))
    for wide, tele, _ in shots:
        try:
            upscaler = DualLensUpscaler.adapt(wide, tele, scale, device=device, steps=_ADAPTATION_STEPS)
        except TwinsrError as error:
            log.debug("%s", error)
            continue
        with upscaler:
            return list(islice(_examples(upscaler, (_with_faults(*shot, random) for shot in shots)), count))
    raise TwinsrError("no picture could be aligned with its other view: give --data pairs with more detail")


def _examples(upscaler: DualLensUpscaler, shots: Iterator[tuple[np.ndarray, ...]]) -> Iterator[Example]:
    profile, scale = Profile.of(upscaler.description), upscaler.scale
    fuser = Fuser(profile, Stages(ON_CPU))
    for wide, tele, truth in shots:
        match = fuser.match(Frame.of(wide, "rgb", None), Frame.of(tele, "rgb", None), None)
        if not match or match.wide.array is not wide:
            continue
        enlarged, box = Frame.of(upscaler(wide), "rgb", None), Region(*(at * scale for at in match.window.box))
        stage = Stage(evidence_graph(enlarged.kind, box, match.tele_size, match.window, profile), ON_CPU)
        found = stage.run(match.feed(enlarged.array))
        luma = cv2.cvtColor(truth[box.y :, box.x :][: box.height, : box.width].astype(np.float32), cv2.COLOR_RGB2GRAY)
        found["wanted"] = luma - found["own"]
        yield Example(*(found[name][0].astype(np.float16) for name in Example._fields))


def _random_cameras(scale: int, random: Generator) -> _Cameras:
    first, second = scale * (0.15 + 0.9 * random.random(2) ** (scale / 2))
    variances = first**2, random.choice([first, second]) ** 2
    kernel = gaussian_kernel(centred_taps(2 * scale + 2, scale), variances, random.uniform(0, np.pi))
    kernel *= 1 + random.choice([0, 0.25]) * random.uniform(-1, 1, kernel.shape).astype(np.float32)
    noise = random.uniform(0, 5) * (random.random() < 0.25)
    quality = int(random.integers(55, 96)) if random.random() < 0.3 else None
    tele_zoom = random.uniform(1.6 / scale, 1) if random.random() < 0.2 else 1.0
    processing = random.uniform(0.4, 1) * (random.random() < 0.15)
    return _Cameras(Camera(scale, kernel / kernel.sum(), noise, quality), tele_zoom, processing)


def _shot(views: np.ndarray, cameras: _Cameras, random: Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """(wide, tele, truth)."""
    camera = cameras.wide
    truth, other = _varied_pair(views, Size(*(side * camera.scale for side in _WIDE)), camera.scale, random)
    blurred = camera.blurred(truth)
    if cameras.processing:
        noisy = replace(camera, jpeg_quality=None).developed(blurred, random).astype(np.float32)
        smooth = cv2.bilateralFilter(noisy, 5, 30 * cameras.processing, 1.5)
        blurred = smooth + 1.5 * cameras.processing * (smooth - cv2.GaussianBlur(smooth, (0, 0), 1.2))
        camera = replace(camera, noise=0.0)
    tele = cv2.resize(middle_of(other), None, fx=cameras.tele_zoom, fy=cameras.tele_zoom, interpolation=cv2.INTER_AREA)
    return camera.developed(blurred, random), tele, truth


def _varied_pair(views: np.ndarray, most: Size, scale: int, random: Generator) -> list[np.ndarray]:
    height, width = views.shape[1:3]
    zoom = min(random.uniform(0.4, 1.5), 1)
    if len(views) == 1:  # reduced after it is moved, so that each view samples the scene for itself
        slant = np.eye(2, 3) + random.normal(0, [[0.01, 0.01, 3], [0.002, 0.002, 0.5]])
        moved = cv2.warpAffine(
            views[0], slant, (width, height), flags=cv2.INTER_LANCZOS4, borderMode=cv2.BORDER_REFLECT
        )
        views, zoom = np.stack([views[0], moved]), random.uniform(0.7, 0.95)
    zoom = min(max(zoom, 0.65 * most.width / width), 1)
    views = np.stack([cv2.resize(view, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA) for view in views])
    full = size_of(views[0])
    width, height = (min(side, limit) // (2 * scale) * 2 * scale for side, limit in zip(full, most, strict=True))
    left, top = random.integers(np.subtract(full, (width, height)) + 1)
    swapped, down, across = random.choice([1, -1], 3)
    cut = views[::swapped, top : top + height, left : left + width][:, ::down, ::across]
    return [np.ascontiguousarray(view) for view in cut]


def _with_faults(wide: np.ndarray, tele: np.ndarray, truth: np.ndarray, random: Generator) -> tuple[np.ndarray, ...]:
    def sometimes(chance: float, low: float, high: float) -> float:
        return low + (high - low) * random.random() ** 2 if random.random() < chance else 0.0

    tele = tele.astype(np.float32)
    height, width = tele.shape[:2]
    for _ in range(round(sometimes(0.25, 1, 4))):  # things that only the tele saw
        sides = (random.uniform(0.03, 0.3, 2) * (height, width)).astype(int)
        (top, left), (down, across) = random.integers(np.subtract((height, width), sides), size=(2, 2))
        tele[top:, left:][: sides[0], : sides[1]] = tele[down:, across:][: sides[0], : sides[1]].copy()
    if random.random() < 0.15:
        tele = cv2.GaussianBlur(tele, (0, 0), random.uniform(0.5, 3.5))
    tele = 255 * (tele / 255) ** (1 + sometimes(0.4, 0, 0.25) * random.choice([-1, 1])) * (1 - sometimes(0.4, 0, 0.4))
    light = 1 - sometimes(0.3, 0.3, 0.85)
    wide, tele = (
        quantised(frame * light + random.normal(0, noise, frame.shape))
        for frame, noise in ((wide, sometimes(0.3, 0.5, 14)), (tele, sometimes(0.4, 1, 45)))
    )
    quality = int(100 - sometimes(0.12, 5, 40))
    return wide, jpeg_compressed(tele, quality) if quality < 100 else tele, truth * light
