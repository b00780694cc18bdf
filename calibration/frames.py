"""Calibration frames: representative pairs from the user's folder, reduced so that the originals are the truth."""

from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from twinsr.datasets import Scene, find_scenes
from twinsr.description import Description, Size
from twinsr.errors import TwinsrError
from twinsr.images import read_rgb
from twinsr.pairing import pictures_in
from twinsr.resize import reduce_bicubic
from twinsr.runtime.dual_lens.camera import Camera

_MOST_EXAMINED = 200
_THUMBNAIL = (96, 64)


class Frame(NamedTuple):
    low: list[np.ndarray]
    truth: list[np.ndarray]

    def feeds(self, description: Description) -> list[dict[str, np.ndarray]]:
        """A bare network's inputs. For a video model, two frames of a slow pan come first, to fill its state."""
        shifts = [(-3, -1), (-1, -1)] if description.state else []
        earlier = [
            [reduce_bicubic(np.roll(view, by, (1, 0)), description.scale) for view in self.truth] for by in shifts
        ]
        return [
            {name: view / np.float32(255) for name, view in zip(description.inputs, views, strict=True)}
            for views in (*earlier, self.low)
        ]


def representative_scenes(folder: Path, scale: int, count: int, views: int = 2) -> list[Scene]:
    """The most typical pair first, then each time the one least like those taken, in brightness, colour and detail."""
    scenes = (
        find_scenes(folder, scale) if views == 2 else [Scene(path.name, (path, path)) for path in pictures_in(folder)]
    )
    if not scenes:
        raise TwinsrError(f"{folder} holds no pictures: give a folder of them")
    scenes = scenes[:: -(-len(scenes) // _MOST_EXAMINED)]
    looks = np.array([_look(read_rgb(scene.high[0])) for scene in scenes])
    looks = (looks - looks.mean(0)) / (looks.std(0) + 1e-6)
    taken = [int(np.linalg.norm(looks, axis=1).argmin())]
    while len(taken) < min(count, len(scenes)):
        nearest = np.linalg.norm(looks[:, None] - looks[taken], axis=2).min(1)
        nearest[taken] = -1
        taken.append(int(nearest.argmax()))
    return [scenes[index] for index in taken]


def frame_of(scene: Scene, description: Description, size: Size) -> Frame:
    """The middle of the scene at the graph's size, mirrored outwards if it is smaller."""

    def fitted(views: np.ndarray, zoom: int, low_shape: tuple[int, ...]) -> list[np.ndarray]:
        top, left = (max(have - want, 0) // 2 * zoom for have, want in zip(low_shape, size[::-1], strict=True))
        middle = views[: description.views, top : top + size.height * zoom, left : left + size.width * zoom]
        missing = (size.height * zoom - middle.shape[1], size.width * zoom - middle.shape[2])
        return list(np.pad(middle, ((0, 0), (0, missing[0]), (0, missing[1]), (0, 0)), "symmetric"))

    low, truth = scene.read(description.scale)
    if rig := description.provenance.get("rig"):  # an adapted network undoes its own camera, not a bicubic reduction
        camera = Camera.from_record(rig["camera"])
        low = camera.developed(camera.blurred(truth[0]), np.random.default_rng(0))[None]
    return Frame(fitted(low, 1, low.shape[1:3]), fitted(truth, description.scale, low.shape[1:3]))


def mosaic(frames: list[Frame], scale: int) -> Frame:
    """One frame made of a band of rows from each, so that a single run tries a layer on every scene."""
    bands = np.array_split(np.arange(len(frames[0].low[0])), len(frames))

    def stacked(parts: list[list[np.ndarray]], zoom: int) -> list[np.ndarray]:
        rows = [(band[:, None] * zoom + np.arange(zoom)).ravel() for band in bands]
        return list(np.concatenate([np.stack(part)[:, own] for part, own in zip(parts, rows, strict=True)], 1))

    return Frame(stacked([frame.low for frame in frames], 1), stacked([frame.truth for frame in frames], scale))


def _look(picture: np.ndarray) -> list[float]:
    small = cv2.resize(picture, _THUMBNAIL, interpolation=cv2.INTER_AREA).astype(np.float32)
    grey = small.mean(2)
    saturation, detail = small.std(2).mean(), np.abs(cv2.Laplacian(grey, -1)).mean()
    return [*np.percentile(grey, (5, 50, 95)), float(saturation), float(detail)]
